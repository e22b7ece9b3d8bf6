"""Buffers in tensor memory. The base of a view is an `int32` handle, which only these operations take."""

from __future__ import annotations

import math
from typing import Any, Protocol

import triton.language as tl

from triton_tle._host.builtins import DType, Kernel, Tensor
from triton_tle._semantic import views
from triton_tle._semantic.alloc import MAX_BYTES, shape_and_dtype
from triton_tle._semantic.checks import Shape, bytes_of, check, is_power_of_two, row_major, shape_of
from triton_tle._semantic.views import Geometry, View

HANDLE: DType = tl.int32


class _Primitives(Protocol):
    def alloc(self, dtype: DType, elements: int) -> Tensor: ...

    def slot(self, handle: Tensor, index: Tensor, elements: int) -> Tensor: ...

    def load(self, handle: Tensor, dtype: DType, shape: Shape) -> Tensor: ...

    def store(self, handle: Tensor, value: Tensor) -> None: ...

    def free(self, handle: Tensor) -> None: ...


class _Markers:
    def __init__(self, kernel: Kernel) -> None:
        self._emit, self._tl = kernel.marker, kernel.tl

    def alloc(self, dtype: DType, elements: int) -> Tensor:
        return self._emit("tle.tmem_alloc", [], [HANDLE], elements=elements, bytes=bytes_of(dtype))[0]

    def slot(self, handle: Tensor, index: Tensor, elements: int) -> Tensor:
        return self._emit("tle.tmem_slot", [handle, index], [HANDLE], elements=elements)[0]

    def load(self, handle: Tensor, dtype: DType, shape: Shape) -> Tensor:
        handles = self._tl.broadcast_to(handle, list(shape))
        return self._emit("tle.tmem_load", [handles], [tl.block_type(dtype, list(shape))])[0]

    def store(self, handle: Tensor, value: Tensor) -> None:
        self._emit("tle.tmem_store", [self._tl.broadcast_to(handle, list(shape_of(value))), value], [])

    def free(self, handle: Tensor) -> None:
        self._emit("tle.tmem_free", [handle], [])


def _primitives(kernel: Kernel) -> _Primitives:
    if kernel.interpreted:
        from triton_tle._reference_tensor_memory import REFERENCE

        return REFERENCE
    return _Markers(kernel)


def _view(handle: Tensor, dtype: DType, shape: Shape) -> View:
    return View(handle, Geometry(dtype, shape, row_major(shape), 1))


def allocate(kernel: Kernel, shape: Any, dtype: Any) -> View:
    shape, dtype = shape_and_dtype(shape, dtype)
    check(not dtype.is_ptr(), f"tensor memory holds numbers, not {dtype}; keep addresses as tl.int64")
    check(
        is_power_of_two(shape[-1]),
        f"tensor memory moves whole tensors, so its last size must be a power of two, got {list(shape)}",
        RuntimeError,
    )
    check(
        math.prod(shape) * bytes_of(dtype) <= MAX_BYTES,
        f"a buffer of shape {list(shape)} is more tensor memory than any GPU has; shrink it",
        RuntimeError,
    )
    return _view(_primitives(kernel).alloc(dtype, math.prod(shape)), dtype, shape)


def slot(kernel: Kernel, view: View, index: Any) -> View:
    shape, dtype = view.geometry.shape, view.geometry.dtype
    check(len(shape) > 1, f"slot needs a buffer of rank 2 or more, got shape {list(shape)}; load all of it")
    views.check_position("a slot's index", index, shape[0] - 1)
    index = kernel.tl.cast(kernel.tensor(index), tl.int32)
    return _view(_primitives(kernel).slot(view.base, index, math.prod(shape[1:])), dtype, shape[1:])


def _check_whole(shape: Shape) -> None:
    check(
        all(map(is_power_of_two, shape)),
        f"a tensor's sizes are powers of two, so none covers a buffer of shape {list(shape)}; take a slot",
    )


def load(kernel: Kernel, view: View) -> Tensor:
    _check_whole(view.geometry.shape)
    return _primitives(kernel).load(view.base, view.geometry.dtype, view.geometry.shape)


def store(kernel: Kernel, view: View, value: Any, what: str = "value") -> None:
    """Write the whole view. The value is broadcast and cast as by `tl.store`."""
    shape, dtype = view.geometry.shape, view.geometry.dtype
    views.check_value(view, value, what)
    if not all(map(is_power_of_two, shape)):
        if len(shape_of(value)) == len(shape):  # Its first size is 1, or that of a buffer with odd rows.
            check(
                shape_of(value)[0] == 1,
                f"{what} cannot fill a buffer of shape {list(shape)}; store each slot",
            )
            value = kernel.tl.reshape(value, list(shape_of(value)[1:]))
        for index in range(shape[0]):
            store(kernel, slot(kernel, view, index), value, what)
        return
    value = kernel.tl.cast(kernel.tensor(kernel.literal(value, dtype)), dtype)
    if missing := len(shape) - len(shape_of(value) or shape):
        value = kernel.tl.expand_dims(value, list(range(missing)))
    _primitives(kernel).store(view.base, kernel.tl.broadcast_to(value, list(shape)))


def free(kernel: Kernel, view: View) -> None:
    _primitives(kernel).free(view.base)
