"""The builtins of `tle.gpu` that only some GPUs have."""

from triton_tle.language.gpu._barriers import alloc_barrier, alloc_barriers, barrier_arrive, barrier_wait
from triton_tle.language.gpu._partitions import warp_specialize
from triton_tle.language.gpu._wgmma import wgmma, wgmma_wait

__all__ = [
    "alloc_barrier",
    "alloc_barriers",
    "barrier_arrive",
    "barrier_wait",
    "warp_specialize",
    "wgmma",
    "wgmma_wait",
]
BUILTINS: dict[str, object] = {name: globals()[name] for name in __all__}
