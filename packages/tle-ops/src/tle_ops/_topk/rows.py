"""How kernels address the rows of a strided tensor."""

from __future__ import annotations

import math
from typing import NamedTuple

import triton
import triton.language as tl

from tle_ops._sizes import merged_stride


class Rows(NamedTuple):
    """The geometry of a tensor of shape `(outer, length, inner)`, whose rows run along the middle."""

    length: int
    inner: int
    outer_stride: int
    stride: int
    inner_stride: int


def rows_of(shape: tuple[int, ...], strides: tuple[int, ...], dim: int) -> Rows | None:
    """The rows along `dim`, or `None` if the dimensions before or after it do not merge into one."""
    outer = merged_stride(shape[:dim], strides[:dim])
    inner = merged_stride(shape[dim + 1 :], strides[dim + 1 :])
    if (outer is None or inner is None) and 0 not in shape:
        return None
    return Rows(shape[dim], math.prod(shape[dim + 1 :]), outer or 0, strides[dim], inner or 0)


@triton.jit
def row_start(x: tl.tensor, rows: Rows, row: tl.tensor) -> tl.tensor:
    outer, inner = (row // rows.inner).to(tl.int64), (row % rows.inner).to(tl.int64)
    return x + outer * rows.outer_stride + inner * rows.inner_stride


@triton.jit
def window_of(starts: tl.tensor, ends: tl.tensor, rows: Rows, row: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Its first index and its length. Both are 0 if it is empty."""
    length = tl.cast(rows.length, tl.int64)
    start = tl.zeros_like(length) if starts is None else tl.maximum(tl.load(starts + row).to(tl.int64), 0)
    end = length if ends is None else tl.minimum(tl.load(ends + row).to(tl.int64), length)
    if starts is not None or ends is not None:
        start, end = tl.where(start < end, start, 0), tl.where(start < end, end, 0)
    return start, end - start
