"""Starts dots on the buffers that their factors were loaded from, and waits for them as late as is safe."""

from __future__ import annotations

from typing import cast

from xdsl.ir import Block, SSAValue

from triton_tle._analysis.stability import Stability
from triton_tle._ir.builder import Builder, erase, erase_unused, replace
from triton_tle._ir.module import Module, find, function_of, location, users, uses
from triton_tle._ir.ops import arith, tt
from triton_tle._ir.ops.base import Op
from triton_tle._ir.ops.engines import DotOp, FactorOp, ReadyOp, StartedOp, WaitDotsOp
from triton_tle._ir.ops.shared import AccessOp
from triton_tle._ir.regions import Regions
from triton_tle._ir.types import type_of
from triton_tle._passes.engines.swizzles import Swizzles
from triton_tle._passes.engines.uses import Use
from triton_tle._passes.first_element import first_element


def is_zero(value: SSAValue) -> bool:
    op = value.owner
    if isinstance(op, (tt.Splat, tt.Bitcast)):
        return is_zero(op.operands[0])
    return isinstance(op, arith.Constant) and op.is_zero


class Dots:
    def __init__(self, module: Module, stability: Stability) -> None:
        self._module, self._stability = module, stability
        #: The dots that the kernel does not wait for itself, each with the loads that it has replaced.
        self._unawaited: dict[DotOp, list[AccessOp]] = {}
        self._awaited: list[DotOp] = []
        self._replaced: list[SSAValue] = []

    def start(self, dot: tt.Dot, right: Use, swizzles: Swizzles, left: Use | None) -> None:
        build, factors = Builder(dot), [left, right] if left else [right]
        (depth, _), sums = type_of(dot.operands[1]).shape, dot.operands[dot.FACTORS]
        addresses = [first_element(build, use.access.address) for use in (left or right, right)]
        if left is None:
            build.tle(FactorOp, [dot.operands[0]], [])
        started = build.tle(
            DotOp,
            [*addresses, sums],
            [type_of(sums)],
            buffers=[swizzles.take(use) for use in factors],
            along_depth=[use.along_depth for use in factors],
            depth=depth,
            left_element=type_of(dot.operands[0]).element,
            right_element=type_of(dot.operands[1]).element,
            from_zero=1 if is_zero(sums) else None,
        )
        notes = [op for op in users(dot.results[0]) if isinstance(op, StartedOp)]
        dot.results[0].replace_all_uses_with(started.result)
        # The loads stay for now, since the analysis still asks about them.
        self._replaced += dot.operands
        erase(dot)
        for note in notes:
            replace(note, [started.result])
        if notes:
            self._awaited.append(started)
        else:
            self._unawaited[started] = [use.access for use in factors]

    def finish(self) -> None:
        self._adjust_waits()
        for block in dict.fromkeys(dot.parent for dot in self._unawaited):
            self._add_waits(cast(Block, block))
        erase_unused(self._replaced)

    def _adjust_waits(self) -> None:
        """A dot that stayed synchronous is not among those that the hardware counts, so waits take all."""
        declined = find(self._module.root, StartedOp)
        mixed = bool(declined)
        for note in declined:
            replace(note, [note.sums])
        for wait in find(self._module.root, WaitDotsOp):
            own = [dot for dot in self._awaited if function_of(dot) is function_of(wait)]
            wait.buffers = tuple(sorted({buffer for dot in own for buffer in dot.touched_buffers()}))
            wait.pendings *= not mixed
            if not own:
                erase(wait)
        for ready in () if self._awaited else find(self._module.root, ReadyOp):
            replace(ready, [ready.sums])

    def _add_waits(self, block: Block) -> None:
        running: list[DotOp] = []
        for op in cast(list[Op], list(block.ops)):
            if running and self._needs_them(op, running):
                build = Builder(op, location(running[-1]))
                buffers = sorted({buffer for dot in running for buffer in dot.touched_buffers()})
                build.tle(WaitDotsOp, [], [], pendings=0, buffers=buffers)
                for dot in running:
                    if not any(user in running for user in users(dot.result)):
                        make_ready(build, dot.result)
                running = []
            if isinstance(op, DotOp) and op in self._unawaited:
                running.append(op)

    def _needs_them(self, op: Op, running: list[DotOp]) -> bool:
        if op.next_op is None or isinstance(op, tt.Dot) or op.REGIONS not in (None, Regions.SCALAR):
            return True
        for dot in running:
            adds_to_it = op in self._unawaited and list(users(dot.result)) == [op]
            if (dot.result in op.operands and not adds_to_it) or any(
                self._stability.disturbs(op, load) for load in self._unawaited[dot]
            ):
                return True
        return False


def make_ready(build: Builder, sums: SSAValue) -> None:
    """All users of `sums` take it from a `ReadyOp` instead."""
    takers = uses(sums)
    ready = build.tle(ReadyOp, [sums], [type_of(sums)])
    for op, index in takers:
        op.operands[index] = ready.result
