"""How kernels address the rows of a strided tensor."""

from __future__ import annotations

import math
from typing import NamedTuple

import triton
import triton.language as tl

from tle_ops._sizes import merged_stride


class Rows(NamedTuple):
    """The geometry of a tensor of shape `(outer, length, inner)`, whose rows run along the middle.

    Kernels take its fields one by one, since Triton compiles anew for what it finds out about a tuple's.
    """

    length: int
    inner: int
    outer_stride: int
    stride: int
    inner_stride: int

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
def row_offset(rows: Rows, row: tl.tensor) -> tl.tensor:
    outer, inner = (row // rows.inner).to(tl.int64), (row % rows.inner).to(tl.int64)
    return outer * rows.outer_stride + inner * rows.inner_stride


@triton.jit
def window_of(
    starts: tl.tensor, ends: tl.tensor, length: tl.tensor, row: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """Its first index and its length, in the type of `length`. Both are 0 if it is empty."""
    start, end = tl.zeros_like(length), length
    if starts is not None:
        start = tl.minimum(tl.maximum(tl.load(starts + row), 0), length).to(length.dtype)
    if ends is not None:
        end = tl.minimum(tl.maximum(tl.load(ends + row), 0), length).to(length.dtype)
    if starts is not None:
        start, end = tl.where(start < end, start, 0), tl.where(start < end, end, 0)
    return start, end - start


@triton.jit
def result_offsets(row: tl.tensor, ranks: tl.tensor, k: tl.tensor, inner: tl.tensor) -> tl.tensor:
    """In outputs of shape `(outer, k, inner)`."""
    return ((row // inner).to(tl.int64) * k + ranks) * inner + row % inner
