"""Which GPUs have the builtins of partitions, barriers, pipes and `wgmma`.

Libraries choose a kernel with `hasattr`, so where these builtins cannot work their names are absent.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping

from triton_tle import _vendors
from triton_tle._interface import Concurrency, Target
from triton_tle._triton import targets, why_too_old_for_partitions
from triton_tle._triton.builtins import interpreter_is_on
from triton_tle._triton.callers import caller


def _concurrency(target: Target) -> Concurrency | None:
    vendor = _vendors.find(target)
    return vendor.limits.concurrency if vendor else None


def why_absent() -> str | None:
    """Why kernels cannot use these builtins here, or None if they can."""
    if (reason := why_too_old_for_partitions()) or interpreter_is_on():
        return reason
    target = targets.active()
    if _concurrency(target or targets.WITHOUT_GPU) or not (target or _vendors.working()):
        return None
    where = f"on {target.backend}:{target.arch}" if target else "in any installed vendor wheel"
    return (
        f"TLE has no partitions, barriers, pipes or wgmma {where}; use a kernel without them, or run this "
        "one on the CPU with TRITON_INTERPRET=1"
    )


def _why_absent_for_flag_gems(name: str) -> str | None:
    """FlagGems takes this one name to mean that its kernels for Hopper will fit, on any CUDA GPU."""
    target = targets.active() if name == "alloc_barriers" and not interpreter_is_on() else None
    if target and (concurrency := _concurrency(target)) and not concurrency.engines:
        return f"FlagGems would choose kernels for Hopper, which do not fit on {target.backend}:{target.arch}"
    return None


def serve(module: str, builtins: Mapping[str, object]) -> Callable[[str], object]:
    """The `__getattr__` of `module`, which has `builtins` where they work.

    Triton always finds them, because it resolves every name in a kernel, even in a branch that it never
    compiles. The compiler refuses a kernel that does call one.
    """

    def __getattr__(name: str) -> object:
        if name not in builtins:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        asker = caller()
        if not asker.reads_kernel_source:
            reason = why_absent() or (asker.package == "flag_gems" and _why_absent_for_flag_gems(name))
            if reason:
                raise AttributeError(f"{name} is unavailable: {reason}")
        return builtins[name]

    return __getattr__
