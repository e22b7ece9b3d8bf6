"""The operations that Triton cannot express: markers when compiling, NumPy when interpreting."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

import triton.language as tl

from triton_tle._host.builtins import DType, Kernel, Tensor
from triton_tle._host.pointers import LocalPointer
from triton_tle._semantic.checks import Shape, shape_of


class Primitives(Protocol):
    def alloc(self, dtype: DType, size: int, alignment: int, sync: str, rounding: str) -> Tensor: ...

    def indexed(self, pointers: Tensor, indices: Sequence[Tensor], shape: Shape) -> Tensor:
        """`pointers`, which were made from `indices` into a view of `shape`."""

    def viewed(self, pointer: Tensor, start: Tensor, last: int) -> Tensor:
        """`pointer`, which is the base of a view whose `start` must be from 0 to `last`."""

    def rounded(self, pointers: Tensor, rounding: str) -> Tensor:
        """`pointers`, on which arithmetic deserves a warning because of their buffer's `rounding`."""

    def cumsum(self, input: Tensor, axis: int, reverse: bool) -> tuple[Tensor, Tensor]: ...

    def extract_tile(self, source: Tensor, index: Tensor, shape: Shape) -> Tensor: ...

    def insert_tile(self, source: Tensor, tile: Tensor, index: Tensor) -> Tensor: ...

    def stage(self, input: Tensor) -> Tensor: ...


class _Markers:
    def __init__(self, kernel: Kernel) -> None:
        self._emit = kernel.marker

    def alloc(self, dtype: DType, size: int, alignment: int, sync: str, rounding: str) -> Tensor:
        values = {"size": size, "alignment": alignment, "sync": sync, "rounding": rounding or None}
        return self._emit("tle.alloc", [], [LocalPointer(dtype)], **values)[0]

    def indexed(self, pointers: Tensor, indices: Sequence[Tensor], shape: Shape) -> Tensor:
        return pointers

    def viewed(self, pointer: Tensor, start: Tensor, last: int) -> Tensor:
        return pointer

    def rounded(self, pointers: Tensor, rounding: str) -> Tensor:
        return self._emit("tle.rounded", [pointers], [pointers.type], rounding=rounding)[0]

    def cumsum(self, input: Tensor, axis: int, reverse: bool) -> tuple[Tensor, Tensor]:
        rest = [size for dim, size in enumerate(shape_of(input)) if dim != axis]
        types = [input.type, tl.block_type(input.dtype, rest) if rest else input.dtype]
        exclusive, total = self._emit("tle.cumsum", [input], types, axis=axis, reverse=int(reverse))
        return exclusive, total

    def extract_tile(self, source: Tensor, index: Tensor, shape: Shape) -> Tensor:
        return self._emit("tle.extract_tile", [source, index], [tl.block_type(source.dtype, list(shape))])[0]

    def insert_tile(self, source: Tensor, tile: Tensor, index: Tensor) -> Tensor:
        return self._emit("tle.insert_tile", [source, tile, index], [source.type])[0]

    def stage(self, input: Tensor) -> Tensor:
        return self._emit("tle.stage", [input], [input.type])[0]


def staged(kernel: Kernel, value: Tensor) -> Tensor:
    """`value`, with a request to keep it in shared memory if it is a tensor of numbers."""
    return primitives(kernel).stage(value) if shape_of(value) and not value.dtype.is_ptr() else value


def primitives(kernel: Kernel) -> Primitives:
    if kernel.interpreted:
        from triton_tle._reference import REFERENCE

        return REFERENCE
    return _Markers(kernel)
