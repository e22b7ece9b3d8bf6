"""Finds the buffers that only ever move a whole slot at a time, and that gain from being staged."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from xdsl.ir import SSAValue

from triton_tle._analysis.axis_analysis import analyse_axes
from triton_tle._analysis.flow import Flow
from triton_tle._analysis.liveness import allocations
from triton_tle._ir.module import Module, constant, defining, find, producer, uses
from triton_tle._ir.ops import tt
from triton_tle._ir.ops.shared import AccessOp, AllocOp, LoadOp, StoreOp
from triton_tle._ir.scope import Scopes
from triton_tle._ir.types import Type, type_of

#: The arithmetic that a slot's address may be computed with.
ADDRESS_ARITHMETIC = tuple(f"arith.{name}" for name in ("addi", "subi", "muli", "shli", "extsi", "trunci"))
#: An address that takes more steps than this to compute leaves its buffer in the arena.
_DEEPEST_ADDRESS = 64


def can_be_slot(slot: Type) -> bool:
    return len(slot.shape) in (1, 2) and min(slot.shape) > 1 and slot.bits >= 8 and not slot.pointee


def slot_type(op: AccessOp) -> Type:
    return op.data_type.of(op.element)


def stored(op: AccessOp) -> SSAValue:
    """The value of a store, in its own element type."""
    cast_ = defining(op.data[0], tt.Bitcast)
    return cast_.operands[0] if cast_ and cast_.operands[0].type == slot_type(op) else op.data[0]


def source_vector(value: SSAValue, flow: Flow, vector_bytes: int) -> int:
    """If `value` is loaded: how many elements of a row are adjacent, aligned and under one mask. Else 0."""
    load = defining(value, tt.Load)
    if load is None or not type_of(load.pointer).shape:
        return 0
    known, width = analyse_axes(load.operands[:2], flow.sources.get), type_of(value).bytes
    row, *mask = (known[operand].axes[-1] for operand in load.operands[:2])
    if row.stride != width:
        return 0
    return min(row.run, row.start // width, vector_bytes // width, *(axis.constancy for axis in mask))


def stageable_buffers(module: Module, scopes: Scopes) -> Iterator[tuple[AllocOp, list[AccessOp]]]:
    accesses: dict[int, list[AccessOp]] = defaultdict(list)
    for op in find(module.root, AccessOp):
        for number in op.buffers:
            accesses[number].append(op)
    for number, buffer in allocations(module).items():
        ops = accesses[number]
        if (
            buffer.sync == "auto"
            and not (buffer.observed or buffer.remote)  # A staged buffer has no addresses.
            and any(map(_gains, ops))
            and all(_moves_a_slot(op, buffer) and slot_type(op) == slot_type(ops[0]) for op in ops)
            and all(scopes.of(op) is scopes.kernel for op in ops)
            and len({scopes.kernel.outermost(op).parent for op in ops}) == 1
        ):
            yield buffer, ops


def _moves_a_slot(op: AccessOp, buffer: AllocOp) -> bool:
    slot = slot_type(op)
    return (
        isinstance(op, (LoadOp, StoreOp))
        and can_be_slot(slot)
        and len(op.buffers) == 1
        and not op.volatile
        and bool(constant(op.mask))
        and op.block == (slot.shape[-1] * slot.bytes, slot.bytes)[-len(slot.shape) :]
        and buffer.size % (slot.size * slot.bytes) == 0
        and is_built_from_scalars(op.address)
    )


def is_built_from_scalars(value: SSAValue, depth: int = _DEEPEST_ADDRESS) -> bool:
    if not type_of(value).shape or constant(value) is not None or defining(value, tt.MakeRange):
        return True
    op = defining(value, tt.Shaping) or producer(value, *ADDRESS_ARITHMETIC)
    return op is not None and depth > 0 and all(is_built_from_scalars(v, depth - 1) for v in op.operands)


def _gains(op: AccessOp) -> bool:
    """A copy from global memory, or a read by a dot or by a copy to a descriptor."""
    if isinstance(op, StoreOp):
        return isinstance(stored(op).owner, (tt.Load, tt.DescriptorLoad))
    return isinstance(op, LoadOp) and _reaches_an_engine(op.result)


def _reaches_an_engine(value: SSAValue) -> bool:
    """Whether tensor cores or a copy engine take it as it is."""
    return any(
        _reaches_an_engine(op.results[0])
        if isinstance(op, (tt.Bitcast, tt.Transpose))
        else isinstance(op, tt.DescriptorStore) or (isinstance(op, tt.Dot) and index < op.FACTORS)
        for op, index in uses(value)
    )
