"""Which GPUs have device meshes, and the builtins of partitions, barriers, pipes and `wgmma`.

Libraries choose a kernel with `hasattr`, so where these cannot work their names are absent.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping

from triton_tle import _vendors
from triton_tle._interface import Concurrency, Target
from triton_tle._semantic import meshes
from triton_tle._triton import targets, why_too_old_for_partitions
from triton_tle._triton.builtins import interpreted_kernel, interpreter_is_on
from triton_tle._triton.callers import Caller, caller
from triton_tle.language import _hiding

#: The names that `serve` was given.
PROBED: set[str] = set()
_ADVICE = "use a kernel without them, or run this one on the CPU with TRITON_INTERPRET=1"


def _concurrency(target: Target) -> Concurrency | None:
    vendor = _vendors.find(target)
    return vendor.limits.concurrency if vendor else None


def why_absent() -> str | None:
    """Why kernels cannot use partitions, barriers, pipes and `wgmma` here, or None if they can."""
    if (reason := why_too_old_for_partitions()) or interpreter_is_on():
        return reason
    target = targets.active()
    if _concurrency(target or targets.WITHOUT_GPU) or not (target or _vendors.working()):
        return None
    where = f"on {target.backend}:{target.arch}" if target else "in any installed vendor wheel"
    return f"TLE has no partitions, barriers, pipes or wgmma {where}; {_ADVICE}"


def why_no_meshes() -> str | None:
    """Why kernels cannot use device meshes here, or None if they can."""
    if (too_old := meshes.why_absent(None)) or interpreter_is_on():
        return too_old
    if target := targets.active():
        reason = meshes.why_absent(target)
        return reason and f"{reason}; {_ADVICE}"
    if _vendors.working() and meshes.why_absent(targets.WITHOUT_GPU):
        return f"TLE has no device meshes or clusters in any installed vendor wheel; {_ADVICE}"
    return None


def _why_absent_for_flag_gems(name: str) -> str | None:
    """FlagGems takes this one name to mean that its kernels for Hopper will fit, on any CUDA GPU."""
    target = targets.active() if name == "alloc_barriers" and not interpreter_is_on() else None
    if target and (concurrency := _concurrency(target)) and not concurrency.engines:
        return f"FlagGems would choose kernels for Hopper, which do not fit on {target.backend}:{target.arch}"
    return None


def why_unavailable(name: str, asker: Caller) -> str | None:
    """Why `asker` does not find the probed `name`, or None if it does."""
    in_interpreted_kernel = asker.uses_dot and interpreted_kernel() is not None
    return (
        (None if in_interpreted_kernel else _hiding.why_hidden(name, asker.module))
        or (why_no_meshes() if name == "device_mesh" else why_absent())
        or (_why_absent_for_flag_gems(name) if asker.package == "flag_gems" else None)
    )


def serve(module: str, builtins: Mapping[str, object]) -> Callable[[str], object]:
    """The `__getattr__` of `module`, which has `builtins` where they work.

    Triton always finds them, because it resolves every name in a kernel, even in a branch that it never
    compiles. The compiler refuses a kernel that does call one where it cannot work.
    """
    PROBED.update(builtins)

    def __getattr__(name: str) -> object:
        if name not in builtins:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        asker = caller()
        if not asker.reads_kernel_source and (reason := why_unavailable(name, asker)):
            raise AttributeError(f"{name} is unavailable: {reason}")
        return builtins[name]

    return __getattr__


def warn_of_mistakes() -> None:
    """In `TLE_HIDE`. They are logged, because `-W error` would turn a warning into a failed import."""
    for entry in _hiding.entries():
        if mistake := _hiding.mistake(entry, PROBED):
            logging.getLogger("triton_tle").warning("%s: %s", _hiding.VARIABLE, mistake)
