"""`triton.experimental.tle`: FlagTree's names for the modules of `triton_tle`."""

import sys

from triton_tle import language

__all__ = ["language"]
__path__: list[str] = []

for _name in ("language", "language.gpu", "language.gpu.types"):
    sys.modules[f"{__name__}.{_name}"] = sys.modules[f"triton_tle.{_name}"]
