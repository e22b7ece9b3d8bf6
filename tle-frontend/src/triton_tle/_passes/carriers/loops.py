"""Keeps Triton's loop transformations away from `tle` ops, whose order they cannot see."""

from __future__ import annotations

from triton_tle._ir.attributes import FLATTEN, NUM_STAGES, WARP_SPECIALIZE
from triton_tle._ir.module import Module, loops_around, walk
from triton_tle._ir.ops import scf, tt
from triton_tle._ir.ops.tle import TleOp
from triton_tle._passes.context import Context


def keep_loops_in_order(module: Module, context: Context) -> None:
    """The pipeliner would move an access across iterations, or abort on finding that it cannot.

    Automatic warp specialisation is off everywhere, because it would split a scope whose barriers count on
    all of its warps.
    """
    ops = walk(module.root)
    ordered = {loop for op in ops if isinstance(op, (TleOp, tt.Call)) for loop in loops_around(op)}
    for loop in (op for op in ops if isinstance(op, scf.Loop)):
        loop.set_attributes({WARP_SPECIALIZE: None})
        if loop in ordered and isinstance(loop, scf.For):
            loop.set_attributes({FLATTEN: None, NUM_STAGES: "1 : i32"})
    context.has_ordered_loops = bool(ordered)
