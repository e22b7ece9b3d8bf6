"""Does what Triton's discovery would have done with TLE's entry points, if it has skipped them."""

import importlib
import os
from importlib.metadata import entry_points

from triton.backends import Backend, backends

from triton_tle._attach.compiler import Offline
from triton_tle._attach.driver import Inert


def register() -> None:
    backends.setdefault("tle", Backend(Offline, Inert))
    # Only then is it worth the search of all installed packages, which a user may have asked to skip.
    if os.environ.get("TLE_EMULATE") and "tle_emulator" not in backends:
        for entry in entry_points(group="triton.backends", name="tle_emulator"):
            importlib.import_module(f"{entry.value}.driver")  # It registers itself.
