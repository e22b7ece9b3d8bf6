"""How wide the pieces are in which a global load's rows can be copied."""

from __future__ import annotations

from collections.abc import Mapping

from xdsl.ir import SSAValue

from triton_tle._analysis.axis_analysis import analyse_axes
from triton_tle._analysis.axis_info import AxisInfo
from triton_tle._analysis.flow import Flow
from triton_tle._ir.module import defining, holder
from triton_tle._ir.ops import arith, tt
from triton_tle._ir.staged_buffer import Pieces
from triton_tle._ir.types import type_of


def source_vector(value: SSAValue, flow: Flow, vector_bytes: int) -> int:
    """If `value` is loaded: how many elements of a row are adjacent, aligned and under one mask. Else 0."""
    return source_pieces(value, flow, vector_bytes).uniform


def source_pieces(value: SSAValue, flow: Flow, vector_bytes: int) -> Pieces:
    load = defining(value, tt.Load)
    if load is None or not type_of(load.pointer).shape:
        return Pieces(0, 0, 0)
    known, width = analyse_axes(load.operands[:2], flow.sources.get), type_of(value).bytes
    row = known[load.pointer].axes[-1]
    aligned = min(row.run, row.start // width, vector_bytes // width) if row.stride == width else 0
    if load.mask is None:
        return Pieces(aligned, aligned, aligned)
    uniform = known[load.mask].axes[-1].constancy
    return Pieces(aligned, min(aligned, _prefix(load.mask, known)), min(aligned, uniform))


def _prefix(mask: SSAValue, known: Mapping[SSAValue, AxisInfo]) -> int:
    """The length of the aligned groups in a row in which no set element follows one that is not."""
    op, found = holder(mask), 1
    if op.name in ("arith.andi", "arith.ori"):
        found = min(_prefix(operand, known) for operand in op.operands)
    elif isinstance(op, (tt.Broadcast, tt.ExpandDims)):
        if type_of(op.operands[0]).shape[-1] == type_of(mask).shape[-1]:
            found = _prefix(op.operands[0], known)
    elif isinstance(op, arith.Compare) and op.predicate not in ("eq", "ne"):
        low, high = (known[operand].axes[-1] for operand in op.operands)
        if op.predicate[1] == "g":
            low, high = high, low
        if low.stride == 1:  # A group that starts at a multiple of its length cannot overflow.
            found = min(low.run, low.start, high.constancy)
    return max(found, known[mask].axes[-1].constancy)
