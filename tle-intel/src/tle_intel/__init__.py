"""TLE for Intel Xe GPUs. The frontend finds `Intel` through the `tle.backends` entry point."""

from pathlib import Path

from tle_intel._limits import Xe, is_xe, limits
from tle_intel._lowering import SubGroups
from triton_tle.plugin import Backend, Limits, Lowering, Target

__all__ = ["Intel"]


class Intel(Backend):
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

    @classmethod
    def offline_host(cls) -> type:
        from tle_intel._offline import OfflineXe

        return OfflineXe
