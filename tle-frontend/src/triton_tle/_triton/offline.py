"""A Triton backend for a GPU that stock Triton lacks, made from the stages of its AMD backend."""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from typing import Any, ClassVar

import triton
from triton.backends.compiler import BaseBackend, GPUTarget

from triton_tle import _vendors
from triton_tle._triton import RELEASE


class Host(BaseBackend):
    """A subclass sets the class variables, and defines Triton's `add_stages` with the help of `stock`."""

    #: The AMD architecture whose lowering is nearest. This one has no matrix instructions. From Triton 3.8,
    #: gfx1030's layout conversions need more than 16 lanes.
    stand_in: ClassVar[str] = "gfx906" if RELEASE >= (3, 8) else "gfx1030"
    #: AMD's options that a kernel cannot change here.
    fixed_options: ClassVar[Mapping[str, object]] = {}
    #: Those of AMD's device libraries, `ocml` and `ockl`, that are linked. Calls into others stay calls.
    libraries: ClassVar[tuple[str, ...]] = ("ocml", "ockl")
    #: The name of the last stage.
    binary_ext: ClassVar[str]

    def __init__(self, target: Any) -> None:
        super().__init__(target)
        amd = importlib.import_module("triton.backends.amd.compiler")
        self._amd = amd.HIPBackend(GPUTarget("hip", self.stand_in, target.warp_size))

    @staticmethod
    def supports_target(target: Any) -> bool:
        return _vendors.offline_host(target) is not None

    def stock(self, stage: str, module: Any, metadata: dict[str, Any], options: Any) -> Any:
        """Run AMD's `ttir`, `ttgir` or `llir` stage, with plain loads and stores in place of buffer ops."""
        with triton.knobs.amd.scope():
            triton.knobs.amd.use_buffer_ops = False
            return getattr(self._amd, f"make_{stage}")(module, metadata, options)

    def parse_options(self, options: dict[str, Any]) -> Any:
        parsed = self._amd.parse_options({**options, **self.fixed_options})
        object.__setattr__(parsed, "warp_size", self.target.warp_size)
        unwanted = {"ocml", "ockl"} - set(self.libraries)
        object.__setattr__(
            parsed, "extern_libs", tuple(lib for lib in parsed.extern_libs if lib[0] not in unwanted)
        )
        return parsed

    def hash(self) -> str:
        return f"offline {self.target}"

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self)["_amd"], name)

    def load_dialects(self, context: Any) -> None:
        self._amd.load_dialects(context)

    def get_module_map(self) -> Any:
        return self._amd.get_module_map()
