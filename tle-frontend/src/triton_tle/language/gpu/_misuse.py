"""What a kernel is told when it takes a buffer for a tensor or a pointer."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn

from triton_tle._triton.builtins import compile_time

_VALUES = "read its values with buffer.load()"
_POINTERS = "get pointers for tl.load, tl.store and the atomics with tle.gpu.local_ptr(buffer, indices)"
_BINARY = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split()  # noqa: SIM905


class _NoTensorError(ValueError, AttributeError):
    """Triton duck-types its arguments, and `hasattr` must still say no."""


class NoTensor:
    """A base class. Triton's functions fail on it when they ask for something that only tensors have."""

    if not TYPE_CHECKING:  # A type checker would accept any attribute.

        def __getattr__(self, name):
            if name.startswith("_"):
                raise AttributeError(name)
            raise _NoTensorError(
                f"a buffer is neither a tensor nor a pointer, and .{name} was asked of one: {_VALUES}, "
                f"write them with buffer.store(value), or {_POINTERS}"
            )


def _refusing(message: str) -> Callable[..., NoReturn]:
    @compile_time
    def refuse(self: object, *operands: object) -> NoReturn:
        raise ValueError(message)

    return refuse


def refuse_operators(buffer_class: type) -> None:
    arithmetic = _refusing(f"a buffer has no arithmetic: {_VALUES}, or {_POINTERS} and add offsets to those")
    for name in (*_BINARY, *(f"r{name}" for name in _BINARY), "neg", "pos", "invert", "lt", "le", "gt", "ge"):
        setattr(buffer_class, f"__{name}__", arithmetic)
    indexing = _refusing(
        "a buffer cannot be indexed: write tl.load(tle.gpu.local_ptr(buffer, (i,))) or tl.store for its "
        "elements, with an index for each dimension; buffer.slot(i) is a row, and buffer.load() all values"
    )
    for name in ("getitem", "setitem"):
        setattr(buffer_class, f"__{name}__", indexing)
