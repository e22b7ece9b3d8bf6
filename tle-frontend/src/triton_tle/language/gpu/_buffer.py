"""A buffer, and its type."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import Any

from triton_tle._host.builtins import DType, Kernel, Tensor, builtin, shape_tuple, unwrap
from triton_tle._host.pointers import LocalPointer
from triton_tle._host.values import Reference, ReferenceType
from triton_tle._semantic import views
from triton_tle._semantic.views import Geometry, View
from triton_tle.language.gpu._layouts import layout, smem


class buffered_tensor_type(ReferenceType):
    """The type of a buffer. Read it from `buffer.type`."""

    storage = smem

    def __init__(self, geometry: Geometry, layout: layout | None, alloc_shape: Sequence[int]) -> None:
        self._geometry = geometry
        self.element_ty = geometry.dtype
        self.shape = shape_tuple(geometry.shape)
        self.alloc_shape = shape_tuple(alloc_shape)
        self.layout = layout

    @property
    def _pointer_type(self) -> DType:
        return LocalPointer(self.element_ty)

    def _at(self, pointer: Tensor) -> buffered_tensor:
        return buffered_tensor(pointer, self)

    def mangle(self) -> str:
        """A helper is compiled once for each name, so it covers all that the helper can read of the type."""
        sizes = "_".join(map(str, self._geometry.shape + self._geometry.strides))
        origin = hashlib.sha256(repr((unwrap(self.alloc_shape), self.layout)).encode()).hexdigest()[:8]
        return f"B{self.element_ty.mangle()}S{sizes}A{self._geometry.alignment}O{origin}B"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, buffered_tensor_type) and (self.storage, self._geometry) == (
            other.storage,
            other._geometry,
        )

    def __hash__(self) -> int:
        return hash(self._geometry.shape)

    def __repr__(self) -> str:
        strides = "" if self._geometry.contiguous else f", strides {list(self._geometry.strides)}"
        return f"buffer<{list(self._geometry.shape)}, {self.element_ty}{strides}>"


class buffered_tensor(Reference):
    """A reference to shared or tensor memory, made by `alloc`. Views share the storage of their buffer."""

    def __init__(self, base: Tensor, type: buffered_tensor_type) -> None:
        self._base = base
        self._view = View(base, type._geometry)
        self.type = type
        self.shape = type.shape
        self.dtype = type.element_ty

    def __repr__(self) -> str:
        return repr(self.type)

    def _with(self, view: View) -> buffered_tensor:
        return type(self.type)(view.geometry, self.type.layout, self.type.alloc_shape)._at(view.base)

    @builtin
    def slot(kernel: Kernel, self: buffered_tensor, i: Any) -> buffered_tensor:
        """The view at index `i`, an int32 scalar, of the first dimension."""
        return self._with(views.slot(kernel, self._view, i))

    @builtin
    def subslice(
        kernel: Kernel, self: buffered_tensor, start: Any, length: int, dim: int = -1
    ) -> buffered_tensor:
        """The view of `length` elements of dimension `dim`, from `start` on."""
        return self._with(views.subslice(kernel, self._view, start, length, dim))

    @builtin
    def reshape(kernel: Kernel, self: buffered_tensor, shape: Sequence[int]) -> buffered_tensor:
        """The same elements, in row-major order, under another shape."""
        return self._with(views.reshape(self._view, shape))

    @builtin
    def load(kernel: Kernel, self: buffered_tensor) -> Tensor:
        """Read the whole buffer."""
        return views.load(kernel, self._view)

    @builtin
    def store(kernel: Kernel, self: buffered_tensor, value: Tensor) -> None:
        """Write the whole buffer."""
        views.store(kernel, self._view, value)
