"""How kernels address the rows of a strided tensor."""

# mypy: disable-error-code=untyped-decorator

from __future__ import annotations

from typing import NamedTuple

import triton
import triton.language as tl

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


@triton.jit
def row_start(
    x: tl.tensor, rows: Rows, row: tl.tensor, ALIGNMENT: tl.constexpr, ORDER: tl.constexpr
) -> tl.tensor:
    offset = rows.offset + (row // rows.inner).to(tl.int64) * rows.outer_stride
    offset += (row % rows.inner).to(tl.int64) * rows.inner_stride
    return as_bits(x, ORDER) + offset // ALIGNMENT * ALIGNMENT
