"""How an access lies in the slots of its buffer: it moves one, reads part of one, or fills some."""

from __future__ import annotations

import math
from functools import cache

from xdsl.ir import SSAValue

from triton_tle._analysis.axis_analysis import analyse_axes
from triton_tle._ir.module import before, constant, defining, holder, producer
from triton_tle._ir.ops import arith, tt
from triton_tle._ir.ops.shared import AccessOp, AllocOp, LoadOp, StoreOp
from triton_tle._ir.types import Type, type_of

#: The arithmetic that a slot's address may be computed with.
ADDRESS_ARITHMETIC = tuple(f"arith.{name}" for name in ("addi", "subi", "muli", "shli", "extsi", "trunci"))
#: An address that takes more steps than this to compute leaves its buffer in the arena.
_DEEPEST_ADDRESS = 64
_ADDRESSES = 1 << 32
#: A swizzle permutes pieces of 16 bytes over 8 rows, and a part of a slot must not cut through that.
PART_BYTES, PART_ROWS = 16, 8


def can_be_slot(slot: Type) -> bool:
    return len(slot.shape) in (1, 2) and min(slot.shape) > 1 and slot.bits >= 8 and not slot.pointee


def slot_type(op: AccessOp) -> Type:
    return op.data_type.of(op.element)


def stored(op: AccessOp) -> SSAValue:
    """The value of a store, in its own element type."""
    cast_ = defining(op.data[0], tt.Bitcast)
    return cast_.operands[0] if cast_ and cast_.operands[0].type == slot_type(op) else op.data[0]


def is_built_from_scalars(value: SSAValue, depth: int = _DEEPEST_ADDRESS) -> bool:
    if not type_of(value).shape or constant(value) is not None or defining(value, tt.MakeRange):
        return True
    op = defining(value, tt.Shaping) or producer(value, *ADDRESS_ARITHMETIC)
    return op is not None and depth > 0 and all(is_built_from_scalars(v, depth - 1) for v in op.operands)


def _strides(slot: Type) -> tuple[int, ...]:
    return (slot.shape[-1] * slot.bytes, slot.bytes)[-len(slot.shape) :]


def is_block(op: AccessOp) -> bool:
    """Whether it moves all of an aligned, row-major block that could be a slot."""
    kind = slot_type(op)
    whole = can_be_slot(kind) and bool(constant(op.mask)) and op.block == _strides(kind)
    return whole and is_built_from_scalars(op.address)


def filled_elements(op: AccessOp) -> int:
    """If it stores one value to the first elements of an aligned block, as `init_value` does: how many."""
    kind = slot_type(op)
    if not isinstance(op, StoreOp) or op.block != (kind.bytes,) or not is_built_from_scalars(op.address):
        return 0
    value = before(op.data[0], tt.Bitcast).owner
    if not isinstance(value, tt.Splat) and not (isinstance(value, arith.Constant) and value.is_uniform):
        return 0
    if (below := defining(op.mask, arith.Compare)) and below.predicate == "slt":
        index, end = defining(below.operands[0], tt.MakeRange), constant(below.operands[1])
        return min(max(end, 0), kind.size) if index and index.start == 0 and end is not None else 0
    return kind.size if constant(op.mask) else 0


def part_corner(op: AccessOp, slot: Type) -> tuple[int, ...] | None:
    """If it reads a rectangle of a slot, at a constant multiple of its own shape: where that starts."""
    part = slot_type(op)
    if not isinstance(op, LoadOp) or not constant(op.mask) or not is_built_from_scalars(op.address):
        return None
    if part.element != slot.element or len(part.shape) != len(slot.shape) or not can_be_slot(part):
        return None
    axes = analyse_axes([op.address], lambda _: None)[op.address].axes
    modulus, offset = first_address(op.address)
    if [(axis.run, axis.stride) for axis in axes] != list(zip(part.shape, _strides(slot), strict=True)):
        return None
    if modulus % (slot.size * slot.bytes) or offset % slot.bytes:
        return None
    corner = divmod(offset // slot.bytes % slot.size, slot.shape[-1])[-len(slot.shape) :]
    least = (PART_ROWS, PART_BYTES // slot.bytes)[-len(slot.shape) :]
    for start, size, whole, smallest in zip(corner, part.shape, slot.shape, least, strict=True):
        if start % size or not min(smallest, whole) <= size <= whole:
            return None
    return corner


def first_address(address: SSAValue) -> tuple[int, int]:
    """`(m, r)`: the first element is `r` plus a multiple of `m`, with its buffer at address 0."""

    @cache
    def of(value: SSAValue, depth: int) -> tuple[int, int]:
        op = holder(value)
        if (number := constant(value)) is not None:
            return 0, number
        if isinstance(op, (tt.MakeRange, AllocOp)):
            return 0, op.start if isinstance(op, tt.MakeRange) else 0
        if not depth or type_of(value).bits < 32:
            return 1, 0
        if isinstance(op, (tt.Shaping, tt.PtrToInt)) or op.name in ("arith.extsi", "arith.trunci"):
            return of(op.operands[0], depth - 1)
        if op.name not in ("arith.addi", "arith.muli"):
            return 1, 0
        (m, r), (n, s) = (of(operand, depth - 1) for operand in op.operands)
        if op.name == "arith.addi":
            step, start = math.gcd(m, n), r + s
        else:
            step, start = math.gcd(m * n, m * s, n * r), r * s
        return step and math.gcd(step, _ADDRESSES), start % _ADDRESSES

    return of(address, _DEEPEST_ADDRESS)
