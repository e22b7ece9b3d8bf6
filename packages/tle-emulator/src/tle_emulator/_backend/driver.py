"""The driver that Triton picks when `TLE_EMULATE` is set."""

import importlib
import os
from collections.abc import Iterable
from importlib.metadata import entry_points
from typing import Any

from triton.backends.driver import DriverBase

from .._session import Session
from .compiler import NoCompiler

_TARGET = os.environ.get("TLE_EMULATE")


class EnvironmentDriver(DriverBase):
    """Stands in for the real driver, which is too heavy to load at `import triton`."""

    map_python_to_cpp_type = get_current_target = get_active_torch_device = get_benchmarker = None

    def __new__(cls) -> Any:
        from .._triton import Driver

        return Driver(_SESSION)

    @staticmethod
    def is_active() -> bool:
        return bool(_TARGET)


def _silence(drivers: Iterable[object]) -> None:
    """Triton refuses to choose between two active drivers, and a real GPU's would be the second."""
    for value in drivers:
        if isinstance(value, type) and DriverBase in value.__mro__[1:] and value is not EnvironmentDriver:
            value.is_active = staticmethod(lambda: False)  # type: ignore[attr-defined]


def _take_over() -> None:
    registry = importlib.import_module("triton.backends")
    if hasattr(registry, "backends"):
        # Triton's discovery is over, so it has skipped this entry point, and tle-frontend imports it.
        _silence(backend.driver for backend in registry.backends.values())
        registry.backends["tle_emulator"] = registry.Backend(NoCompiler, EnvironmentDriver)
        return
    for entry in entry_points(group="triton.backends"):
        _silence(vars(importlib.import_module(f"{entry.value}.driver")).values())


if _TARGET:
    try:
        _SESSION = Session(_TARGET)
    except ValueError as error:
        raise ValueError(f"TLE_EMULATE: {error}") from None
    _take_over()
