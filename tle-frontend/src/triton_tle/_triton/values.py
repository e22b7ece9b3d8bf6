"""Base classes that let Triton pass TLE's objects to helpers and carry them through loops."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import triton.language as tl
from triton.language import core
from triton.language.semantic import TritonSemantic

from triton_tle._triton.builtins import DType, Kernel, Tensor, unwrap


class _Items(tuple[Any, ...]):
    """Hashable, as a constexpr must be, yet equal to the list that FlagTree keeps in its place."""

    def __eq__(self, other: object) -> bool:
        return tuple.__eq__(self, tuple(other) if isinstance(other, list) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = tuple.__hash__


class Constant(core.base_value):
    """A compile-time object that a kernel may name, assign and pass on like a constexpr."""

    __triton_builtin__ = True

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            object.__setattr__(self, name, self._stored(unwrap(value)))

    @classmethod
    def _stored(cls, value: Any) -> Any:
        return _Items(map(cls._stored, value)) if isinstance(value, tuple) else value

    @property
    def type(self) -> Any:
        return core.constexpr_type(self)

    def _flatten_ir(self, handles: list[Any]) -> None:
        pass

    def _set_name(self, builder: Any, name: str) -> None:
        pass


class ReferenceType(core.base_type, ABC):
    """The type of a `Reference`."""

    @property
    @abstractmethod
    def _pointer_type(self) -> DType: ...

    @abstractmethod
    def _at(self, pointer: Tensor) -> Reference: ...

    def _flatten_ir_types(self, builder: Any, out: list[Any]) -> None:
        out.append(self._pointer_type.to_ir(builder))

    def _unflatten_ir(self, handles: list[Any], cursor: int) -> tuple[Reference, int]:
        return self._at(tl.tensor(handles[cursor], self._pointer_type)), cursor + 1


class Reference(core.base_value):
    """An object whose only run-time part is one pointer."""

    _base: Tensor

    def _contents(self, kernel: Kernel) -> Iterator[tuple[str, Tensor]]:
        """What printing it shows: tensors, each with a label that says which part it is."""
        raise NotImplementedError

    def _flatten_ir(self, handles: list[Any]) -> None:
        handles.append(self._base.handle)

    def _set_name(self, builder: Any, name: str) -> None:
        self._base._set_name(builder, name)


class Range(tl.range):
    """`tl.range` under another name. Triton's compiler only loops over the class itself."""

    __triton_builtin__ = True
    _stock = tl.range

    def __iter__(self) -> Any:
        """Only the interpreter iterates."""
        return iter(range(*unwrap([self.start, self.end, self.step])))


def install() -> None:
    """Let a reference through to `tl.device_print`, and to the errors that its class has for other uses."""
    stock_tensor, stock_print = TritonSemantic.to_tensor, TritonSemantic.device_print

    @functools.wraps(stock_tensor)
    def to_tensor(self: Any, x: Any, *args: object, **kwargs: object) -> Any:
        return x if isinstance(x, Reference) else stock_tensor(self, x, *args, **kwargs)

    @functools.wraps(stock_print)
    def device_print(self: Any, prefix: str, args: list[Any], *rest: object, **kwargs: object) -> Any:
        if not any(isinstance(value, Reference) for value in args):
            return stock_print(self, prefix, args, *rest, **kwargs)
        for value in args:
            for label, part in (
                value._contents(Kernel(self)) if isinstance(value, Reference) else [("", value)]
            ):
                printed = stock_print(self, f"{prefix} {label}".strip(), [part], *rest, **kwargs)
        return printed

    TritonSemantic.to_tensor, TritonSemantic.device_print = to_tensor, device_print
