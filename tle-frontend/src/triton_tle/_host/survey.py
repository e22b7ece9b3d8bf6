"""What `tle doctor` says of the installed Triton."""

from __future__ import annotations

import importlib.util
from pathlib import Path
from typing import Any

import triton


def release() -> str:
    return f"{triton.__version__} in {Path(triton.__file__).parent}"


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
