"""A buffer, and its type."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import triton.language as tl

from triton_tle._errors import check
from triton_tle._semantic import views
from triton_tle._semantic.checks import describe
from triton_tle._semantic.views import Geometry, View
from triton_tle._shapes import row_major
from triton_tle._triton.builtins import (
    DType,
    Kernel,
    Tensor,
    builtin,
    bytes_of,
    interpreted_kernel,
    shape_tuple,
    unwrap,
)
from triton_tle._triton.callers import caller
from triton_tle._triton.handles import Handle
from triton_tle._triton.pointers import LocalPointer, RemotePointer
from triton_tle._triton.values import Reference, ReferenceType
from triton_tle.language.gpu._layouts import layout, scope, smem
from triton_tle.language.gpu._misuse import NoTensor, refuse_operators


class buffered_tensor_type(ReferenceType, NoTensor):
    """The type of a buffer. Read it from `buffer.type`."""

    storage = smem

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """Takes the arguments of `_define`, or FlagTree's."""
        own = isinstance(args[0], Geometry) if args else "geometry" in kwargs
        define: Callable[..., None] = self._define if own else self._define_as_flagtree
        define(*args, **kwargs)

    def _define_as_flagtree(
        self,
        element_ty: DType,
        shape: Sequence[int],
        storage: scope,
        layout: layout | None = None,
        semantic: object = None,
        alloc_shape: Sequence[int] | None = None,
    ) -> None:
        check(unwrap(storage) == smem, f"storage must be tle.gpu.smem, got {describe(storage)}")
        dtype, sizes = unwrap(element_ty), unwrap(shape)
        geometry = Geometry(dtype, sizes, row_major(sizes), bytes_of(dtype))
        self._define(geometry, unwrap(layout), sizes if alloc_shape is None else alloc_shape)

    def _define(self, geometry: Geometry, layout: layout | None, alloc_shape: Sequence[int]) -> None:
        self._geometry = geometry
        self.element_ty = geometry.dtype
        self.shape = shape_tuple(geometry.shape)
        self.alloc_shape = shape_tuple(alloc_shape)
        self.layout = layout
        self.numel, self.nbytes = math.prod(geometry.shape), geometry.size

    @property
    def _pointer_type(self) -> DType:
        return (RemotePointer if self._geometry.remote else LocalPointer)(self.element_ty)

    def _at(self, pointer: Tensor) -> buffered_tensor:
        return buffered_tensor(pointer, self)

    def to_ir(self, builder: object) -> buffered_tensor_type:
        """What `builder.create_memdesc_subslice` takes as its type."""
        return self

    def mangle(self) -> str:
        """A helper is compiled once for each name, so it covers all that the helper can read of the type."""
        sizes = "_".join(map(str, self._geometry.shape + self._geometry.strides))
        known = unwrap(self.alloc_shape), self.layout, self._geometry.rounding
        origin = hashlib.sha256(repr(known).encode()).hexdigest()[:8]
        kind = "RB" if self._geometry.remote else "B"
        return f"{kind}{self.element_ty.mangle()}S{sizes}A{self._geometry.alignment}O{origin}B"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, buffered_tensor_type) and (self.storage, self._geometry) == (
            other.storage,
            other._geometry,
        )

    def __hash__(self) -> int:
        return hash(self._geometry.shape)

    def __repr__(self) -> str:
        strides = "" if self._geometry.contiguous else f", strides {list(self._geometry.strides)}"
        remote = ", remote" * self._geometry.remote
        return f"buffer<{list(self._geometry.shape)}, {self.element_ty}{strides}{remote}>"


@dataclass(frozen=True)
class _Handle(Handle):
    view: View

    def subslice(self, kernel: Kernel, offsets: Sequence[int], shape: Sequence[int]) -> Handle:
        return _Handle(views.subslice(kernel, self.view, offsets, shape, -1))


