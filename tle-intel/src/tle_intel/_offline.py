"""The offline target: stock Triton's AMD stages at 16 lanes, with Xe's block reads and DPAS, to SPIR-V."""

from __future__ import annotations

import re
from functools import partial
from typing import Any, ClassVar

from triton import OutOfResources

from tle_intel._blocks import remarks
from tle_intel._blocks.rewrite import rewrite_loads
from tle_intel._limits import LANES
from tle_intel._spir import tools
from tle_intel._spir.translation import translate
from tle_intel._xe.accesses import adapt_accesses
from tle_intel._xe.histograms import expand_histograms
from tle_intel._xe.lower import lower
from tle_intel._xe.reads import OwnReads
from triton_tle import ir
from triton_tle.offline import Host
from triton_tle.plugin import Stage


class OfflineXe(Host):
    fixed_options: ClassVar = {"num_stages": 1}
    libraries = ()
    binary_ext = "spv"

    def hash(self) -> str:
        return f"{super().hash()} {tools.missing()}"

    def get_codegen_implementation(self, options: Any) -> dict[str, Any]:
        return ir.keeping_blocks(self._amd.get_codegen_implementation(options))

    def add_stages(self, stages: dict[str, Stage], options: Any, language: Any = None) -> None:
        stages["ttir"] = partial(self._ttir, options)
        stages["ttgir"] = partial(self._ttgir, options)
        stages["llir"] = partial(self._llir, options)
        stages["spv"] = tools.spirv

    def _ttir(self, options: Any, module: Any, metadata: dict[str, Any]) -> Any:
        module = self.stock("ttir", rewrite_loads(module, metadata, OwnReads()), metadata, options)
        return ir.rewritten(module, expand_histograms) if "tt.histogram" in ir.op_names(module) else module

    def _ttgir(self, options: Any, module: Any, metadata: dict[str, Any]) -> Any:
        noted = metadata.setdefault(remarks.KEY, [])
        if not noted and "tt.dot" not in ir.op_names(module):
            return self.stock("ttgir", module, metadata, options)
        groups = options.num_warps
        ir.run_passes(module, ("assign-layouts", f"hip:{options.arch}", groups, options.warp_size, 1))
        module = ir.rewritten(module, lambda ours: lower(ours, groups, noted))
        remarks.show(noted)
        module = ir.rewritten(self.stock("ttgir", module, metadata, options), adapt_accesses)
        ir.run_passes(module, "remove-layout-conversions", "canonicalize", "cse")
        return module

    def _llir(self, options: Any, module: Any, metadata: dict[str, Any]) -> str:
        text = self.stock("llir", module, metadata, options)
        if "llvm.amdgcn.permlanex16" in text:
            # Some releases finish a reduction in one warp, with a lane for each of the others.
            raise OutOfResources(options.num_warps, LANES, "warps along a reduction, on this Triton")
        (metadata["name"],) = re.findall(r"define amdgpu_kernel void @(\w+)", text)
        return translate(text)
