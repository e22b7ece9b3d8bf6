"""Buffers as strided views of an allocation: pointers into them, and smaller views of them."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any

import triton.language as tl

from triton_tle._host.builtins import DType, Kernel, Tensor
from triton_tle._host.pointers import LocalPointer
from triton_tle._semantic.checks import (
    Shape,
    bytes_of,
    check,
    describe,
    dimension,
    is_index,
    is_int,
    is_power_of_two,
    row_major,
    shape_of,
    static_shape,
)


@dataclass(frozen=True)
class Geometry:
    """What is known of a view at compile time."""

    dtype: DType
    shape: Shape
    strides: Shape
    #: Divides the address of the first element.
    alignment: int = field(compare=False)

    @property
    def size(self) -> int:
        return math.prod(self.shape) * bytes_of(self.dtype)

    @property
    def contiguous(self) -> bool:
        dense = zip(self.shape, self.strides, row_major(self.shape), strict=True)
        return all(size == 1 or stride == expected for size, stride, expected in dense)


@dataclass(frozen=True)
class View:
    base: Tensor
    geometry: Geometry


def pointers(kernel: Kernel, view: View, indices: Any = None, shape: Any = None) -> Tensor:
    geometry = view.geometry
    rank = len(geometry.shape)
    if indices is None:
        check(
            all(map(is_power_of_two, geometry.shape)),
            f"a tensor's sizes are powers of two, so none covers a buffer of shape {list(geometry.shape)}; "
            "take a slot or a subslice, or pass indices to local_ptr and mask the access",
        )
        indices = tuple(
            _along(kernel, kernel.tl.arange(0, size), dim, rank) for dim, size in enumerate(geometry.shape)
        )
    check(
        isinstance(indices, tuple) and len(indices) == rank,
        f"indices must be a tuple with one index for each of the buffer's {rank} dimensions, "
        f"got {describe(indices)}",
    )
    check(all(map(is_index, indices)), f"indices must be integers, got {describe(indices)}")
    offset = None
    for index, stride in zip(indices, geometry.strides, strict=True):
        term = kernel.multiply(kernel.tl.cast(kernel.tensor(index), tl.int32), stride)
        offset = term if offset is None else kernel.add(offset, term)
    if shape is not None:
        offset = kernel.tl.broadcast_to(offset, list(static_shape("shape", shape)))
    return kernel.add(view.base, offset)


def _along(kernel: Kernel, index: Tensor, dim: int, rank: int) -> Tensor:
    return kernel.tl.expand_dims(index, [other for other in range(rank) if other != dim])


def _moved(
    kernel: Kernel, view: View, index: Any, last: int, stride: int, shape: Shape, strides: Shape
) -> View:
    step = stride * bytes_of(view.geometry.dtype) * (index if is_int(index) else 1)
    alignment = math.gcd(view.geometry.alignment, step)
    if stride == 1 and not is_int(index):  # Triton would fold away a product by one, and its note with it.
        start = kernel.tl.cast(view.base, LocalPointer(tl.int8))
        start = kernel.add(start, kernel.scaled_index(index, last, bytes_of(view.geometry.dtype)))
        base = kernel.tl.cast(start, LocalPointer(view.geometry.dtype))
    else:
        base = kernel.add(view.base, kernel.scaled_index(index, last, stride))
    return View(base, Geometry(view.geometry.dtype, shape, strides, alignment))


def check_position(what: str, index: Any, last: int) -> None:
    if is_int(index):
        check(0 <= index <= last, f"{what} must be from 0 to {last}, got {index}")
    else:
        check(
            is_index(index) and not shape_of(index) and index.dtype.int_bitwidth == 32,
            f"{what} must be an int32 scalar, got {describe(index)}; narrow it with .to(tl.int32)",
        )


def slot(kernel: Kernel, view: View, index: Any) -> View:
    shape, strides = view.geometry.shape, view.geometry.strides
    check(len(shape) > 1, f"slot needs a buffer of rank 2 or more, got shape {list(shape)}; use local_ptr")
    check_position("a slot's index", index, shape[0] - 1)
    return _moved(kernel, view, index, shape[0] - 1, strides[0], shape[1:], strides[1:])


def subslice(kernel: Kernel, view: View, start: Any, length: Any, dim: Any) -> View:
    shape, strides = view.geometry.shape, view.geometry.strides
    dim = dimension("dim", dim, len(shape))
    check(
        is_int(length) and 0 < length <= shape[dim],
        f"length must be a compile-time integer from 1 to {shape[dim]}, got {describe(length)}",
    )
    last = shape[dim] - length
    check_position(f"the start of {length} elements out of {shape[dim]}", start, last)
    return _moved(kernel, view, start, last, strides[dim], (*shape[:dim], length, *shape[dim + 1 :]), strides)


def reshape(view: View, shape: Any) -> View:
    old, shape = view.geometry, static_shape("shape", shape)
    check(
        math.prod(shape) == math.prod(old.shape),
        f"cannot reshape {list(old.shape)} to {list(shape)}: the number of elements must stay the same",
    )
    check(old.contiguous, "cannot reshape a subslice with gaps between its rows; reshape first, then slice")
    return View(view.base, replace(old, shape=shape, strides=row_major(shape)))


def load(kernel: Kernel, view: View) -> Tensor:
    return kernel.tl.load(pointers(kernel, view))


def check_value(view: View, value: Any, what: str) -> None:
    shape, dtype = view.geometry.shape, view.geometry.dtype
    given = shape_of(value)
    check(
        isinstance(value, (tl.tensor, int, float)) and given == shape[len(shape) - len(given) :],
        f"{what} must have the buffer's shape {list(shape)}, got {describe(value)}",
    )
    if given:
        check(value.dtype == dtype, f"{what} is {value.dtype} but the buffer is {dtype}; cast it with .to()")


def literal(kernel: Kernel, value: Any, dtype: DType) -> Any:
    """Triton would round a Python float to float32 on its way to `dtype`, and mishandle an int for some."""
    if isinstance(value, (int, float)) and dtype.is_fp64():
        return kernel.tl.full([], value, dtype)
    return float(value) if isinstance(value, int) and dtype.is_floating() else value


def store(kernel: Kernel, view: View, value: Any, what: str = "value") -> None:
    """Write the whole view. A scalar, or a tensor of its last dimensions, is repeated to fill it."""
    check_value(view, value, what)
    value = literal(kernel, value, view.geometry.dtype)
    shape, given = view.geometry.shape, shape_of(value)
    if not given and view.geometry.contiguous:
        count = math.prod(shape)
        index = kernel.tl.arange(0, 1 << (count - 1).bit_length())
        mask = None if is_power_of_two(count) else kernel.below(index, count)
        kernel.tl.store(kernel.add(view.base, index), value, mask)
    elif given != shape and len(shape) > 1:
        for index in range(shape[0]):
            store(kernel, slot(kernel, view, index), value, what)
    else:
        kernel.tl.store(pointers(kernel, view), value)
