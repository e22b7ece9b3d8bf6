"""`extract_tile` and `insert_tile`: every form of index becomes one row-major tile number."""

from __future__ import annotations

import math
from typing import Any

import triton.language as tl

from triton_tle._host.builtins import Kernel, Tensor
from triton_tle._semantic.checks import (
    Shape,
    check,
    describe,
    is_index,
    is_int,
    row_major,
    shape_of,
    static_shape,
)
from triton_tle._semantic.primitives import primitives


def extract_tile(kernel: Kernel, x: Any, index: Any, tile_shape: Any) -> Tensor:
    shape = static_shape("tile_shape", tile_shape)
    return primitives(kernel).extract_tile(x, _tile_number(kernel, _grid(x, shape), index), shape)


def insert_tile(kernel: Kernel, x: Any, tile: Any, index: Any) -> Tensor:
    check(shape_of(tile), f"tile must be a tensor, got {describe(tile)}")
    grid = _grid(x, shape_of(tile))
    check(x.dtype == tile.dtype, f"the tile is {tile.dtype} but the tensor is {x.dtype}; cast one with .to()")
    return primitives(kernel).insert_tile(x, tile, _tile_number(kernel, grid, index))


def _grid(x: Any, tile: Shape) -> Shape:
    shape = shape_of(x)
    check(shape, f"tiles are parts of a register tensor, got {describe(x)}")
    check(
        len(tile) == len(shape), f"a tile of shape {list(tile)} lacks the rank of the tensor, {list(shape)}"
    )
    check(
        all(size % part == 0 for size, part in zip(shape, tile, strict=True)),
        f"the tile's shape {list(tile)} must divide the tensor's shape {list(shape)}",
    )
    return tuple(size // part for size, part in zip(shape, tile, strict=True))


def _tile_number(kernel: Kernel, grid: Shape, index: Any) -> Tensor:
    """An int32: the tile's row-major number, or -1 if a run-time index lies outside the grid."""
    coordinates, counts = (index, grid) if isinstance(index, tuple) else ((index,), (math.prod(grid),))
    check(
        len(coordinates) == len(counts) and all(is_index(at) and not shape_of(at) for at in coordinates),
        f"index must be one integer scalar, or {len(grid)} of them, got {describe(index)}",
    )
    number, inside = kernel.tensor(0), None
    for at, count, stride in zip(coordinates, counts, row_major(counts), strict=True):
        if is_int(at):
            check(0 <= at < count, f"index {describe(index)} is outside the grid of {list(grid)} tiles")
        else:
            # Unsigned and wide, so that neither a negative index nor a huge one wraps into the grid.
            fits = kernel.below(kernel.tl.cast(kernel.tl.cast(at, tl.int64), tl.uint64), count)
            inside = fits if inside is None else kernel.both(inside, fits)
        number = kernel.add(number, kernel.multiply(kernel.tl.cast(kernel.tensor(at), tl.int32), stride))
    if inside is None:
        return number
    kernel.debug_assert(inside, f"tile index is outside the grid of {list(grid)} tiles")
    return kernel.tl.where(inside, number, -1)
