"""Finds the buffers that only ever move a slot at a time, and that gain from being staged."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from xdsl.ir import SSAValue

from triton_tle._analysis.liveness import allocations
from triton_tle._analysis.slots import (
    PART_BYTES,
    PART_ROWS,
    can_be_slot,
    filled_elements,
    is_block,
    is_built_from_scalars,
    part_corner,
    slot_type,
    stored,
)
from triton_tle._interface import Limits
from triton_tle._ir import source
from triton_tle._ir.effects import Trait
from triton_tle._ir.module import Module, constant, find, holder, uses
from triton_tle._ir.ops import tt
from triton_tle._ir.ops.shared import AccessOp, AllocOp, LoadOp, StoreOp
from triton_tle._ir.reasons import Reason
from triton_tle._ir.scope import Scopes
from triton_tle._ir.types import Type, type_of

_OWN_BUFFER = "give that access a buffer of its own"
#: How many ops may lie between a load and the store that counts as a copy of it.
_CONVERSIONS = 6


class Candidate(NamedTuple):
    """A buffer that is copied into, or that a dot or a copy engine reads."""

    buffer: AllocOp
    accesses: list[AccessOp]
    slot: Type
    #: Why it cannot be staged.
    obstacle: Reason | None


def candidates(module: Module, scopes: Scopes, limits: Limits) -> Iterator[Candidate]:
    accesses: dict[int, list[AccessOp]] = defaultdict(list)
    for op in find(module.root, AccessOp):
        for number in op.buffers:
            accesses[number].append(op)
    for number, buffer in allocations(module).items():
        ops = accesses[number]
        users = [op for op in ops if _gains(op) or is_copy(op)]
        if users and not source.is_in_library(module, buffer):
            blocks = [op for op in ops if is_block(op) and not filled_elements(op)] or users
            slot = max(map(slot_type, blocks), key=lambda kind: kind.size)
            found = Candidate(buffer, ops, slot, None)
            yield found._replace(obstacle=next(_obstacles(module, scopes, limits, found), None))


def _obstacles(module: Module, scopes: Scopes, limits: Limits, candidate: Candidate) -> Iterator[Reason]:
    buffer, ops, slot, _ = candidate
    if not limits.tiles:
        yield Reason("this GPU has no staged buffers", "load into registers where Triton should prefetch")
    if buffer.sync != "auto":
        yield Reason('it has sync="manual"', "leave its barriers to the compiler")
    if buffer.remote:
        yield Reason("peers reach it", "give them a buffer of their own")
    if buffer.observed:
        yield Reason("the kernel compares or stores its addresses", "use slot numbers instead")
    for op in ops:
        if scopes.of(op) is not scopes.kernel:
            reason: Reason | None = Reason("is in a function that is not inlined", "remove noinline")
        else:
            reason = _misfit(op, slot, limits)
        if reason:
            yield reason._replace(why=f"line {source.position(module, op).line} {reason.why}")
    if buffer.size % (slot.size * slot.bytes):
        yield Reason(f"it is no whole number of slots of {list(slot.shape)}", "allocate whole slots")
    if len({scopes.kernel.outermost(op).parent for op in ops}) > 1:
        yield Reason("it is used on both sides of an early return", "return before its first use")
    if not any(map(_gains, ops)):
        yield Reason("its copies cast their values or fill with a non-zero", "do that after reading the slot")


def _misfit(op: AccessOp, slot: Type, limits: Limits) -> Reason | None:
    """Why the access is no op on the slots of this type. The `why` lacks its subject."""
    kind = slot_type(op)
    if not isinstance(op, (LoadOp, StoreOp)) or op.volatile:
        return Reason("is an atomic or volatile access", _OWN_BUFFER)
    if len(op.buffers) > 1:
        return Reason("may reach several buffers", "make them slots of one buffer")
    if kind == slot and is_block(op):
        return None
    if kind.element == slot.element and (count := filled_elements(op)) and count % slot.size == 0:
        return None
    if part_corner(op, slot) is not None:
        return None if limits.slot_parts else Reason("reads part of a slot", "read whole slots on this GPU")
    if not constant(op.mask):
        return Reason(
            "has a mask on the buffer's side", "use sizes that are powers of two, and mask the copy"
        )
    if not is_built_from_scalars(op.address):
        return Reason("computes its indices", "that suits a table; otherwise use slot, subslice and load")
    if not can_be_slot(kind):
        return Reason(
            f"accesses the shape {list(kind.shape)}", "move slots of rank 1 or 2, with sizes over 1"
        )
    if kind.element != slot.element:
        return Reason(f"accesses it as {kind.element}, and others as {slot.element}", "bitcast the values")
    if isinstance(op, StoreOp):
        return Reason(f"writes {list(kind.shape)} elements that are not one slot", "write whole slots")
    return Reason(
        f"reads {list(kind.shape)} elements that are neither a slot nor an aligned part of one",
        f"read slots, or subslices of at least {PART_ROWS} rows by {PART_BYTES} bytes "
        "that start at a compile-time multiple of their size",
    )


def is_copy(op: AccessOp) -> bool:
    return isinstance(op, StoreOp) and is_loaded(op.data[0])


def is_loaded(value: SSAValue, depth: int = _CONVERSIONS) -> bool:
    """Whether it is a tensor from global memory, perhaps cast, reshaped or filled as `copy` does."""
    op = holder(value)
    if not type_of(value).shape or value not in op.results:
        return False
    if isinstance(op, (tt.Load, tt.DescriptorLoad)):
        return True
    converts = len(op.operands) == 1 and op.TRAITS & (Trait.ELEMENTWISE | Trait.SHAPING)
    return bool(depth and (converts or op.name == "arith.ori")) and is_loaded(op.operands[0], depth - 1)


def _gains(op: AccessOp) -> bool:
    """A copy from global memory, or a read by a dot or by a copy to a descriptor."""
    if isinstance(op, StoreOp):
        return isinstance(stored(op).owner, (tt.Load, tt.DescriptorLoad))
    return isinstance(op, LoadOp) and any(
        isinstance(user, tt.DescriptorStore) or _is_factor(user, index) for user, index in _takers(op.result)
    )


def feeds_only_dots(value: SSAValue) -> bool:
    return all(_is_factor(*use) for use in _takers(value))


def _is_factor(op: object, index: int) -> bool:
    return isinstance(op, tt.Dot) and index < op.FACTORS


def _takers(value: SSAValue) -> Iterator[tuple[object, int]]:
    """The uses that take it as it is, or transposed."""
    for op, index in uses(value):
        yield from _takers(op.results[0]) if isinstance(op, (tt.Bitcast, tt.Transpose)) else [(op, index)]
