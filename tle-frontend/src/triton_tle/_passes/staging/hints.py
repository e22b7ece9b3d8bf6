"""Decides who serves each request to keep a value in shared memory: TLE, Triton's pipeliner or nobody."""

from __future__ import annotations

from triton_tle._analysis.pipelining import asks_for_stages, has_dot, orders_loads, why_ordered
from triton_tle._analysis.slots import can_be_slot
from triton_tle._ir import source
from triton_tle._ir.attributes import NUM_STAGES
from triton_tle._ir.builder import replace
from triton_tle._ir.module import Module, find, loops_around, walk
from triton_tle._ir.ops import scf, tt
from triton_tle._ir.ops.staged import StageOp
from triton_tle._ir.ops.tle import TleOp
from triton_tle._ir.reasons import Reason
from triton_tle._ir.types import type_of
from triton_tle._passes.context import Context

#: A staged value takes at most this fraction of shared memory.
_HINT_SHARE = 4


def drop_hints(module: Module, context: Context) -> None:
    """Remove the requests to stage a value that cannot be met, or that Triton's pipeliner meets better."""
    for op in find(module.root, StageOp):
        loop = next(iter(loops_around(op)), None)
        if isinstance(loop, scf.For) and _is_left_to_triton(module, context, loop):
            reason = _ask_for_stages(module, loop) or _why_passed_over(op, loop)
        elif not (reason := _why_unstaged(module, context, op)):
            continue
        if reason:
            context.note_slow("this value is not staged", source.position(module, op), reason)
        replace(op, [op.input])


def _is_left_to_triton(module: Module, context: Context, loop: scf.For) -> bool:
    if not any(isinstance(op, (tt.Call, TleOp)) and not isinstance(op, StageOp) for op in walk(loop)):
        return True
    return not (find(loop, scf.Loop) or context.why_in_order or why_ordered(module, loop, context.limits))


def _ask_for_stages(module: Module, loop: scf.For) -> Reason | None:
    """Without a dot, a loop is pipelined only on request."""
    if has_dot(loop) or asks_for_stages(loop):
        return None
    if ordering := next(filter(orders_loads, walk(loop)), None):
        return Reason(
            f"line {source.position(module, ordering).line} may change what a later iteration loads",
            "if it cannot, ask for stages with tl.range(..., num_stages=2)",
        )
    loop.set_attributes({NUM_STAGES: loop.get(NUM_STAGES) or "2 : i32"})
    return None


def _why_passed_over(op: StageOp, loop: scf.For) -> Reason | None:
    """By Triton's pipeliner, to which it is left."""
    if loop.get(NUM_STAGES) is not None and not asks_for_stages(loop):
        return Reason("its loop has fewer than 2 stages", "raise the loop's num_stages")
    if op.parent is not loop.body():
        return Reason("Triton pipelines no load in a branch", "mask the load, or shorten the loop")
    return None


def _why_unstaged(module: Module, context: Context, op: StageOp) -> Reason | None:
    slot = type_of(op.input)
    if not context.limits.tiles:
        return Reason("this GPU has no staged buffers", "drop the hint")
    if module.is_concurrent:
        return Reason("the kernel has partitions, barriers, pipes or wgmma", "load through a pipe")
    if not can_be_slot(slot):
        return Reason(
            f"it has the shape {list(slot.shape)}", "load tensors of rank 1 or 2, with sizes over 1"
        )
    if slot.size * slot.bytes * _HINT_SHARE > context.limits.shared_bytes:
        return Reason("it would take over a quarter of shared memory", "copy it into a buffer")
    if context.scopes.of(op) is not context.scopes.kernel:
        return Reason("it is in a function that is not inlined", "remove noinline")
    return None
