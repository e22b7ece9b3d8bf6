"""TLE for Hygon's DCUs and AMD's CDNA. The frontend finds `Hcu` through the `tle.backends` entry point."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tle_hcu._inlining import inlining_helpers
from tle_hcu._limits import ARCHS, arch_of
from tle_hcu._lowering import Gcn
from triton_tle.plugin import Backend, Limits, Lowering, Stage, Target, Tool

__all__ = ["Hcu"]


class Hcu(Backend):
    interface = 1
    host_release = "Hygon: flagtree 0.7.0+hcu3.6, which is Triton 3.6"

    @classmethod
    def supports(cls, target: Target) -> bool:
        return target.backend in ("hip", "hcu") and target.warp_size == 64 and arch_of(target) in ARCHS

    @property
    def limits(self) -> Limits:
        return ARCHS[arch_of(self.target)].limits

    @property
    def device_library(self) -> Path:
        return Path(__file__).with_name("device.ll")

    @property
    def lowering(self) -> Lowering:
        return Gcn(ARCHS[arch_of(self.target)].dpp)

    def adapt(self, stages: dict[str, Stage], options: Any) -> None:
        stages["llir"] = inlining_helpers(stages["llir"])

    @classmethod
    def tools(cls) -> Sequence[Tool]:
        root = os.environ.get("ROCM_PATH", "/opt/dtk")
        clang = shutil.which(os.environ.get("TRITON_HIP_CLANG_PATH", f"{root}/aillvm/bin/clang"))
        return [
            Tool("DTK's clang", clang, "Hygon's Triton needs it: set ROCM_PATH to DTK. AMD's GPUs do not.")
        ]
