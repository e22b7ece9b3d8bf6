"""Attaches TLE to a Triton that skips its `triton.backends` entry point.

FlagTree's vendor builds do that, and so does any Triton under `TRITON_BACKENDS_IN_TREE=1`. `triton_tle.pth`
imports this module whenever Python starts, so it imports nothing that Python has not loaded by then.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


class _Finder:
    """Lets the other finders find Triton's registry of backends, and has it loaded by `_Loader`."""

    # Another hook of this kind asks all finders too. Python runs finders under its global import lock.
    _asking = False

    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name != "triton.backends" or self._asking:
            return None
        self._asking = True
        try:
            for finder in sys.meta_path:
                if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                    if hasattr(spec.loader, "exec_module"):
                        spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
                    return spec
            return None
        finally:
            self._asking = False


class _Loader:
    def __init__(self, stock: "Any") -> None:
        self._stock = stock

    def __getattr__(self, name: str) -> "Any":
        return getattr(object.__getattribute__(self, "_stock"), name)

    def exec_module(self, module: "Any") -> None:
        module.__loader__ = module.__spec__.loader = self._stock
        self._stock.exec_module(module)
        try:
            from triton_tle._attach.register import register
        except Exception:
            # This Triton is too old or too strange for TLE. A program that imports TLE is told so then.
            return
        register()


sys.meta_path.insert(0, _Finder())
