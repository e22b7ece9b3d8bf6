"""What libraries ask of `triton.experimental.tle` before they choose a kernel. No GPU is needed to answer."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable

from triton_tle import language

Primitive = str | Callable[..., object]

_PRIMITIVES: dict[str, object] = {
    prefix + name: getattr(owner, name)
    for prefix, owner, names in (
        ("", language, "cumsum exclusive_cumsum extract_tile insert_tile load range"),
        ("gpu.", language.gpu, "alloc async_commit_group async_wait_group copy dealloc local_ptr"),
        ("gpu.", language.gpu, "memory_space pipeline range set_layout"),
        ("gpu.buffered_tensor.", language.gpu.buffered_tensor, "load reshape slot store subslice"),
    )
    for name in names.split()
}
#: The modules that FlagTree's full names pass through.
_MODULES = re.compile(r"^(triton\.experimental\.|triton_)?(tle\.)?(language\.)?|\b(core|types)\.")


class TLEUnsupportedPrimitiveError(RuntimeError):
    """`require_tle` was given a primitive that kernels cannot use here."""


def primitive_name(primitive: Primitive) -> str:
    """The name of a builtin within `tle`, such as `"gpu.alloc"`, from the builtin or a longer name."""
    if isinstance(primitive, str):
        return _MODULES.sub("", primitive)
    if not callable(primitive):
        raise TypeError(f"a primitive is a builtin of tle or its name, got {primitive!r}")
    return next((name for name, known in _PRIMITIVES.items() if known is primitive), primitive.__qualname__)


def get_supported_primitives(backend_name: str | None = None) -> frozenset[str]:
    """The names of the builtins that work. Every vendor has the same ones."""
    return frozenset(_PRIMITIVES)


def _missing(primitives: Primitive | Iterable[Primitive]) -> list[str]:
    asked = [primitives] if isinstance(primitives, str) or callable(primitives) else primitives
    return sorted(set(map(primitive_name, asked)) - _PRIMITIVES.keys())


def is_tle_supported(primitives: Primitive | Iterable[Primitive]) -> bool:
    """Whether kernels can use all of them."""
    return not _missing(primitives)


def require_tle(primitives: Primitive | Iterable[Primitive]) -> None:
    """Raise unless kernels can use all of them."""
    if missing := _missing(primitives):
        raise TLEUnsupportedPrimitiveError(
            f"this installation does not support TLE primitive(s) {', '.join(map(repr, missing))}"
        )
