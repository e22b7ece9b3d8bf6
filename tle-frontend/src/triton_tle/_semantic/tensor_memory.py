"""Buffers in tensor memory. The base of a view is an `int32` handle, which only these operations take."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import triton.language as tl

from triton_tle._errors import check
from triton_tle._semantic import views
from triton_tle._semantic.alloc import MAX_BYTES, shape_and_dtype
from triton_tle._semantic.checks import shape_of
from triton_tle._semantic.views import Geometry, View
from triton_tle._shapes import Shape, is_power_of_two, row_major
from triton_tle._triton.builtins import DType, Kernel, Tensor, bytes_of
from triton_tle._triton.pointers import TMEM_HANDLE

if TYPE_CHECKING:
    from triton_tle._interpreter.tensor_memory import TensorMemory


def _reference() -> TensorMemory:
    """Imported late, because that loads Triton's interpreter."""
    from triton_tle._interpreter.tensor_memory import REFERENCE

    return REFERENCE


def _view(handle: Tensor, dtype: DType, shape: Shape) -> View:
    return View(handle, Geometry(dtype, shape, row_major(shape), 1))


def allocate(kernel: Kernel, shape: object, dtype: object) -> View:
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
    if kernel.interpreted:
        return _view(_reference().alloc(dtype, math.prod(shape)), dtype, shape)
    values = {"elements": math.prod(shape), "bytes": bytes_of(dtype), "label": "a buffer"}
    return _view(kernel.marker("tle.tmem_alloc", [], [TMEM_HANDLE], **values)[0], dtype, shape)


def slot(kernel: Kernel, view: View, index: object) -> View:
    shape, dtype = view.geometry.shape, view.geometry.dtype
    check(len(shape) > 1, f"slot needs a buffer of rank 2 or more, got shape {list(shape)}; load all of it")
    views.check_position("a slot's index", index, shape[0] - 1)
    index, elements = kernel.tl.cast(kernel.tensor(index), tl.int32), math.prod(shape[1:])
    if kernel.interpreted:
        handle = _reference().slot(view.base, index, elements)
    else:
        (handle,) = kernel.marker("tle.tmem_slot", [view.base, index], [TMEM_HANDLE], elements=elements)
    return _view(handle, dtype, shape[1:])


def _check_whole(shape: Shape) -> None:
    check(
        all(map(is_power_of_two, shape)),
        f"a tensor's sizes are powers of two, so none covers a buffer of shape {list(shape)}; take a slot",
    )


def load(kernel: Kernel, view: View) -> Tensor:
    shape, dtype = view.geometry.shape, view.geometry.dtype
    _check_whole(shape)
    if kernel.interpreted:
        return _reference().load(view.base, dtype, shape)
    handles = kernel.tl.broadcast_to(view.base, list(shape))
    return kernel.marker("tle.tmem_load", [handles], [tl.block_type(dtype, list(shape))])[0]


def store(kernel: Kernel, view: View, value: object, what: str = "value") -> None:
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
    value = kernel.tl.broadcast_to(value, list(shape))
    if kernel.interpreted:
        _reference().store(view.base, value)
    else:
        kernel.marker("tle.tmem_store", [kernel.tl.broadcast_to(view.base, list(shape)), value], [])


def free(kernel: Kernel, view: View) -> None:
    if kernel.interpreted:
        _reference().free(view.base)
    else:
        kernel.marker("tle.tmem_free", [view.base], [])
