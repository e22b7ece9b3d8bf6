"""`triton.experimental.tle`: FlagTree's names for the modules of `triton_tle`."""

import sys

from triton_tle import language
from triton_tle._support import (
    TLEUnsupportedPrimitiveError,
    get_supported_primitives,
    is_tle_supported,
    primitive_name,
    require_tle,
)

__all__ = [
    "TLEUnsupportedPrimitiveError",
    "get_supported_primitives",
    "is_tle_supported",
    "language",
    "primitive_name",
    "require_tle",
]
__path__: list[str] = []

for _name in ("language", "language.gpu", "language.gpu.core", "language.gpu.types"):
    sys.modules[f"{__name__}.{_name}"] = sys.modules[f"triton_tle.{_name}"]
