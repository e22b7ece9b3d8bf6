"""Buffers as strided views of an allocation: pointers into them, and smaller views of them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import triton.language as tl

from triton_tle._errors import check
from triton_tle._semantic import shared_memory
from triton_tle._semantic.checks import (
    broadcasts,
    describe,
    dimension,
    is_index,
    is_int,
    shape_of,
    static_shape,
)
from triton_tle._shapes import Shape, is_power_of_two, row_major
from triton_tle._triton.builtins import DType, Kernel, Tensor, bytes_of
from triton_tle._triton.pointers import LocalPointer


@dataclass(frozen=True)
class Geometry:
    """What is known of a view at compile time."""

    dtype: DType
    shape: Shape
    strides: Shape
    #: Divides the address of the first element.
    alignment: int = field(compare=False)
    #: How `alloc` changed the shape that the kernel asked for, in words, if that moved the rows apart.
    rounding: str = field(default="", compare=False)
    #: Whether it came from `tle.remote`.
    remote: bool = False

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
        indices = all_indices(kernel, geometry.shape)
    check(
        isinstance(indices, tuple) and len(indices) == rank,
        f"indices must be a tuple with one index for each of the buffer's {rank} dimensions, "
        f"got {describe(indices)}",
    )
    check(all(map(is_index, indices)), f"indices must be integers, got {describe(indices)}")
    offset, narrowed = None, []
    for index, stride in zip(indices, geometry.strides, strict=True):
        narrowed.append(kernel.tl.cast(kernel.tensor(index), tl.int32))
        term = kernel.multiply(narrowed[-1], stride)
        offset = term if offset is None else kernel.add(offset, term)
    if shape is not None:
        offset = kernel.tl.broadcast_to(offset, list(static_shape("shape", shape)))
    return shared_memory.indexed(kernel, kernel.add(view.base, offset), narrowed, geometry.shape)


def user_pointers(kernel: Kernel, view: View, indices: object, shape: object) -> Tensor:
    """`pointers` that the kernel gets to keep, and may do arithmetic on."""
    found, rounding = pointers(kernel, view, indices, shape), view.geometry.rounding
    return shared_memory.rounded(kernel, found, rounding) if rounding else found


def all_indices(kernel: Kernel, shape: Shape) -> tuple[Tensor, ...]:
    """A range along each dimension. Together they broadcast to `shape`."""
    dims = range(len(shape))
    return tuple(
        kernel.tl.expand_dims(kernel.tl.arange(0, shape[dim]), [other for other in dims if other != dim])
        for dim in dims
    )


def _moved(
    kernel: Kernel, view: View, index: object, last: int, stride: int, shape: Shape, strides: Shape
) -> View:
    step = stride * bytes_of(view.geometry.dtype) * (index if is_int(index) else 1)
    alignment = math.gcd(view.geometry.alignment, step)
    if stride == 1 and not is_int(index):  # Triton would fold away a product by one, and its note with it.
        start = kernel.tl.cast(view.base, LocalPointer(tl.int8))
        start = kernel.add(start, kernel.scaled_index(index, last, bytes_of(view.geometry.dtype)))
        base = kernel.tl.cast(start, LocalPointer(view.geometry.dtype))
    else:
        base = kernel.add(view.base, kernel.scaled_index(index, last, stride))
    base = shared_memory.viewed(kernel, base, kernel.tensor(index), last)
    return View(base, replace(view.geometry, shape=shape, strides=strides, alignment=alignment))


def check_position(what: str, index: Any, last: int) -> None:
    if is_int(index):
        check(0 <= index <= last, f"{what} must be from 0 to {last}, got {index}")
    else:
        check(
            is_index(index) and not shape_of(index) and index.dtype.int_bitwidth == 32,
            f"{what} must be an int32 scalar, got {describe(index)}; narrow it with .to(tl.int32)",
        )


def slot(kernel: Kernel, view: View, index: object) -> View:
    shape, strides = view.geometry.shape, view.geometry.strides
    check(len(shape) > 1, f"slot needs a buffer of rank 2 or more, got shape {list(shape)}; use local_ptr")
    check_position("a slot's index", index, shape[0] - 1)
    return _moved(kernel, view, index, shape[0] - 1, strides[0], shape[1:], strides[1:])


def subslice(kernel: Kernel, view: View, start: Any, length: Any, dim: Any) -> View:
    shape, strides = view.geometry.shape, view.geometry.strides
    if isinstance(start, tuple) and isinstance(length, tuple):
        check(
            len(start) == len(length) == len(shape),
            f"the offsets and the shape must match the buffer's rank, {len(shape)}, "
            f"got {describe(start)} and {describe(length)}",
        )
        return block(kernel, view, start, length)
    dim = dimension("dim", dim, len(shape))
    check(
        is_int(length) and 0 < length <= shape[dim],
        f"length must be a compile-time integer from 1 to {shape[dim]}, got {describe(length)}",
    )
    last = shape[dim] - length
    check_position(f"the start of {length} elements out of {shape[dim]}", start, last)
    return _moved(kernel, view, start, last, strides[dim], (*shape[:dim], length, *shape[dim + 1 :]), strides)


def block(kernel: Kernel, view: View, starts: Sequence[object], lengths: Sequence[object]) -> View:
    for dim, (start, length) in enumerate(zip(starts, lengths, strict=True)):
        if not (is_int(start) and is_int(length) and (start, length) == (0, view.geometry.shape[dim])):
            view = subslice(kernel, view, start, length, dim)
    return view


def reshape(view: View, shape: object) -> View:
    old, shape = view.geometry, static_shape("shape", shape)
    check(
        math.prod(shape) == math.prod(old.shape),
        f"cannot reshape {list(old.shape)} to {list(shape)}: the number of elements must stay the same",
    )
    check(old.contiguous, "cannot reshape a subslice with gaps between its rows; reshape first, then slice")
    return View(view.base, replace(old, shape=shape, strides=row_major(shape)))


def load(kernel: Kernel, view: View) -> Tensor:
    return kernel.tl.load(pointers(kernel, view))


def pieces(shape: Shape) -> Iterator[tuple[range, ...]]:
    """Cuts a shape into blocks whose sizes are powers of two, as those of a tensor must be."""

    def cuts(size: int) -> Iterator[range]:
        for bit in reversed(range(size.bit_length())):
            if size >> bit & 1:
                yield range(size >> bit + 1 << bit + 1, size >> bit << bit)

    return itertools.product(*map(cuts, shape))


def parts(kernel: Kernel, view: View) -> Iterator[View]:
    """The view of each of the `pieces`."""
    for piece in pieces(view.geometry.shape):
        yield block(kernel, view, [span.start for span in piece], list(map(len, piece)))


def check_value(view: View, value: object, what: str) -> None:
    shape = view.geometry.shape
    check(
        isinstance(value, (tl.tensor, int, float)) and broadcasts(shape_of(value), shape),
        f"{what} must have the buffer's shape {list(shape)}, got {describe(value)}",
    )


def store(kernel: Kernel, view: View, value: object, what: str = "value") -> None:
    """Write the whole view. The value is broadcast and cast as by `tl.store`."""
    check_value(view, value, what)
    value = kernel.literal(value, view.geometry.dtype)
    shape, given = view.geometry.shape, shape_of(value)
    if not given and view.geometry.contiguous:
        count = math.prod(shape)
        index = kernel.tl.arange(0, 1 << (count - 1).bit_length())
        mask = None if is_power_of_two(count) else kernel.below(index, count)
        kernel.tl.store(kernel.add(view.base, index), value, mask)
    elif len(given) < len(shape) > 1:
        for index in range(shape[0]):
            store(kernel, slot(kernel, view, index), value, what)
    else:
        for part in parts(kernel, view):
            kernel.tl.store(pointers(kernel, part), value)
