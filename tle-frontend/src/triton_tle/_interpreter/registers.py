"""The ops on register tensors."""

from __future__ import annotations

import numpy as np

from triton_tle._triton.builtins import Tensor
from triton_tle._triton.interpreter import array, tensor


def cumsum(input: Tensor, axis: int, reverse: bool) -> tuple[Tensor, Tensor]:
    data = array(input)
    values = np.flip(data, axis) if reverse else data
    # A GPU adds floats in a tree, so the closest reference is the exact sum, rounded once.
    wide = np.float64 if input.dtype.is_floating() else data.dtype
    with np.errstate(over="ignore", invalid="ignore"):
        sums = np.cumsum(np.insert(values, 0, 0, axis), axis, wide).astype(data.dtype)
    exclusive = np.delete(sums, -1, axis)
    total = np.asarray(np.take(sums, -1, axis))
    return tensor(np.flip(exclusive, axis) if reverse else exclusive, input.dtype), tensor(total, input.dtype)


def extract_tile(source: Tensor, index: Tensor, shape: tuple[int, ...]) -> Tensor:
    data = array(source)
    window = _window(data.shape, shape, index)
    return tensor(data[window] if window else np.zeros(shape, data.dtype), source.dtype)


def insert_tile(source: Tensor, tile: Tensor, index: Tensor) -> Tensor:
    data = array(source).copy()
    if window := _window(data.shape, array(tile).shape, index):
        data[window] = array(tile)
    return tensor(data, source.dtype)


def _window(shape: tuple[int, ...], tile: tuple[int, ...], index: Tensor) -> tuple[slice, ...] | None:
    number = int(array(index).item())
    if number < 0:
        return None
    corner = np.unravel_index(number, np.floor_divide(shape, tile))
    return tuple(slice(at * size, (at + 1) * size) for at, size in zip(corner, tile, strict=True))
