"""TLE for NVIDIA GPUs. The frontend finds `Nvidia` through the `tle.backends` entry point."""

from __future__ import annotations

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tle_nvidia._exits import meeting_at_any_exit
from tle_nvidia._launches import demanding_clusters, launching_meshes
from tle_nvidia._limits import WARP, limits
from tle_nvidia._lowering import Ptx
from tle_nvidia._racecheck import doubling_barriers
from triton_tle.plugin import Backend, Limits, Lowering, Stage, Target, Tool

if TYPE_CHECKING:  # Importing it loads xDSL, which a kernel without TLE must not pay for.
    from triton_tle import ir

__all__ = ["Nvidia"]


class Nvidia(Backend):
    interface = 1
    host_release = "NVIDIA: triton 3.5.0 or later, from PyPI"

    @classmethod
    def supports(cls, target: Target) -> bool:
        return target.backend == "cuda" and int(target.arch) >= 80

    @property
    def limits(self) -> Limits:
        return limits(int(self.target.arch))

    @property
    def device_library(self) -> Path:
        return Path(__file__).with_name("device.ll")

    @property
    def lowering(self) -> Lowering:
        return Ptx(int(self.target.arch))

    @property
    def effects(self) -> Mapping[str, ir.Effect]:
        from tle_nvidia._ops import EFFECTS

        return EFFECTS

    def adapt(self, stages: dict[str, Stage], options: Any) -> None:
        if self.limits.tensor_memory:
            stages["llir"] = meeting_at_any_exit(stages["llir"])
        stages["llir"] = launching_meshes(stages["llir"], options.num_warps * WARP)
        if "ptx" in stages:
            stages["ptx"] = demanding_clusters(
                doubling_barriers(stages["ptx"], self.limits.shared_bytes, WARP)
            )

    def keep_cache(self, function: int) -> None:
        """Above 48 KiB, Triton asks for the smallest L1 cache, which then holds too few loads in flight."""
        import ctypes

        no_preference = 0
        ctypes.CDLL("libcuda.so.1").cuFuncSetCacheConfig(ctypes.c_void_p(function), no_preference)

    def mend(self, module: ir.Module) -> None:
        from tle_nvidia._register_factors import finish_register_factors

        finish_register_factors(module)

    def overlap(self, module: ir.Module, tiles: Sequence[ir.Tile]) -> None:
        from tle_nvidia._overlap import overlap

        overlap(module, tiles)

    @classmethod
    def why_not(cls, target: Target) -> str | None:
        if target.backend != "cuda":
            return None
        return f"tle-nvidia needs compute capability 8.0 or later, and this GPU has {int(target.arch) / 10}"

    @classmethod
    def tools(cls) -> Sequence[Tool]:
        advice = "It checks kernels for races on the GPU, and comes with the CUDA Toolkit."
        return [Tool("compute-sanitizer", shutil.which("compute-sanitizer"), advice)]
