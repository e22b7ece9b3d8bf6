"""TLE for Hygon's DCUs and AMD's CDNA. The frontend finds `Hcu` through the `tle.backends` entry point."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tle_hcu._inlining import inlining_helpers
from tle_hcu._limits import ARCHS, arch_of
from tle_hcu._lowering import Gcn
from triton_tle.plugin import Backend, Limits, Lowering, Stage, Target, Tool

if TYPE_CHECKING:  # Importing it loads xDSL, which a kernel without TLE must not pay for.
    from triton_tle import ir

__all__ = ["Hcu"]


class Hcu(Backend):
    interface = 1
    host_release = "Hygon: triton 3.5.1+das.opt1.dtk2604 from DTK 26.04, or flagtree 0.7.0+hcu3.6"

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

    @property
    def effects(self) -> Mapping[str, ir.Effect]:
        from tle_hcu._ops import EFFECTS

        return EFFECTS

    def adapt(self, stages: dict[str, Stage], options: Any) -> None:
        stages["llir"] = inlining_helpers(stages["llir"])

    def refusal(self, options: Any) -> str | None:
        if getattr(options, "wasp_enabled", False):
            return (
                "TLE's barriers need all warps to run the same code: use wasp_enabled=False for this kernel"
            )
        return None

    def unpipelined(self, options: Any) -> Mapping[str, object]:
        return {} if ARCHS[arch_of(self.target)].stock else {"num_stages": 1}

    @classmethod
    def why_not(cls, target: Target) -> str | None:
        if target.backend not in ("hip", "hcu"):
            return None
        return f"tle-hcu supports {', '.join(ARCHS)} at 64 lanes, and this GPU is {arch_of(target)}"

    @classmethod
    def tools(cls) -> Sequence[Tool]:
        root = os.environ.get("ROCM_PATH", "/opt/dtk")
        clang = shutil.which(os.environ.get("TRITON_HIP_CLANG_PATH", f"{root}/aillvm/bin/clang-18"))
        advice = (
            "Hygon's Triton needs it: set TRITON_HIP_CLANG_PATH to DTK's aillvm/bin/clang-18. "
            "AMD's GPUs do not."
        )
        return [Tool("DTK's clang", clang, advice)]
