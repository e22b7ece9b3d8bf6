"""`triton.experimental.tle`: FlagTree's names for the modules of `triton_tle`."""

import sys

from triton_tle import _support, language
from triton_tle._support import (
    TLEUnsupportedPrimitiveError,
    get_supported_primitives,
    is_tle_supported,
    require_tle,
)
from triton_tle._triton import flagtree

__all__ = [
    "TLEUnsupportedPrimitiveError",
    "get_supported_primitives",
    "is_tle_supported",
    "language",
    "primitive_name",
    "require_tle",
]
__path__ = flagtree.own_modules()


def primitive_name(primitive: _support.Primitive) -> str:
    """The name of a builtin within `tle`, such as `"gpu.alloc"`. `ValueError` for a function from elsewhere.

    FlagTree's code generator passes it each of Triton's builtins, and relies on that error.
    """
    if callable(primitive) and not str(getattr(primitive, "__module__", "")).startswith("triton_tle."):
        raise ValueError(f"{primitive!r} is not a primitive of TLE")
    return _support.primitive_name(primitive)


flagtree.allow_all_primitives()
for _name in ("language", "language.distributed", "language.gpu", "language.gpu.core", "language.gpu.types"):
    sys.modules[f"{__name__}.{_name}"] = sys.modules[f"triton_tle.{_name}"]
