"""`alloc`: new storage, or another view of storage that exists."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import triton.language as tl

from triton_tle._errors import check, rounding_advice
from triton_tle._semantic import shared_memory, tiles, views
from triton_tle._semantic.checks import describe, is_int, shape_of, static_shape
from triton_tle._semantic.views import Geometry, View
from triton_tle._shapes import BUFFER_ALIGNMENT, Shape, is_power_of_two, row_major
from triton_tle._triton.builtins import DType, Kernel, bytes_of
from triton_tle._triton.pointers import LocalPointer

_MAX_ALIGNMENT = 1 << 16
#: Far above any GPU. The target's own limit is checked by the compiler; this one also binds the interpreter.
MAX_BYTES = 1 << 24


def shape_and_dtype(shape: object, dtype: object) -> tuple[Shape, DType]:
    sizes = static_shape("a buffer's shape", shape, RuntimeError)
    check(
        isinstance(dtype, tl.dtype) and not dtype.is_block() and dtype != tl.void,
        f"dtype must be a scalar type such as tl.float32, got {describe(dtype)}",
    )
    return sizes, dtype


def rounded_up(shape: Shape) -> Shape:
    """As FlagTree pads a matrix for tensor cores."""
    if len(shape) == 1:
        return shape
    return (*shape[:-2], *(1 << (size - 1).bit_length() if size % 16 == 0 else size for size in shape[-2:]))


def _rounding(asked: Shape, shape: Shape) -> str:
    return "" if asked == shape else f"{list(asked)} was rounded up to {list(shape)}"


def _geometry(asked: Shape, shape: Shape, dtype: DType, alignment: int, inherited: str = "") -> Geometry:
    """More rows at the end move no element, so pointer arithmetic cannot notice those."""
    moved = row_major(asked) != row_major(shape)
    return Geometry(
        dtype, shape, row_major(shape), alignment, _rounding(asked, shape) if moved else inherited
    )


def allocate(kernel: Kernel, asked: Shape, shape: Shape, dtype: DType, alignment: Any, sync: Any) -> View:
    check(sync in ("auto", "manual"), f'sync must be "auto" or "manual", got {describe(sync)}')
    check(
        alignment is None
        or (is_int(alignment) and is_power_of_two(alignment) and alignment <= _MAX_ALIGNMENT),
        f"alignment_bytes must be a power of two up to {_MAX_ALIGNMENT}, got {describe(alignment)}",
    )
    geometry = _geometry(asked, shape, dtype, max(alignment or 1, BUFFER_ALIGNMENT))
    check(
        geometry.size <= MAX_BYTES,
        f"a buffer of {geometry.size} bytes is more shared memory than any GPU has; shrink {list(shape)}."
        + rounding_advice([("Its shape", _rounding(asked, shape))]),
        RuntimeError,
    )
    base = shared_memory.alloc(
        kernel, dtype, geometry.size, geometry.alignment, sync, _rounding(asked, shape)
    )
    return View(base, geometry)


def check_initial_dtype(value: Any, dtype: DType) -> None:
    if shape_of(value):
        check(
            value.dtype == dtype, f"init_value is {value.dtype} but the buffer is {dtype}; cast it with .to()"
        )


def initialise(kernel: Kernel, view: View, value: object) -> None:
    shape, given = view.geometry.shape, shape_of(value)
    check_initial_dtype(value, view.geometry.dtype)
    # No tensor has three slots, so a ring of three takes the first three of four.
    if len(shape) == 3 and given[1:] == shape[1:] and given[0] > shape[0]:
        for index in range(shape[0]):
            part = tiles.extract_tile(kernel, value, index, (1, *shape[1:]), None)
            views.store(kernel, views.slot(kernel, view, index), kernel.tl.reshape(part, list(shape[1:])))
        return
    views.store(kernel, view, value, "init_value")


def alias(kernel: Kernel, asked: Shape, shape: Shape, dtype: DType, of: View, offset: Any) -> View:
    check(
        is_int(offset) and offset >= 0,
        f"alias_offset_bytes must be a compile-time integer, 0 or more, got {describe(offset)}",
    )
    geometry = _geometry(asked, shape, dtype, math.gcd(of.geometry.alignment, offset), of.geometry.rounding)
    check(
        of.geometry.contiguous, "cannot alias a subslice with gaps between its rows; alias the whole buffer"
    )
    check(
        offset + geometry.size <= of.geometry.size,
        f"an alias of {geometry.size} bytes at offset {offset} "
        f"overruns its buffer of {of.geometry.size} bytes; shrink the alias or its offset."
        + rounding_advice([("Its shape", _rounding(asked, shape))]),
    )
    check(
        geometry.alignment % bytes_of(dtype) == 0,
        f"an alias of {dtype} must start at a multiple of {bytes_of(dtype)} bytes, "
        f"but offset {offset} of this buffer is only aligned to {geometry.alignment}",
    )
    start = kernel.add(kernel.tl.cast(of.base, LocalPointer(tl.int8)), offset)
    return View(kernel.tl.cast(start, LocalPointer(dtype)), replace(geometry, remote=of.geometry.remote))
