"""`extract_tile` and `insert_tile`: every form of index becomes one row-major tile number."""

from __future__ import annotations

import math
from typing import Any

import triton.language as tl

from triton_tle._errors import check
from triton_tle._semantic import overlapping
from triton_tle._semantic.checks import describe, is_index, is_int, shape_of, static_shape
from triton_tle._shapes import Shape, is_power_of_two, row_major
from triton_tle._triton.builtins import Kernel, Tensor


def extract_tile(kernel: Kernel, x: Any, index: Any, tile_shape: Any, strides: Any) -> Tensor:
    shape = _sizes("tile_shape", tile_shape)
    strides = shape if strides is None else _sizes("strides", strides)
    grid = _grid(x, shape, strides)
    number = _tile_number(kernel, grid, index)
    if strides != shape:
        starts = _starts(kernel, number, grid, strides)
        return overlapping.extract(kernel, x, starts, shape, _exists(kernel, number))
    if kernel.interpreted:
        from triton_tle._interpreter import registers

        return registers.extract_tile(x, number, shape)
    return kernel.marker("tle.extract_tile", [x, number], [tl.block_type(x.dtype, list(shape))])[0]


def insert_tile(kernel: Kernel, x: Any, tile: Any, index: Any, strides: Any) -> Tensor:
    shape = shape_of(tile)
    check(shape, f"tile must be a tensor, got {describe(tile)}")
    strides = shape if strides is None else _sizes("strides", strides)
    grid = _grid(x, shape, strides)
    check(x.dtype == tile.dtype, f"the tile is {tile.dtype} but the tensor is {x.dtype}; cast one with .to()")
    number = _tile_number(kernel, grid, index)
    if strides != shape:
        starts = _starts(kernel, number, grid, strides)
        return overlapping.insert(kernel, x, tile, starts, _exists(kernel, number))
    if kernel.interpreted:
        from triton_tle._interpreter import registers

        return registers.insert_tile(x, tile, number)
    return kernel.marker("tle.insert_tile", [x, tile, number], [x.type])[0]


def _sizes(what: str, sizes: object) -> Shape:
    return static_shape(what, (sizes,) if is_int(sizes) else sizes)


def _grid(x: object, tile: Shape, strides: Shape) -> Shape:
    """How many tiles there are along each dimension."""
    shape = shape_of(x)
    check(shape, f"tiles are parts of a register tensor, got {describe(x)}")
    check(
        len(tile) == len(shape), f"a tile of shape {list(tile)} lacks the rank of the tensor, {list(shape)}"
    )
    check(len(strides) == len(shape), f"strides needs {len(shape)} numbers, got {list(strides)}")
    check(
        all(is_power_of_two(part) and part <= size for size, part in zip(shape, tile, strict=True)),
        f"the tile's shape {list(tile)} must divide the tensor's shape {list(shape)}",
    )
    spare = [size - part for size, part in zip(shape, tile, strict=True)]
    check(
        all(room % stride == 0 for room, stride in zip(spare, strides, strict=True)),
        f"strides {list(strides)} must divide {spare}, the tensor's shape less the tile's, "
        "so that the last tile ends with the tensor",
    )
    return tuple(room // stride + 1 for room, stride in zip(spare, strides, strict=True))


def _tile_number(kernel: Kernel, grid: Shape, index: object) -> Tensor:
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


def _exists(kernel: Kernel, number: Tensor) -> Tensor:
    # Triton's interpreter turns a bare comparison of scalars into integers when it broadcasts it.
    return kernel.tl.where(kernel.below(-1, number), True, False)


def _starts(kernel: Kernel, number: Tensor, grid: Shape, strides: Shape) -> list[Tensor]:
    """The tile's first element along each dimension. -1 counts as tile 0."""
    number, starts = kernel.tl.maximum(number, 0), list[Tensor]()
    for count, stride in zip(grid[::-1], strides[::-1], strict=True):
        number, place = kernel.divide(number, count)
        starts.insert(0, kernel.multiply(place, stride))
    return starts
