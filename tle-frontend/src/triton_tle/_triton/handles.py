"""FlagTree's `builder.create_memdesc_subslice`, which FlagGems calls from a builtin of its own."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from triton._C.libtriton import ir
from triton.language.semantic import TritonSemantic

from triton_tle._triton.builtins import Kernel, unwrap


class Handle(ABC):
    """What `buffer.handle` gives in place of FlagTree's MLIR value."""

    @abstractmethod
    def subslice(self, kernel: Kernel, offsets: Sequence[int], shape: Sequence[int]) -> Handle: ...


def install(builder_class: Any = ir.builder) -> None:
    stock = getattr(builder_class, "create_memdesc_subslice", None)

    def create_memdesc_subslice(builder: Any, type_: Any, handle: Any, offsets: Sequence[int]) -> Any:
        if stock and not isinstance(handle, Handle):
            return stock(builder, type_, handle, offsets)
        return handle.subslice(Kernel(TritonSemantic(builder)), unwrap(offsets), unwrap(type_.shape))

    builder_class.create_memdesc_subslice = create_memdesc_subslice
