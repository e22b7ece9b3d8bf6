"""Proves that Triton's passes left every `tle` op where it was: not copied, dropped, hoisted or reordered.

The pins are numbered in program order, and each block that has any gains one more, at its end. Triton may
delete a region that never runs, or inline one that always does, so the rule is about the pins of one block:
all of them come back, once, in order and still together, or none does.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from typing import NamedTuple, cast

from xdsl.ir import Block, Operation

from triton_tle._errors import KernelError
from triton_tle._ir import source
from triton_tle._ir.builder import Builder, replace
from triton_tle._ir.effects import Effect
from triton_tle._ir.module import Module, ancestors, location, walk
from triton_tle._ir.ops import tt
from triton_tle._ir.ops.base import OpaqueOp
from triton_tle._ir.ops.tle import OPS
from triton_tle._ir.pins import body_symbol
from triton_tle._ir.types import I32
from triton_tle._passes.context import Context

#: The symbol of the bodies of all `tle` ops.
BODY = body_symbol("tle")
#: That of the reads that float in a loop, and those of the pins around the loop.
FLOATING, OPEN, CLOSE = "tle.floating", "tle.open", "tle.close"
_END = "tle.end"


def changed(module: Module, op: Operation, how: str) -> KernelError:
    message = f"Triton {how} this shared-memory access; try num_stages=1, and please report the kernel"
    return source.error(module, op, message)


def symbol_of(op: Operation) -> str:
    """The function that a `tt.extern_elementwise` calls. Empty for any other op."""
    return op.symbol if isinstance(op, tt.Extern) else ""


def is_pin(op: Operation) -> bool:
    return (symbol := symbol_of(op)) in OPS or symbol in (OPEN, CLOSE, _END)


def number_pins(module: Module, context: Context) -> None:
    context.check_pin_order = PinOrder(module).check


def check_pins(module: Module, context: Context) -> None:
    context.check_pin_order(module)


class _Place(NamedTuple):
    pin: OpaqueOp
    #: Whether one of the kernel's own barriers lies between it and the previous pin, in a block around it.
    after_barrier: bool


def _places(module: Module) -> list[_Place]:
    places, barriers = [], set[Block | None]()
    for op in walk(module.root):
        if Effect.SYNCHRONISES in op.EFFECTS:
            barriers.add(op.parent)
        elif isinstance(op, tt.Extern) and is_pin(op):
            around = {outer.parent for outer in (op, *ancestors(op))}
            places.append(_Place(op, not barriers.isdisjoint(around)))
            barriers -= around
    return places


class PinOrder:
    """Numbers the pins of a module that is about to go to Triton, and remembers where they were."""

    def __init__(self, module: Module) -> None:
        self._module = module
        for block, last in {pin.parent: pin for pin, _ in _places(module)}.items():
            build = Builder(cast(Operation, cast(Block, block).last_op), location(last))
            build.extern(_END, [build.full(0, I32)], I32, pure=False)
        self._places = _places(module)
        for number, (pin, _) in enumerate(self._places):
            pin.set_properties({"libname": f'"{number}"'})

    def check(self, module: Module) -> None:
        """For the module that came back. Removes the pins at the ends of blocks."""
        found: dict[int, _Place] = {}
        for place in _places(module):
            number = int(place.pin.string("libname"))
            if found.setdefault(number, place) is not place:
                raise changed(self._module, self._places[number].pin, "copied")
        self._check_blocks(found)
        self._check_order(found)
        for pin, _ in found.values():
            if symbol_of(pin) == _END:
                replace(pin)

    def _check_blocks(self, found: dict[int, _Place]) -> None:
        blocks: dict[Block | None, list[int]] = defaultdict(list)
        for number, (pin, _) in enumerate(self._places):
            blocks[pin.parent].append(number)
        for block, numbers in blocks.items():
            runs = block is self._module.kernel.body() or not found.keys().isdisjoint(numbers)
            for number in reversed(numbers) if runs else ():
                pin, after_barrier = self._places[number]
                if number not in found:
                    raise changed(self._module, pin, "dropped")
                left = found[number].pin.parent is not found[numbers[-1]].pin.parent
                if left or after_barrier > found[number].after_barrier:
                    raise changed(self._module, pin, "moved")

    def _check_order(self, found: dict[int, _Place]) -> None:
        """Each op of a block, with all that it holds, must follow the earlier ones."""
        numbers: dict[Block | None, dict[Operation, list[int]]] = defaultdict(lambda: defaultdict(list))
        for number, (pin, _) in found.items():
            for op in itertools.takewhile(lambda op: not isinstance(op, tt.Function), (pin, *ancestors(pin))):
                numbers[op.parent][op].append(number)
        for ops in numbers.values():
            for earlier, later in itertools.pairwise(ops.values()):
                if max(earlier) > min(later):
                    raise changed(self._module, self._places[max(earlier)].pin, "moved")
