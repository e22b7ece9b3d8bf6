"""Tensor memory: host memory, with a check for buffers that were freed."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from triton_tle._errors import check
from triton_tle._interpreter import programs
from triton_tle._shapes import Shape
from triton_tle._triton import interpreter
from triton_tle._triton.builtins import DType, Tensor, bytes_of
from triton_tle._triton.interpreter import Array, array, tensor, undefined
from triton_tle._triton.pointers import TMEM_HANDLE


@dataclass
class _Allocation:
    freed: bool = False


class _Views(list[tuple[Array, _Allocation]]):
    """Those of one cluster."""


class TensorMemory:
    """A handle is the number of a view: a row of bytes for each element, and its allocation."""

    @property
    def _views(self) -> _Views:
        return programs.state(_Views)

    def _handle(self, data: Array, allocation: _Allocation) -> Tensor:
        self._views.append((data, allocation))
        return tensor(np.array(len(self._views) - 1, np.int32), TMEM_HANDLE)

    def _open(self, handle: Tensor, fault: str = "use after free") -> tuple[Array, _Allocation]:
        data, allocation = self._views[array(handle).item()]
        check(not allocation.freed, f"{fault}: this buffer was freed; move or remove that tle.gpu.dealloc")
        return data, allocation

    def alloc(self, dtype: DType, elements: int) -> Tensor:
        width = bytes_of(dtype)
        return self._handle(undefined(elements * width, width).reshape(elements, width), _Allocation())

    def slot(self, handle: Tensor, index: Tensor, elements: int) -> Tensor:
        data, allocation = self._open(handle)
        number, count = array(index).item(), len(data) // elements
        check(0 <= number < count, f"out of bounds: slot {number} of a buffer of {count}; correct the index")
        return self._handle(data[number * elements :][:elements], allocation)

    def load(self, handle: Tensor, dtype: DType, shape: Shape) -> Tensor:
        return tensor(self._open(handle)[0].view(interpreter.numpy_type(dtype)).reshape(shape).copy(), dtype)

    def store(self, handle: Tensor, value: Tensor) -> None:
        data = self._open(handle)[0]
        data.view(interpreter.numpy_type(value.dtype))[:] = array(value).reshape(-1, 1)

    def free(self, handle: Tensor) -> None:
        self._open(handle, "double free")[1].freed = True


REFERENCE = TensorMemory()
