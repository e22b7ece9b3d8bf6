"""The GPU that a launch would use now. A process can change it, so nothing here is cached."""

from __future__ import annotations

import triton
from triton.backends.compiler import GPUTarget

from triton_tle._interface import Target

#: Stands in for the active target on a machine without a GPU, which may still compile for one.
WITHOUT_GPU: Target = GPUTarget("cuda", 90, 32)


def active() -> Target | None:
    try:
        target: Target = triton.runtime.driver.active.get_current_target()
    except Exception:  # Each vendor's driver has its own way to say that it found no GPU.
        return None
    return target
