"""Keeps Triton's loop transformations away from `tle` ops whose order they could spoil."""

from __future__ import annotations

from triton_tle._analysis.pipelining import asks_for_stages, has_dot, loads_to_pipeline, why_ordered
from triton_tle._ir import source
from triton_tle._ir.attributes import FLATTEN, NUM_STAGES, WARP_SPECIALIZE
from triton_tle._ir.module import Module, find, loops_around, walk
from triton_tle._ir.ops import scf, tt
from triton_tle._ir.ops.tle import TleOp
from triton_tle._passes.context import Context


def keep_loops_in_order(module: Module, context: Context) -> None:
    """The pipeliner would move an access across iterations, or abort on finding that it cannot.

    That is harmless in a loop that only reads buffers, so such a loop is left to it. Automatic warp
    specialisation is off everywhere, because it would split a scope whose barriers count on all of its warps.
    """
    ops = walk(module.root)
    holding = {loop for op in ops if isinstance(op, (TleOp, tt.Call)) for loop in loops_around(op)}
    for loop in (op for op in ops if isinstance(op, scf.Loop)):
        loop.set_attributes({WARP_SPECIALIZE: None})
        if loop in holding and isinstance(loop, scf.For):
            loop.set_attributes({FLATTEN: None})
            if _may_be_pipelined(module, context, loop):
                context.reading_loops.append(loop)
            else:
                loop.set_attributes({NUM_STAGES: "1 : i32"})
    context.has_ordered_loops = bool(holding)


def _may_be_pipelined(module: Module, context: Context, loop: scf.For) -> bool:
    """If Triton would pipeline the loop were it not for TLE, and may not, note why."""
    wanted = asks_for_stages(loop) or (loop.get(NUM_STAGES) is None and has_dot(loop))
    if not wanted or find(loop, scf.Loop) or not loads_to_pipeline(loop):
        return False
    reason = why_ordered(module, loop, context.limits) or context.why_in_order
    if reason:
        at = source.position(module, loop)
        context.note_slow("this loop's loads are not pipelined", at, reason, asks_for_stages(loop))
    return reason is None
