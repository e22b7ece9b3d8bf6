"""Atomics whose elements take effect in order, with which `tle.rank` counts where a GPU has votes."""

from __future__ import annotations

from triton_tle._ir import source
from triton_tle._ir.builder import Builder, replace
from triton_tle._ir.module import Module, defining, find
from triton_tle._ir.ops.shared import AtomicOp, InOrderOp
from triton_tle._ir.types import Encoding, type_of
from triton_tle._passes.context import Context


def order_atomics(module: Module, context: Context) -> None:
    """Move each request onto its atomic."""
    for request in find(module.root, InOrderOp):
        if (atomic := defining(request.old, AtomicOp)) is None:
            raise source.error(module, request, "Triton's passes changed this tle.rank; please report it")
        atomic.in_order = request.bits
        replace(request, [request.old])


def stripe_atomics(module: Module, context: Context) -> None:
    """Give each row to one warp, so that its elements rise by lane first, and then by register."""
    for op in find(module.root, AtomicOp):
        if op.in_order is None:
            continue
        build, scope, kind = Builder(op), context.scopes.of(op), type_of(op.result)
        spread = {"threadsPerWarp": [1, scope.lanes], "warpsPerCTA": [scope.warps, 1]}
        striped = str(Encoding("blocked").where(sizePerThread=[1, 1], **spread, order=[1, 0]))
        operands = [build.in_layout(value, striped) for value in op.operands]
        moved = build.tle(AtomicOp, operands, [kind.encoded(striped)], **op.values())
        replace(op, [build.in_layout(moved.result, kind.encoding)])
