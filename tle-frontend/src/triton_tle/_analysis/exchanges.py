"""Triton's ops that must hold a barrier, because they move data from one warp to another."""

from __future__ import annotations

from typing import cast

from xdsl.ir import Operation

from triton_tle._analysis.layout import Layouts
from triton_tle._ir.dialect import TleOp
from triton_tle._ir.host import HostOp, type_of

_OPAQUE = ("tt.load", "tt.store", "scf.for")


def is_candidate(op: Operation) -> bool:
    """Whether the layouts of the op's values are worth looking up."""
    if op.name != "ttg.convert_layout":
        return op.name in ("tt.reduce", "tt.scan")
    # Triton may still fold a conversion into other neighbours than these.
    neighbours = [op.operands[0].owner, *(use.operation for use in op.results[0].uses)]
    return all(
        isinstance(other, TleOp) or (isinstance(other, HostOp) and other.name in _OPAQUE)
        for other in neighbours
    )


def crosses_warps(op: Operation, layouts: Layouts) -> bool:
    before = layouts[type_of(op.operands[0]).data]
    if op.name != "ttg.convert_layout":
        return before.spans_warps(cast(HostOp, op).integers("axis")[0])
    after = layouts[type_of(op.results[0]).data]
    return any(any(old) and old != new for old, new in zip(before.warps, after.warps, strict=True))
