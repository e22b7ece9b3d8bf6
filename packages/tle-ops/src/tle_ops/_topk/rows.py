"""How kernels address the rows of a strided tensor."""

from __future__ import annotations

import math
from typing import NamedTuple

import triton
import triton.language as tl

from tle_ops._sizes import merged_stride
from tle_ops._topk.order import as_bits


class Rows(NamedTuple):
    """The geometry of a tensor of shape `(outer, length, inner)`, whose rows run along the middle."""

    length: int
    inner: int
    outer_stride: int
    stride: int
    inner_stride: int
    offset: int = 0

    def holds_vectors(self, vector: int) -> bool:
        """Whether each row is made of whole vectors, aligned relative to the tensor's start."""
        return self.stride == 1 and (self.length | self.outer_stride | self.inner_stride) % vector == 0


def rows_of(shape: tuple[int, ...], strides: tuple[int, ...], dim: int) -> Rows | None:
    """The rows along `dim`, or `None` if the dimensions before or after it do not merge into one."""
    outer = merged_stride(shape[:dim], strides[:dim])
    inner = merged_stride(shape[dim + 1 :], strides[dim + 1 :])
    if (outer is None or inner is None) and 0 not in shape:
        return None
    return Rows(shape[dim], math.prod(shape[dim + 1 :]), outer or 0, strides[dim], inner or 0)


@triton.jit
def row_start(
    x: tl.tensor, rows: Rows, row: tl.tensor, ALIGNMENT: tl.constexpr, ORDER: tl.constexpr
) -> tl.tensor:
    offset = rows.offset + (row // rows.inner).to(tl.int64) * rows.outer_stride
    offset += (row % rows.inner).to(tl.int64) * rows.inner_stride
    return as_bits(x, ORDER) + offset // ALIGNMENT * ALIGNMENT


@triton.jit
def window_of(
    starts: tl.tensor, ends: tl.tensor, rows: Rows, row: tl.tensor, ALIGNMENT: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """An aligned origin, and the first index and the end of the row's window from there. 0 to 0 if empty."""
    length = tl.cast(rows.length, tl.int64)
    start = tl.zeros_like(length) if starts is None else tl.maximum(tl.load(starts + row).to(tl.int64), 0)
    end = length if ends is None else tl.minimum(tl.load(ends + row).to(tl.int64), length)
    if starts is not None or ends is not None:
        start, end = tl.where(start < end, start, 0), tl.where(start < end, end, 0)
    origin = start // ALIGNMENT * ALIGNMENT
    return origin, (start - origin).to(tl.int32), end - origin
