"""Stores a dot's sums straight from their registers, where shared memory has no room to rearrange them."""

from __future__ import annotations

from xdsl.ir import SSAValue

from triton_tle._analysis.flow import incoming, reach
from triton_tle._analysis.liveness import allocations
from triton_tle._ir.builder import Builder, replace
from triton_tle._ir.module import Module, defining, find, holder, is_elementwise
from triton_tle._ir.ops import tt
from triton_tle._ir.ops.engines import DirectStoreOp, DotOp, ReadyOp
from triton_tle._ir.types import type_of
from triton_tle._passes.context import Context


def _holds_sums(value: SSAValue) -> bool:
    def inputs(value: SSAValue) -> list[SSAValue]:
        op = holder(value)
        return list(op.operands) if is_elementwise(op) or isinstance(op, ReadyOp) else incoming(value)

    return any(defining(source, DotOp) for source in reach(value, inputs))


def keep_sums_in_place(module: Module, context: Context) -> None:
    """Triton may pass each such tensor whole through scratch memory, and partitions cannot share theirs."""
    stores = [
        op for op in find(module.root, tt.Store) if type_of(op.pointer).shape and _holds_sums(op.data[0])
    ]
    largest = {context.scopes.of(op): 0 for op in stores}
    for op in stores:
        kind, scope = type_of(op.data[0]), context.scopes.of(op)
        largest[scope] = max(largest[scope], kind.size * kind.bytes)
    buffers = sum(buffer.size + buffer.alignment for buffer in allocations(module).values())
    if buffers + sum(largest.values()) > context.limits.shared_bytes:
        for op in stores:
            Builder(op).tle(DirectStoreOp, op.operands, [], text=op.property_text)
            replace(op)


def restore_stores(module: Module, context: Context) -> None:
    for op in find(module.root, DirectStoreOp):
        Builder(op).opaque(tt.Store.name, op.operands, [], op.text)
        replace(op)
