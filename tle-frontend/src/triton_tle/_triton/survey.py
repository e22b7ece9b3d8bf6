"""What `tle doctor` says of the installed Triton."""

from __future__ import annotations

import importlib.util
import os
import sys
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import triton


def release() -> str:
    return f"{triton.__version__} in {Path(triton.__file__).parent}"


def owners() -> list[str]:
    """The distributions that have written Triton's folder. pip lets one overwrite another."""
    found = {d.name: d for d in distributions(path=[str(Path(triton.__file__).parents[1])])}
    return sorted(
        name for name, d in found.items() if "\ntriton/__init__.py," in f"\n{d.read_text('RECORD')}"
    )


def attached() -> bool:
    """Whether `import triton` has reached TLE, by the entry point or by the start-up hook."""
    return "triton_tle._attach" in sys.modules


def emulating() -> bool:
    return bool(os.environ.get("TLE_EMULATE")) and "tle_emulator" in triton.backends.backends


def foreign_tle() -> str | None:
    """Where `triton.experimental.tle` comes from, unless that is us."""
    spec = importlib.util.find_spec("triton.experimental.tle")
    if spec is None or Path(__file__).parents[1] in Path(str(spec.origin)).parents:
        return None
    return spec.origin


def gpu() -> Any:
    """Triton's target, or why there is none."""
    try:
        return triton.runtime.driver.active.get_current_target()
    except Exception as error:
        return error
