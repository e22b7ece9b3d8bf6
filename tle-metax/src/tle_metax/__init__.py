"""TLE for MetaX GPUs. The frontend finds `Metax` through the `tle.backends` entry point."""

import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tle_metax._limits import LIMITS
from tle_metax._lowering import Maca
from triton_tle.plugin import Backend, Limits, Lowering, Target, Tool

__all__ = ["Metax"]


class Metax(Backend):
    interface = 1
    host_release = "MetaX: triton 3.6.0+metax3.8.1.0, or flagtree 0.6.1+metax3.6"

    @classmethod
    def supports(cls, target: Target) -> bool:
        return target.backend == "maca"

    @property
    def limits(self) -> Limits:
        return LIMITS

    @property
    def device_library(self) -> Path:
        return Path(__file__).with_name("device.ll")

    @property
    def lowering(self) -> Lowering:
        return Maca()

    @property
    def passes(self) -> Mapping[str, Callable[[Any], None]]:
        from tle_metax import _mctle

        return {"tle-to-mctle": _mctle.convert, "mctle-lower": _mctle.lower}

    def unpipelined(self, options: Any) -> Mapping[str, object]:
        """The `basic` pipeliner does nothing with one stage. What the others do is not known."""
        return {"num_stages": 1} | ({"pipeline": "basic"} if getattr(options, "pipeline", "") else {})

    @classmethod
    def offline_host(cls) -> type:
        from tle_metax._offline import OfflineMaca

        return OfflineMaca

    @classmethod
    def tools(cls) -> Sequence[Tool]:
        mxcc = shutil.which(f"{os.environ.get('MACA_PATH', '')}/mxgpu_llvm/bin/mxcc")
        return [Tool("mxcc", mxcc, "It makes binaries: set MACA_PATH to the MACA SDK. Emulation needs none.")]
