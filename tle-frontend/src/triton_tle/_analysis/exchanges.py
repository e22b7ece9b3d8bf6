"""Triton's ops that must hold a barrier, because they move data from one warp to another."""

from __future__ import annotations

from xdsl.ir import Operation

from triton_tle._ir.layout import Layouts
from triton_tle._ir.module import users
from triton_tle._ir.ops import scf, tt, ttg
from triton_tle._ir.ops.tle import TleOp
from triton_tle._ir.types import type_of

_NEVER_FOLDED_INTO = (TleOp, tt.Load, tt.Store, scf.For)


def is_candidate(op: Operation) -> bool:
    """Whether it is worth looking up the layouts of the op's values."""
    if not isinstance(op, ttg.ConvertLayout):
        return isinstance(op, tt.AlongAxis)
    # Beside other ops, Triton may still fold the conversion away, and its barrier with it.
    neighbours = [op.operands[0].owner, *users(op.results[0])]
    return all(isinstance(other, _NEVER_FOLDED_INTO) for other in neighbours)


def crosses_warps(op: Operation, layouts: Layouts) -> bool:
    old = layouts.of(op, type_of(op.operands[0]))
    if isinstance(op, tt.AlongAxis):
        return old.spans_warps(op.axis)
    new = layouts.of(op, type_of(op.results[0]))
    return any(any(one) and one != other for one, other in zip(old.warps, new.warps, strict=True))
