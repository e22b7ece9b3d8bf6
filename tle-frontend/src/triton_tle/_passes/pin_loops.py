"""Keeps Triton's loop transformations away from `tle` ops, whose order they cannot see."""

from __future__ import annotations

from typing import cast

from triton_tle._analysis.flow import LOOPS
from triton_tle._ir import syntax
from triton_tle._ir.dialect import TleOp
from triton_tle._ir.host import HostOp, Module, ancestors, walk


def pin_loops(module: Module) -> bool:
    """The pipeliner would move an access across iterations, or abort on finding that it cannot.

    Warp specialisation is off everywhere, because a barrier counts on all warps running the same code.
    Return whether any loop must be left alone.
    """
    ops = walk(module.root)
    pinned = {
        parent for op in ops if isinstance(op, TleOp) or op.name == "tt.call" for parent in ancestors(op)
    }
    for loop in (cast(HostOp, op) for op in ops if op.name in LOOPS):
        attributes = dict(syntax.entries(loop.attribute_text))
        attributes.pop("tt.warp_specialize", None)
        if loop in pinned and loop.name == "scf.for":
            attributes.pop("tt.flatten", None)
            attributes["tt.num_stages"] = "1 : i32"
        loop.attribute_text = syntax.dictionary(attributes)
    return any(op.name in LOOPS for op in pinned)
