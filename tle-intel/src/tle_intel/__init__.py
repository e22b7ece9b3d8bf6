"""TLE for Intel Xe GPUs. The frontend finds `Intel` through the `tle.backends` entry point."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tle_intel._limits import LANES, Xe, has_block_reads, is_offline, is_xe, limits
from tle_intel._lowering import SubGroups
from triton_tle.plugin import Backend, Limits, Lowering, Stage, Target, Tool

__all__ = ["Intel"]


class Intel(Backend):
    interface = 1
    host_release = "Intel: triton-xpu 3.6.0, from PyTorch's XPU index"

    def __init__(self, target: Target) -> None:
        super().__init__(Xe(target.backend, target.arch))

    @classmethod
    def supports(cls, target: Target) -> bool:
        return is_xe(target)

    @property
    def limits(self) -> Limits:
        return limits(self.target)

    @property
    def device_library(self) -> Path:
        return Path(__file__).with_name("device.ll")

    @property
    def lowering(self) -> Lowering:
        return SubGroups()

    def adapt(self, stages: dict[str, Stage], options: Any) -> None:
        if is_offline(self.target) or "ttir" not in stages:
            return
        from tle_intel import _xpu

        stages["ttgir"] = _xpu.with_sixteen_lanes(stages["ttgir"], options)
        stages["llir"] = _xpu.without_annotations(stages["llir"])
        if has_block_reads(self.target):
            stages["ttir"] = _xpu.guarding_loads(stages["ttir"])

    def unpipelined(self, options: Any) -> Mapping[str, object]:
        return {"num_stages": 1}

    @classmethod
    def why_not(cls, target: Target) -> str | None:
        return (
            f"tle-intel needs sub-groups of {LANES}, which this GPU lacks"
            if target.backend == "xpu"
            else None
        )

    @classmethod
    def offline_host(cls) -> type:
        from tle_intel._offline import OfflineXe

        return OfflineXe

    @classmethod
    def tools(cls) -> Sequence[Tool]:
        from tle_intel._spir.tools import PACKAGES

        advice = "The offline target makes SPIR-V with it: install Debian's {}."
        return [Tool(name, shutil.which(name), advice.format(package)) for name, package in PACKAGES.items()]
