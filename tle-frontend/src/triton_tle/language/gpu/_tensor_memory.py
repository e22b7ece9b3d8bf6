"""A buffer in tensor memory, and its type."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from triton_tle._errors import check
from triton_tle._semantic import tensor_memory
from triton_tle._semantic.alloc import check_initial_dtype
from triton_tle._semantic.checks import describe
from triton_tle._semantic.views import View
from triton_tle._shapes import is_power_of_two
from triton_tle._triton.builtins import DType, Kernel, Tensor, builtin
from triton_tle._triton.pointers import TMEM_HANDLE
from triton_tle.language.gpu._buffer import buffered_tensor, buffered_tensor_type
from triton_tle.language.gpu._layouts import tensor_memory_layout, tmem


class _tensor_memory_type(buffered_tensor_type):
    storage = tmem

    @property
    def _pointer_type(self) -> DType:
        return TMEM_HANDLE

    def _at(self, pointer: Tensor) -> buffered_tensor:
        return _tensor_memory_buffer(pointer, self)

    def mangle(self) -> str:
        return f"T{super().mangle()}"

    def __repr__(self) -> str:
        return f"buffer<{list(self._geometry.shape)}, {self.element_ty}, tmem>"


class _tensor_memory_buffer(buffered_tensor):
    @builtin
    def slot(kernel: Kernel, self: buffered_tensor, i: Any = None, *, stage: Any = None) -> buffered_tensor:
        """The view at index `i`, an int32 scalar, of the first dimension."""
        return self._with(tensor_memory.slot(kernel, self._view, stage if i is None else i))

    @builtin
    def subslice(
        kernel: Kernel, self: buffered_tensor, start: Any, length: Any, dim: int = -1
    ) -> buffered_tensor:
        """Refused: the parts of a buffer in tensor memory are its slots."""
        return self._with(addressed(self, "subslice"))

    def _load(self, kernel: Kernel) -> Tensor:
        return tensor_memory.load(kernel, self._view)

    def _contents(self, kernel: Kernel) -> Iterator[tuple[str, Tensor]]:
        shape = self._view.geometry.shape
        if all(map(is_power_of_two, shape)):
            yield "", self._load(kernel)
            return
        for index in range(shape[0]):
            inner = self._with(tensor_memory.slot(kernel, self._view, index))
            yield from ((f"[{index}]{label}", part) for label, part in inner._contents(kernel))

    @builtin
    def store(kernel: Kernel, self: buffered_tensor, value: Tensor) -> None:
        """Write the whole buffer."""
        tensor_memory.store(kernel, self._view, value)


def allocate(kernel: Kernel, shape: Any, dtype: DType, layout: Any, init_value: Any) -> buffered_tensor:
    check(
        layout is None or isinstance(layout, tensor_memory_layout),
        f"layout must be None or a tensor_memory_layout for scope=tmem, got {describe(layout)}",
    )
    view = tensor_memory.allocate(kernel, shape, dtype)
    if init_value is not None:
        check_initial_dtype(init_value, view.geometry.dtype)
        tensor_memory.store(kernel, view, init_value, "init_value")
    return _tensor_memory_type(view.geometry, layout, view.geometry.shape)._at(view.base)


def addressed(buffer: buffered_tensor, user: str) -> View:
    """The view of a buffer in shared memory, for `user`, which needs its addresses."""
    check(
        buffer.type.storage != tmem,
        f"{user} cannot take {buffer!r}, because tensor memory has no pointers; "
        "use its .slot(), .load() and .store(), or allocate it with scope=tle.gpu.smem",
    )
    return buffer._view


@builtin
def dealloc(kernel: Kernel, buffer: buffered_tensor) -> None:
    """Free a buffer in tensor memory before the kernel ends, so that later buffers may take its columns."""
    check(
        isinstance(buffer, _tensor_memory_buffer),
        f"dealloc needs a buffer with scope=tle.gpu.tmem, got {describe(buffer)}; "
        "shared memory is reused without it",
    )
    whole = list(map(int, buffer.type.alloc_shape))
    check(
        math.prod(buffer._view.geometry.shape) == math.prod(whole),
        f"dealloc frees a whole allocation, but {buffer!r} is a slot of {whole}; pass what alloc returned",
    )
    tensor_memory.free(kernel, buffer._view)