class buffered_tensor(Reference, NoTensor):
    """A reference to shared or tensor memory, made by `alloc`. Views share the storage of their buffer."""

    def __init__(self, base: Tensor | Handle, *args: Any, **kwargs: Any) -> None:
        """Takes a pointer and a type, or as in FlagTree a handle and the arguments of a type."""
        if not isinstance(base, _Handle):
            self._define(base, *args, **kwargs)
            return
        asked, found = buffered_tensor_type(*args, **kwargs), base.view.geometry
        check(
            (asked.element_ty, unwrap(asked.shape)) == (found.dtype, found.shape),
            f"the handle is of shape {list(found.shape)} and dtype {found.dtype}, so it cannot be a {asked}",
        )
        self._define(base.view.base, buffered_tensor_type(found, asked.layout, asked.alloc_shape))

    def _define(self, base: Tensor, type: buffered_tensor_type) -> None:
        self._base = base
        self._view = View(base, type._geometry)
        self.type = type
        self.shape = type.shape
        self.dtype = type.element_ty

    @property
    def handle(self) -> Handle:
        """For builtins that were written for FlagTree. When Triton asks, it has taken this for a tensor."""
        if caller().is_triton or self.type.storage != smem:
            raise AttributeError("handle")  # `NoTensor` then explains.
        return _Handle(self._view)

    def __repr__(self) -> str:
        return repr(self.type)

    def __str__(self) -> str:
        """The interpreter's `print` is Python's, and shows a tensor's values. So it does a buffer's."""
        kernel = interpreted_kernel()
        parts = self._contents(kernel) if kernel else ()
        return "\n".join([repr(self), *(f"{label} {part}".strip() for label, part in parts)])

    def _contents(self, kernel: Kernel) -> Iterator[tuple[str, Tensor]]:
        pieces = list(views.pieces(self._view.geometry.shape))
        for piece, part in zip(pieces, views.parts(kernel, self._view), strict=True):
            label = ", ".join(f"{span.start}:{span.stop}" for span in piece)
            yield f"[{label}]" if pieces[1:] else "", views.load(kernel, part)

    def __eq__(self, other: object, _semantic: Any = None) -> Any:
        """Whether both are views of the same elements. After a choice, that is known only at run time."""
        return self._compare(other, True, _semantic)

    def __ne__(self, other: object, _semantic: Any = None) -> Any:
        return self._compare(other, False, _semantic)

    __hash__ = object.__hash__

    def _compare(self, other: object, equal: bool, semantic: Any) -> Any:
        check(not isinstance(unwrap(other), (int, float)), "a buffer is no number: compare buffer.load()")
        kernel = Kernel(semantic) if semantic else interpreted_kernel()
        if kernel is None:  # Python is asking, not the kernel.
            return (self is other) == equal
        if not isinstance(other, buffered_tensor) or self.type != other.type:
            return tl.constexpr(not equal)
        same = kernel.equal(*(kernel.tl.cast(side._base, tl.int64) for side in (self, other)))
        return kernel.equal(same, kernel.tensor(equal))

    def _load(self, kernel: Kernel) -> Tensor:
        return views.load(kernel, self._view)

    def _with(self, view: View) -> buffered_tensor:
        return type(self.type)(view.geometry, self.type.layout, self.type.alloc_shape)._at(view.base)

    @builtin
    def slot(kernel: Kernel, self: buffered_tensor, i: Any = None, *, stage: Any = None) -> buffered_tensor:
        """The view at index `i`, an int32 scalar, of the first dimension. FlagTree calls it `stage`."""
        return self._with(views.slot(kernel, self._view, stage if i is None else i))

    @builtin
    def subslice(
        kernel: Kernel, self: buffered_tensor, start: Any, length: Any, dim: int = -1
    ) -> buffered_tensor:
        """The view of `length` elements of dimension `dim`, from `start` on.

        With two lists, the view of the shape `length` whose first element is at the offsets `start`.
        """
        return self._with(views.subslice(kernel, self._view, start, length, dim))

    @builtin
    def reshape(kernel: Kernel, self: buffered_tensor, shape: Sequence[int]) -> buffered_tensor:
        """The same elements, in row-major order, under another shape."""
        return self._with(views.reshape(self._view, shape))

    @builtin
    def load(
        kernel: Kernel,
        self: buffered_tensor,
        writable: bool = True,
        target_shape: Sequence[int] | None = None,
    ) -> Tensor:
        """Read the whole buffer. `writable` changes nothing, and `target_shape` can only be its shape."""
        shape = self._view.geometry.shape
        check(
            target_shape is None or target_shape == shape,
            f"target_shape must be the full buffer shape, {list(shape)}, got {describe(target_shape)}; "
            "use .subslice() or .reshape() first",
        )
        return self._load(kernel)

    @builtin
    def store(kernel: Kernel, self: buffered_tensor, value: Tensor) -> None:
        """Write the whole buffer."""
        views.store(kernel, self._view, value)


refuse_operators(buffered_tensor)
