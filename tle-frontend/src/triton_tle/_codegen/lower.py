"""Replaces every `tle` op with Triton's ops and the vendor's instructions."""

from __future__ import annotations

from xdsl.ir import SSAValue

from triton_tle._analysis.flow import only_forwards
from triton_tle._analysis.liveness import allocations
from triton_tle._codegen.arena import allocate_arena
from triton_tle._codegen.emitter import LoweringContext, Thread
from triton_tle._codegen.registry import LOWERINGS
from triton_tle._ir import syntax
from triton_tle._ir.builder import replace
from triton_tle._ir.module import Module, find, location, users
from triton_tle._ir.ops import tt
from triton_tle._ir.ops.base import OpaqueOp
from triton_tle._ir.ops.tle import TleOp
from triton_tle._ir.types import type_of
from triton_tle._passes.context import Context


def lower(module: Module, context: Context) -> None:
    shared = LoweringContext(
        context.vendor.lowering, context.layouts, context.vector_bytes, allocations(module)
    )
    start = Thread(context.scopes.kernel.entry, shared, location(module.kernel))
    shared.arena = allocate_arena(start, module, context.placed)
    for op in find(module.root, TleOp):
        if op.parent is None:  # An unused load, erased with the last op that took its result.
            continue
        if type(op) not in LOWERINGS:
            raise NotImplementedError(f"{op.name} has no lowering, and no earlier pass replaced it")
        thread = Thread(op, shared)
        lowered = zip(LOWERINGS[type(op)](thread, op), op.results, strict=False)
        results = [_forwardable(thread, new, old) for new, old in lowered]
        if (attributes := op.result_attributes()) and results and isinstance(results[0].owner, OpaqueOp):
            results[0].owner.set_attributes(syntax.entries(attributes))
        replace(op, results)


def _forwardable(thread: Thread, new: SSAValue, old: SSAValue) -> SSAValue:
    """`new`, behind an op of Triton's that does nothing, if a loop or a branch takes it on.

    From 3.7, the AMD backend would cancel our cast against its own before its axis analysis, which then
    aborts on joining a struct with a matrix. LLVM removes the op.
    """
    kind = type_of(new)
    if len(kind.shape) < 2 or not any(map(only_forwards, users(old))):
        return new
    bits = thread.as_integer(new)
    zero = thread.op("llvm.freeze", [thread.constant(0, type_of(bits).element)], type_of(bits).element)
    zeros = thread.value(tt.Splat.name, [zero], type_of(bits))
    return thread.convert(thread.arith("xori", bits, zeros), kind.element)
