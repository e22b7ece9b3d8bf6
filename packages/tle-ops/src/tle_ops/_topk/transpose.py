"""Makes rows that lie side by side contiguous."""

from __future__ import annotations

import triton
import triton.language as tl

TILE = tl.constexpr(64)


@triton.jit
def transpose(
    x: tl.tensor,
    copy: tl.tensor,
    length: tl.tensor,
    inner: tl.tensor,
    outer_stride: tl.tensor,
    stride: tl.tensor,
) -> None:
    """From the shape `(outer, length, inner)` to a contiguous `(outer, inner, length)`, by squares."""
    across, along, number = tl.cdiv(inner, TILE), tl.cdiv(length, TILE), tl.program_id(0)
    rows = number % across * TILE + tl.arange(0, TILE)[None, :]
    columns = number // across % along * TILE + tl.arange(0, TILE)[:, None]
    outer, inside = (number // (across * along)).to(tl.int64), (rows < inner) & (columns < length)
    square = tl.load(x + outer * outer_stride + columns.to(tl.int64) * stride + rows, mask=inside)
    tl.store(copy + (outer * inner + rows) * length + columns, square, mask=inside)
