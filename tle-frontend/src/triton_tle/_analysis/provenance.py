"""Which buffers each pointer, or address held in an integer, may lead into."""

from __future__ import annotations

import heapq
from collections.abc import Iterable
from enum import Enum

from xdsl.ir import Operation, OpResult, SSAValue

from triton_tle._analysis.flow import Flow, only_forwards
from triton_tle._ir.effects import Effect, Trait
from triton_tle._ir.module import Module, before, constant, holder, uses, walk
from triton_tle._ir.ops import arith, scf, tt
from triton_tle._ir.ops.base import Op
from triton_tle._ir.ops.shared import AllocOp, Observed
from triton_tle._ir.types import type_of


class Doubt(Enum):
    MIXED = "may point to shared or to global memory"
    LOST = "may point to shared memory, but its buffer cannot be traced"


Origins = frozenset[AllocOp | Doubt]

# An address stays one when exactly one of these operands is an address, and no other is.
_SUBTRACT = "arith.subi"
_OFFSETS = {f"arith.{name}": (0, 1) for name in ("addi", "andi", "ori", "xori")} | {_SUBTRACT: (0,)}

_NOTHING: Origins = frozenset()
_LOST: Origins = frozenset([Doubt.LOST])


def keeps_address(op: Op, index: int) -> bool:
    """Whether an address in operand `index` is still one, moved or not, in the op's results."""
    return index in op.FORWARDS or index in _OFFSETS.get(op.name, ())


def _buffers(origins: Origins) -> frozenset[AllocOp]:
    return frozenset(origin for origin in origins if isinstance(origin, AllocOp))


class Provenance:
    """Follows addresses forwards from the allocations, so its cost grows with them alone.

    An integer that was computed from addresses but is none, such as the distance between two buffers, has
    those buffers and `Doubt.LOST`.
    """

    def __init__(self, module: Module, flow: Flow) -> None:
        self._flow = flow
        self._origins: dict[SSAValue, Origins] = {}
        #: Ops that take a local pointer and do with it something that no pass understands.
        self.unsupported: list[Operation] = []
        #: Whether the kernel stores an address in memory, from where any loaded pointer may bring it back.
        self._escapes = False
        ops = self._ops = walk(module.root)
        self._positions: dict[Operation, int] = {op: position for position, op in enumerate(ops)}
        self._spread((op.pointer, frozenset([op])) for op in ops if isinstance(op, AllocOp))
        if self._escapes:
            self._spread((value, _LOST) for op in ops for value in op.results if self._from_memory(op, value))
        # An address is no offset. Only now is it certain which integers are addresses.
        offsets = ((op, self[op.operands[1]]) for op in ops if isinstance(op, tt.AddPtr))
        self._spread(
            [(op.results[0], _LOST) for op, offset in offsets if offset and Doubt.LOST not in offset]
        )
        self._spread([(value, frozenset([Doubt.MIXED])) for value in self._origins if self._is_mixed(value)])

    def __getitem__(self, value: SSAValue) -> Origins:
        """Empty for a value that has nothing to do with shared memory."""
        return self._origins.get(value, _NOTHING)

    def observed(self) -> dict[AllocOp, Observed]:
        """The buffers whose addresses go anywhere but into an access."""
        found: dict[AllocOp, Observed] = {}
        for value, origins in self._origins.items():
            for op, index in uses(value):
                if level := self._observes(op, index):
                    found.update(
                        (buffer, max(level, found.get(buffer, level))) for buffer in _buffers(origins)
                    )
        return found

    def _observes(self, op: Op, index: int) -> Observed | None:
        if self._within_one_buffer(op):
            return Observed.RELATIVE
        accesses = (isinstance(op, tt.PointerAccess) and index == 0) or Trait.DEREFERENCES in op.TRAITS
        forwards = only_forwards(op) and not (isinstance(op, scf.For) and index < op.BOUNDS)
        moves = keeps_address(op, index) and not (op.name in _OFFSETS and self[op.operands[1 - index]])
        return None if accesses or forwards or moves else Observed.ABSOLUTE

    def _within_one_buffer(self, op: Op) -> bool:
        """Whether the op compares or subtracts two addresses of the same buffer."""
        if not isinstance(op, arith.Compare) and op.name != _SUBTRACT:
            return False
        left, right = map(self.__getitem__, op.operands)
        return left == right == _buffers(left) and len(left) == 1

    def _spread(self, seeds: Iterable[tuple[SSAValue, Origins]]) -> None:
        """Ops are visited in program order, so that a subtraction sees both of its addresses at once."""
        values, queue = list(seeds), list[tuple[int, int]]()
        while values or queue:
            if not values:
                position, index = heapq.heappop(queue)
                op = self._ops[position]
                passed = self._through(op, index, op.operands[index])
                values += [(result, passed) for result in op.results]
                continue
            value, origins = values.pop()
            if origins <= self[value]:
                continue
            origins = self._origins[value] = origins | self[value]
            values += [(target, origins) for target in self._flow.targets.get(value, ())]
            for use in value.uses:
                heapq.heappush(queue, (self._positions[use.operation], use.index))

    def _through(self, op: Op, index: int, value: SSAValue) -> Origins:
        """What operand `index` adds to the origins of the op's results."""
        if isinstance(op, tt.AddPtr):
            base, offset = map(self.__getitem__, op.operands)
            # The distance between two addresses may lead from one buffer into the other.
            return base | _buffers(offset) if base else _NOTHING
        if index in op.FORWARDS:
            return self[value]
        if Trait.DEREFERENCES in op.TRAITS:
            return _NOTHING
        if op.name in _OFFSETS:
            alone = index in _OFFSETS[op.name] and not self[op.operands[1 - index]]
            if alone:
                return self[value]
            if self._within_one_buffer(op):  # The distance is a number like any other.
                return _NOTHING
            return _LOST.union(*(_buffers(self[operand]) for operand in op.operands))
        if isinstance(op, tt.PointerAccess) or Effect.WRITES_LOCAL in op.effects:
            self._escapes |= index > 0
        if isinstance(op, (tt.PointerAccess, tt.Print, arith.Compare)) or only_forwards(op):
            return _NOTHING
        if type_of(value).pointee or (isinstance(op, tt.Foreign) and Doubt.LOST not in self[value]):
            self.unsupported.append(op)
        return _LOST | _buffers(self[value])

    def _from_memory(self, op: Op, value: SSAValue) -> bool:
        """Whether `value` is a pointer that may be an address which the kernel stored earlier."""
        return (
            bool(type_of(value).pointee)
            and isinstance(op, (tt.PointerAccess, tt.IntToPtr))
            and not self[value]
        )

    def _is_mixed(self, value: SSAValue) -> bool:
        inputs = self._flow.sources.get(value, [])
        if not inputs and isinstance(value, OpResult):
            carried = holder(value).FORWARDS
            inputs = [value.op.operands[index] for index in carried] if len(carried) > 1 else []
        return any(not self[source] and not _is_null(source) for source in inputs)


def _is_null(value: SSAValue) -> bool:
    """A placeholder that is never accessed: undefined, or zero."""
    value = before(value, tt.Splat, tt.IntToPtr)
    return constant(value) == 0 or isinstance(value.owner, arith.Poison)
