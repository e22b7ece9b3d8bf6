"""Local pointers: address space 3 to the user, ordinary pointers in Triton's IR."""

from __future__ import annotations

import functools
from typing import Any

import triton.language as tl
from triton.language.semantic import TritonSemantic

from triton_tle._triton import markers, probes
from triton_tle._triton.builtins import DType, Tensor, interprets, unwrap

_SHARED, _CLUSTER = 3, 7
#: What stands for a buffer in tensor memory, which has no pointers.
TMEM_HANDLE: DType = tl.int32


class LocalPointer(tl.pointer_type):
    """Equal to `tl.pointer_type(element, 3)`, which no Triton backend compiles correctly."""

    _SPACE, _WORD = _SHARED, "shared"

    def __init__(self, element: DType) -> None:
        if element.is_ptr() and not probes.has_pointers_to_pointers():
            raise ValueError(
                "this Triton has no pointers to pointers; keep addresses in a buffer of tl.int64"
            )
        super().__init__(element, self._SPACE)
        self.name = f"pointer<{element}, {self._WORD}>"

    def to_ir(self, builder: Any) -> Any:
        return self if interprets(builder) else tl.pointer_type(self.element_ty).to_ir(builder)

    def mangle(self) -> str:
        # A helper that one caller gives local pointers, and another global ones, is compiled twice.
        return f"L{self.element_ty.mangle()}"


class RemotePointer(LocalPointer):
    """Into the shared memory of any program of the cluster. Equal to `tl.pointer_type(element, 7)`."""

    _SPACE, _WORD = _CLUSTER, "cluster"

    def mangle(self) -> str:
        return f"R{super().mangle()}"


def install() -> None:
    """Teach casts that a local or remote pointer stays so, and that address space 3 or 7 asks for one."""
    stock_cast = TritonSemantic.cast

    @functools.wraps(stock_cast)
    def cast(self: Any, input: Tensor, dst_ty: DType, *args: object, **kwargs: object) -> Tensor:
        target = dst_ty.scalar
        if not target.is_ptr() or not (markers.enabled(self.builder) or interprets(self.builder)):
            return stock_cast(self, input, dst_ty, *args, **kwargs)
        was_local = isinstance(input.type.scalar, LocalPointer)
        space = unwrap(target.address_space)
        if not was_local and space not in (_SHARED, _CLUSTER):
            return stock_cast(self, input, dst_ty, *args, **kwargs)
        kind = RemotePointer if space == _CLUSTER or isinstance(input.dtype, RemotePointer) else LocalPointer
        result = stock_cast(self, input, kind(target.element_ty), *args, **kwargs)
        if was_local or interprets(self.builder):
            return result
        return markers.emit(self.builder, "tle.expect_local", [result], [result.type], {})[0]

    TritonSemantic.cast = cast
