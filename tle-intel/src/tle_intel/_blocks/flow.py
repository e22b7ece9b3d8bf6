"""Where a value that passed through a loop, a branch or a select comes from."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import cast

from xdsl.ir import Block, BlockArgument, Operation, OpResult, SSAValue

from triton_tle import ir

#: An op, and the position of one of its operands.
Slot = tuple[Operation, int]

_SAME_PLACES = ("arith.", "math.", "tt.bitcast", "tt.fp_to_fp", "tt.clampf", "ttg.convert_layout")


def keeps_places(op: Operation) -> bool:
    """Whether each element of its result comes from the same element of its operands."""
    return op.name.startswith(_SAME_PLACES)


def holder(value: SSAValue) -> Operation:
    """The op that has `value` as a result, or as an argument of one of its blocks."""
    return cast(Operation, value.owner if isinstance(value, OpResult) else value.owner.parent_op())


def body(op: Operation, region: int = 0) -> Block:
    return op.regions[region].blocks[0]


def end(op: Operation, region: int = 0) -> Operation:
    return cast(Operation, body(op, region).last_op)


def detached(op: Operation) -> Operation:
    return cast(Block, op.parent).detach_op(op)


def slots(value: SSAValue) -> list[Slot]:
    """The operands of which `value` is one, depending on control flow. Empty if it is computed."""
    op, index = holder(value), cast(OpResult, value).index
    is_argument = isinstance(value, BlockArgument)
    if op.name == "arith.select":
        return [(op, 1), (op, 2)]
    if op.name == "scf.if":
        return [(end(op, 0), index), (end(op, 1), index)]
    if op.name == "scf.for" and index >= is_argument:
        return [(op, 3 + index - is_argument), (end(op), index - is_argument)]
    if op.name == "scf.while":
        return [(op, index), (end(op, 1), index)] if value.owner is body(op) else [(end(op, 0), index + 1)]
    return []


def incoming(value: SSAValue) -> list[SSAValue]:
    return [op.operands[index] for op, index in slots(value)]


def reach(value: SSAValue, step: Callable[[SSAValue], Sequence[SSAValue]]) -> Iterator[SSAValue]:
    """`value`, and all that repeated steps lead to."""
    pending, seen = [value], {value}
    while pending:
        yield (value := pending.pop())
        fresh = [source for source in dict.fromkeys(step(value)) if source not in seen]
        seen.update(fresh)
        pending += fresh


def origins(value: SSAValue, *through: str) -> list[SSAValue]:
    """The values that `value` may be, looking also at the first operand of the ops named in `through`."""

    def step(value: SSAValue) -> Sequence[SSAValue]:
        op = ir.producer(value, *through)
        return op.operands[:1] if op else incoming(value)

    return [found for found in reach(value, step) if not step(found)]
