"""`alloc`: new storage, or another view of storage that exists."""

from __future__ import annotations

import math
from typing import Any

import triton.language as tl

from triton_tle._host.builtins import DType, Kernel
from triton_tle._host.pointers import LocalPointer
from triton_tle._semantic.checks import (
    BUFFER_ALIGNMENT,
    Shape,
    bytes_of,
    check,
    describe,
    is_int,
    is_power_of_two,
    row_major,
    static_shape,
)
from triton_tle._semantic.primitives import primitives
from triton_tle._semantic.views import Geometry, View

#: What Triton itself relies on at the start of shared memory.
_MAX_ALIGNMENT = 1024
#: Far above any GPU. The target's own limit is checked by the compiler; this one also binds the interpreter.
MAX_BYTES = 1 << 24


def shape_and_dtype(shape: Any, dtype: Any, for_tensor_cores: bool) -> tuple[Shape, DType]:
    sizes = list(static_shape("a buffer's shape", shape, RuntimeError))
    check(
        isinstance(dtype, tl.dtype) and not dtype.is_block() and dtype != tl.void,
        f"dtype must be a scalar type such as tl.float32, got {describe(dtype)}",
    )
    if for_tensor_cores and len(sizes) > 1:
        sizes[-2:] = [1 << (size - 1).bit_length() if size % 16 == 0 else size for size in sizes[-2:]]
    return tuple(sizes), dtype


def allocate(kernel: Kernel, shape: Shape, dtype: DType, alignment: Any, sync: Any) -> View:
    check(sync in ("auto", "manual"), f'sync must be "auto" or "manual", got {describe(sync)}')
    check(
        alignment is None
        or (is_int(alignment) and is_power_of_two(alignment) and alignment <= _MAX_ALIGNMENT),
        f"alignment_bytes must be a power of two up to {_MAX_ALIGNMENT}, got {describe(alignment)}",
    )
    geometry = Geometry(dtype, shape, row_major(shape), max(alignment or 1, BUFFER_ALIGNMENT))
    check(
        geometry.size <= MAX_BYTES,
        f"a buffer of {geometry.size} bytes is more shared memory than any GPU has; shrink {list(shape)}",
        RuntimeError,
    )
    return View(primitives(kernel).alloc(dtype, geometry.size, geometry.alignment, sync), geometry)


def alias(kernel: Kernel, shape: Shape, dtype: DType, of: View, offset: Any) -> View:
    check(
        is_int(offset) and offset >= 0,
        f"alias_offset_bytes must be a compile-time integer, 0 or more, got {describe(offset)}",
    )
    geometry = Geometry(dtype, shape, row_major(shape), math.gcd(of.geometry.alignment, offset))
    check(
        of.geometry.contiguous, "cannot alias a subslice with gaps between its rows; alias the whole buffer"
    )
    check(
        offset + geometry.size <= of.geometry.size,
        f"an alias of {geometry.size} bytes at offset {offset} "
        f"overruns its buffer of {of.geometry.size} bytes; shrink the alias or its offset",
    )
    check(
        geometry.alignment % bytes_of(dtype) == 0,
        f"an alias of {dtype} must start at a multiple of {bytes_of(dtype)} bytes, "
        f"but offset {offset} of this buffer is only aligned to {geometry.alignment}",
    )
    start = kernel.add(kernel.tl.cast(of.base, LocalPointer(tl.int8)), offset)
    return View(kernel.tl.cast(start, LocalPointer(dtype)), geometry)
