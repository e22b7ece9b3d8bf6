"""Rewrites tile ops as selects and reductions, which cost nothing across a thread's own registers."""

from __future__ import annotations

import math
from collections.abc import Iterator

from xdsl.ir import SSAValue

from triton_tle._ir.builder import Builder, replace
from triton_tle._ir.module import Module, walk
from triton_tle._ir.ops import tt
from triton_tle._ir.ops.registers import ExtractTileOp, InsertTileOp, tile_grid
from triton_tle._ir.types import Type, tensor, type_of
from triton_tle._passes.context import Context
from triton_tle._shapes import Shape


def expand_tiles(module: Module, context: Context) -> None:
    for op in walk(module.root):
        if isinstance(op, ExtractTileOp):
            replace(op, [extract_tile(Builder(op), op.input, op.index, type_of(op.tile))])
        elif isinstance(op, InsertTileOp):
            replace(op, [insert_tile(Builder(op), op.input, op.tile, op.index)])


def _coordinates(build: Builder, index: SSAValue, grid: Shape) -> Iterator[tuple[int, SSAValue]]:
    """Each dimension with several tiles, and the tile's place in it. -1 is outside the first."""
    dims = [dim for dim, count in enumerate(grid) if count > 1]
    for dim in dims:
        at = build.arith("shrui", index, math.prod(grid[dim + 1 :]).bit_length() - 1)
        yield dim, at if dim == dims[0] else build.arith("andi", at, grid[dim] - 1)


def _is_at(build: Builder, shape: Shape, dim: int, tile_size: int, at: SSAValue) -> SSAValue:
    """A mask of `shape`: whether an element's tile has the place `at` along `dim`."""
    size = shape[dim]
    position = build.range(tensor((size,), "i32"))
    tile = build.arith("shrui", position, tile_size.bit_length() - 1)
    mask = build.compare("eq", tile, build.splat(at, (size,)))
    for other in range(len(shape)):
        if other != dim:
            mask = build.expand_dims(mask, other)
    return build.broadcast(mask, shape)


def extract_tile(build: Builder, source: SSAValue, index: SSAValue, tile: Type) -> SSAValue:
    grid = tile_grid(type_of(source), tile)
    # As integers, an `or` with zeros keeps every bit: signed zeros and the payloads of NaNs too.
    bits = build.as_integer(source)
    if math.prod(grid) == 1:
        bits = build.select(build.compare("eq", index, 0), bits, build.full(0, type_of(bits)))
    for dim, at in _coordinates(build, index, grid):
        shape = type_of(bits).shape
        bits = build.select(
            _is_at(build, shape, dim, tile.shape[dim], at), bits, build.full(0, type_of(bits))
        )
        tiles = build.reshaped(
            tt.Reshape.name, bits, (*shape[:dim], grid[dim], tile.shape[dim], *shape[dim + 1 :])
        )
        bits = build.reduce(tiles, dim, "arith.ori")
    return build.convert(bits, tile.element)


def insert_tile(build: Builder, source: SSAValue, new: SSAValue, index: SSAValue) -> SSAValue:
    shape, tile = type_of(source).shape, type_of(new).shape
    grid = tile_grid(type_of(source), type_of(new))
    if math.prod(grid) == 1:
        return build.select(build.compare("eq", index, 0), new, source)
    pairs = [(count, size) if count > 1 else (size,) for count, size in zip(grid, tile, strict=True)]
    single = build.reshaped(
        tt.Reshape.name, new, [size for pair in pairs for size in (1, pair[-1])[-len(pair) :]]
    )
    repeated = build.broadcast(single, [size for pair in pairs for size in pair])
    chosen, *others = (
        _is_at(build, shape, dim, tile[dim], at) for dim, at in _coordinates(build, index, grid)
    )
    for other in others:
        chosen = build.arith("andi", chosen, other)
    return build.select(chosen, build.reshaped(tt.Reshape.name, repeated, shape), source)
