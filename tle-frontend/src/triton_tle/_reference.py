"""TLE's primitives in NumPy, for `TRITON_INTERPRET=1`. This is the reference for their meaning."""

from __future__ import annotations

import numpy as np

from triton_tle._host import interpreter
from triton_tle._host.builtins import DType, Tensor
from triton_tle._host.interpreter import UNDEFINED, Array, array, tensor
from triton_tle._host.pointers import LocalPointer

# Unused bytes before each buffer, so that an overrun does not land in a neighbour and go unnoticed.
_GAP = 4096


class _Reference:
    def __init__(self) -> None:
        self._program: object = None
        self._buffers: list[Array] = []
        interpreter.watch_local_accesses(self._check)

    def alloc(self, dtype: DType, size: int, alignment: int, sync: str) -> Tensor:
        if self._program is not interpreter.program():
            self._program, self._buffers = interpreter.program(), []
        memory = np.full(_GAP + alignment + size, UNDEFINED, np.uint8)
        start = _GAP + -(memory.ctypes.data + _GAP) % alignment
        self._buffers.append(memory[start : start + size])
        return tensor(np.array(self._buffers[-1].ctypes.data, np.uint64), LocalPointer(dtype))

    def _check(self, addresses: Array, width: int) -> None:
        if (addresses % width).any():
            raise ValueError(
                f"misaligned access: a local pointer to {width}-byte elements is not a multiple of {width}"
            )
        for buffer in reversed(self._buffers):
            start = buffer.ctypes.data
            addresses = addresses[(addresses < start) | (addresses > start + buffer.size - width)]
            if not addresses.size:
                return
        if addresses.size:
            stray = int(addresses.flat[0])
            offsets = [(stray - buffer.ctypes.data, buffer.size) for buffer in self._buffers]
            offset, size = min(offsets, key=lambda pair: abs(pair[0]), default=(stray, 0))
            raise ValueError(
                f"out of bounds: a local pointer reaches byte {offset} of the nearest buffer, "
                f"which has {size} bytes; correct the index or mask the access"
            )

    def cumsum(self, input: Tensor, axis: int, reverse: bool) -> tuple[Tensor, Tensor]:
        data = array(input)
        values = np.flip(data, axis) if reverse else data
        # A GPU adds floats in a tree, so the closest reference is the exact sum, rounded once.
        wide = np.float64 if input.dtype.is_floating() else data.dtype
        with np.errstate(over="ignore", invalid="ignore"):
            sums = np.cumsum(np.insert(values, 0, 0, axis), axis, wide).astype(data.dtype)
        exclusive = np.delete(sums, -1, axis)
        total = np.asarray(np.take(sums, -1, axis))
        return tensor(np.flip(exclusive, axis) if reverse else exclusive, input.dtype), tensor(
            total, input.dtype
        )

    def extract_tile(self, source: Tensor, index: Tensor, shape: tuple[int, ...]) -> Tensor:
        data = array(source)
        window = _window(data.shape, shape, index)
        return tensor(data[window] if window else np.zeros(shape, data.dtype), source.dtype)

    def insert_tile(self, source: Tensor, tile: Tensor, index: Tensor) -> Tensor:
        data = array(source).copy()
        if window := _window(data.shape, array(tile).shape, index):
            data[window] = array(tile)
        return tensor(data, source.dtype)

    def stage(self, input: Tensor) -> Tensor:
        return input


def _window(shape: tuple[int, ...], tile: tuple[int, ...], index: Tensor) -> tuple[slice, ...] | None:
    number = int(array(index).item())
    if number < 0:
        return None
    corner = np.unravel_index(number, np.floor_divide(shape, tile))
    return tuple(slice(at * size, (at + 1) * size) for at, size in zip(corner, tile, strict=True))


REFERENCE = _Reference()
