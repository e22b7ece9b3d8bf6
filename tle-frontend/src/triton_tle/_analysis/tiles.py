"""Finds the buffers that are only ever moved a whole slot at a time, and that gain from being tiles."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import cast

from xdsl.ir import Block, Operation, SSAValue

from triton_tle._analysis.lifetimes import allocations
from triton_tle._ir.dialect import AccessOp, AllocOp, LoadOp, StoreOp
from triton_tle._ir.host import (
    SHAPING,
    Module,
    Type,
    ancestors,
    constant,
    function_of,
    producer,
    type_of,
    walk,
)

ARITHMETIC = ("arith.addi", "arith.subi", "arith.muli", "arith.shli", "arith.extsi", "arith.trunci")
#: An address that takes more steps than this to compute leaves its buffer row-major.
_DEEPEST_ADDRESS = 64


def can_be_tile(tile: Type) -> bool:
    return len(tile.shape) in (1, 2) and min(tile.shape) > 1 and tile.bits >= 8 and not tile.pointee


def outermost(op: Operation) -> Operation:
    """`op`, or the loop or branch around it that lies directly in its function."""
    return next(o for o in (op, *ancestors(op)) if cast(Operation, o.parent_op()).name == "tt.func")


def tile_type(op: AccessOp) -> Type:
    return op.data_type.of(op["element"])


def stored(op: AccessOp) -> SSAValue:
    """The value of a store, in its own element type."""
    cast_ = producer(op.data[0], "tt.bitcast")
    return cast_.operands[0] if cast_ and cast_.operands[0].type == tile_type(op) else op.data[0]


def tiled_buffers(module: Module) -> Iterator[tuple[AllocOp, list[AccessOp]]]:
    accesses: dict[int, list[AccessOp]] = defaultdict(list)
    for op in walk(module.root):
        for number in op["buffers"] if isinstance(op, AccessOp) else ():
            accesses[number].append(cast(AccessOp, op))
    for number, buffer in allocations(module).items():
        ops = accesses[number]
        blocks: set[Block | None] = {outermost(op).parent for op in ops}
        if (
            buffer["sync"] == "auto"
            and not buffer["observed"]  # A tile has no addresses.
            and any(map(_gains, ops))
            and all(_moves_a_slot(op, buffer) and tile_type(op) == tile_type(ops[0]) for op in ops)
            and len(blocks) == 1
            and function_of(ops[0]) is module.kernel
        ):
            yield buffer, ops


def _moves_a_slot(op: AccessOp, buffer: AllocOp) -> bool:
    tile = tile_type(op)
    return (
        isinstance(op, (LoadOp, StoreOp))
        and can_be_tile(tile)
        and len(op["buffers"]) == 1
        and not op["volatile"]
        and bool(constant(op.mask))
        and op["block"] == (tile.shape[-1] * tile.bytes, tile.bytes)[-len(tile.shape) :]
        and buffer["size"] % (tile.size * tile.bytes) == 0
        and _is_built_from_scalars(op.address)
    )


def _is_built_from_scalars(value: SSAValue, depth: int = _DEEPEST_ADDRESS) -> bool:
    if not type_of(value).shape or constant(value) is not None or producer(value, "tt.make_range"):
        return True
    op = producer(value, *SHAPING, *ARITHMETIC)
    return op is not None and depth > 0 and all(_is_built_from_scalars(v, depth - 1) for v in op.operands)


def _gains(op: AccessOp) -> bool:
    """A copy from global memory, or a read by a dot or by a copy to a descriptor."""
    if isinstance(op, StoreOp):
        return producer(stored(op), "tt.load", "tt.descriptor_load") is not None
    return isinstance(op, LoadOp) and _reaches_an_engine(op.result)


def _reaches_an_engine(value: SSAValue) -> bool:
    return any(
        _reaches_an_engine(use.operation.results[0])
        if use.operation.name in ("tt.bitcast", "tt.trans")
        else use.operation.name == "tt.descriptor_store" or (use.operation.name == "tt.dot" and use.index < 2)
        for use in value.uses
    )
