"""Register tiles with `strides`. They start at any element, so they change threads through a buffer."""

from __future__ import annotations

from collections.abc import Sequence

import triton.language as tl

from triton_tle._semantic import shared_memory, views
from triton_tle._semantic.checks import shape_of
from triton_tle._semantic.views import Geometry, View
from triton_tle._shapes import BUFFER_ALIGNMENT, Shape, row_major
from triton_tle._triton.builtins import Kernel, Tensor


def extract(kernel: Kernel, x: Tensor, starts: Sequence[Tensor], shape: Shape, exists: Tensor) -> Tensor:
    """The tile of `shape` at `starts` if it `exists`, and else zeros."""
    indices = tuple(map(kernel.add, views.all_indices(kernel, shape), starts))
    return _read(kernel, x, indices, exists)


def insert(kernel: Kernel, x: Tensor, tile: Tensor, starts: Sequence[Tensor], exists: Tensor) -> Tensor:
    backwards = [kernel.multiply(start, -1) for start in starts]
    indices = tuple(map(kernel.add, views.all_indices(kernel, shape_of(x)), backwards))
    covered = exists
    for index, size in zip(indices, shape_of(tile), strict=True):
        covered = kernel.both(covered, kernel.below(kernel.tl.cast(index, tl.uint32), size))
    return kernel.tl.where(covered, _read(kernel, tile, indices, covered), x)


def _read(kernel: Kernel, source: Tensor, indices: tuple[Tensor, ...], mask: Tensor) -> Tensor:
    dtype, shape = tl.int64 if source.dtype.is_ptr() else source.dtype, shape_of(source)
    geometry = Geometry(dtype, shape, row_major(shape), BUFFER_ALIGNMENT)
    view = View(shared_memory.alloc(kernel, dtype, geometry.size, geometry.alignment, "auto", ""), geometry)
    views.store(kernel, view, kernel.tl.cast(source, dtype))
    return kernel.tl.cast(kernel.load(views.pointers(kernel, view, indices), mask, 0), source.dtype)
