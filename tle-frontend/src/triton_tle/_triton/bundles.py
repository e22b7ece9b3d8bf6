"""Values made of other values, such as a pipe, which Triton passes to helpers and carries through loops."""

from __future__ import annotations

import hashlib
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, ClassVar, Generic, TypeVar

import triton.language as tl
from triton.language import core

from triton_tle._triton.builtins import Tensor

Facts = TypeVar("Facts", bound=Hashable)


class BundleType(core.base_type):
    """The class of a `Bundle`, its facts, and the types of its parts."""

    def __init__(self, bundle: Bundle[Any]) -> None:
        self._class, self._facts, self._text = type(bundle), bundle._facts, repr(bundle)
        self._parts = {name: part.type for name, part in bundle._parts.items()}

    def _flatten_ir_types(self, builder: Any, out: list[Any]) -> None:
        for part in self._parts.values():
            part._flatten_ir_types(builder, out)

    def _unflatten_ir(self, handles: list[Any], cursor: int) -> tuple[Bundle[Any], int]:
        parts = {}
        for name, part in self._parts.items():
            parts[name], cursor = part._unflatten_ir(handles, cursor)
        return self._class(self._facts, parts), cursor

    def mangle(self) -> str:
        """A helper is compiled once for each name, so it covers all that the helper can read of the type."""
        known = self._facts, [(name, part.mangle()) for name, part in self._parts.items()]
        return f"{self._class.__name__}_{hashlib.sha256(repr(known).encode()).hexdigest()[:12]}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BundleType) and (self._class, self._facts, [*self._parts.items()]) == (
            other._class,
            other._facts,
            [*other._parts.items()],
        )

    def __hash__(self) -> int:
        return hash((self._class, self._facts))

    def __repr__(self) -> str:
        return self._text


class Bundle(core.base_value, Generic[Facts]):
    """Facts that are known at compile time, and named parts that exist at run time."""

    #: Lets a kernel name the class, as in an annotation or `isinstance`.
    __triton_builtin__ = True
    #: What a loop is told when it gives a variable a bundle of another type.
    _loop_rule: ClassVar[str] = "a loop-carried pipe, end or slot must keep its pipe, role and fields"

    def __init__(self, facts: Facts, parts: Mapping[str, Any]) -> None:
        self._facts, self._parts = facts, dict(parts)

    @property
    def type(self) -> BundleType:
        return BundleType(self)

    def _flatten_ir(self, handles: list[Any]) -> None:
        for part in self._parts.values():
            part._flatten_ir(handles)

    def _set_name(self, builder: Any, name: str) -> None:
        for part in self._parts.values():
            part._set_name(builder, name)


def tensors_in(value: Any) -> Iterator[Tensor]:
    """The tensors and scalars in `value`, through any tuples, aggregates and bundles."""
    if isinstance(value, tl.tensor):
        yield value
    elif isinstance(value, (tuple, list, core.tuple)):
        for item in value:
            yield from tensors_in(item)
    elif isinstance(value, Bundle):
        yield from tensors_in(list(value._parts.values()))
    elif getattr(type(value), "__triton_aggregate__", False):
        yield from tensors_in(list(vars(value).values()))
