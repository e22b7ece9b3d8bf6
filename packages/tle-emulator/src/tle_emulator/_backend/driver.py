"""The driver that Triton picks when `TLE_EMULATE` is set."""

import importlib
import os
from importlib.metadata import entry_points
from typing import Any

from triton.backends.driver import DriverBase

from .._session import Session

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


def _silence_other_drivers() -> None:
    """Triton refuses to choose between two active drivers, and a real GPU's would be the second."""
    for entry in entry_points(group="triton.backends"):
        for value in vars(importlib.import_module(f"{entry.value}.driver")).values():
            if isinstance(value, type) and DriverBase in value.__mro__[1:] and value is not EnvironmentDriver:
                value.is_active = staticmethod(lambda: False)  # type: ignore[attr-defined]


if _TARGET:
    try:
        _SESSION = Session(_TARGET)
    except ValueError as error:
        raise ValueError(f"TLE_EMULATE: {error}") from None
    _silence_other_drivers()
