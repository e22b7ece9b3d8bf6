"""How kernels address the rows of a strided tensor."""

from __future__ import annotations

from typing import NamedTuple

import torch
import triton
import triton.language as tl

from tle_ops._topk.order import as_bits


class Rows(NamedTuple):
    """A tensor of shape `(outer, length, inner)`, whose rows run along the middle dimension."""

    data: torch.Tensor
    length: int
    inner: int
    outer_stride: int
    stride: int
    inner_stride: int


def rows_of(x: torch.Tensor) -> Rows:
    (outer, length, inner), (outer_stride, stride, inner_stride) = x.shape, x.stride()
    return Rows(x, length, inner, outer_stride * (outer > 1), stride, inner_stride * (inner > 1))


def is_aligned(rows: Rows, vector: int) -> bool:
    """Whether each row is made of whole, aligned vectors."""
    sizes = rows.length | rows.outer_stride | rows.inner_stride
    return rows.stride == 1 and sizes % vector == 0 and rows.data.data_ptr() % 16 == 0


@triton.jit
def row_start(rows: Rows, row: tl.tensor, ALIGNMENT: tl.constexpr, ORDER: tl.constexpr) -> tl.tensor:
    offset = (row // rows.inner).to(tl.int64) * rows.outer_stride
    offset += (row % rows.inner).to(tl.int64) * rows.inner_stride
    return as_bits(rows.data, ORDER) + offset // ALIGNMENT * ALIGNMENT
