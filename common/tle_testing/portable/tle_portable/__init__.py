"""A vendor for tests only: the lowering that Hygon, MetaX and Intel share, on an NVIDIA GPU.

The folder above this package is laid out as `site-packages` is. With it on `PYTHONPATH`, the frontend finds
this vendor as it finds any wheel, in place of tle-nvidia, and keys Triton's cache by these files.
"""

from pathlib import Path
from typing import Any

from triton_tle.plugin import Backend, Limits, Lowering, Stage, Target
from triton_tle.portable import PortableLowering

_SHARED_KIB = {80: 163, 87: 163, 90: 227, 100: 227, 103: 227}


class Nvptx(PortableLowering):
    scope = "block"
    word_atomics = True


class Portable(Backend):
    interface = 1

    @classmethod
    def supports(cls, target: Target) -> bool:
        return target.backend == "cuda" and int(target.arch) >= 80

    @property
    def limits(self) -> Limits:
        kib = _SHARED_KIB.get(int(self.target.arch), 99)
        return Limits(shared_bytes=kib * 1024, threads=1024, vector_bytes=16, tiles=True)

    @property
    def device_library(self) -> Path:
        return Path(__file__).with_name("device.ll")

    @property
    def lowering(self) -> Lowering:
        return Nvptx()

    def adapt(self, stages: dict[str, Stage], options: Any) -> None:
        """Sign each kernel's metadata, which Triton's cache keeps."""
        stock = stages["cubin"]

        def sign(ptx: str, metadata: dict[str, Any]) -> Any:
            metadata["tle_portable"] = True
            return stock(ptx, metadata)

        stages["cubin"] = sign
