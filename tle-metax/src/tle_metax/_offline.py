"""The offline target: MetaX's five stages, made from stock Triton's 64-lane lowering."""

from __future__ import annotations

import os
import re
from typing import Any, ClassVar

from tle_metax import _mxcc
from tle_metax._translation import machine
from triton_tle.offline import Host, retarget
from triton_tle.plugin import Stage


class OfflineMaca(Host):
    # Its lowering needs few intrinsics, and its 16x16 matrix instructions have MetaX's shape.
    stand_in = "gfx908"
    fixed_options: ClassVar = {"matrix_instr_nonkdim": 16, "kpack": 1}
    libraries = ()
    binary_ext = "mcfatbin"

    def hash(self) -> str:
        return f"{super().hash()} {os.environ.get('MACA_PATH')}"

    def add_stages(self, stages: dict[str, Stage], options: Any, language: Any = None) -> None:
        lowered: list[str] = []

        def mlir(module: Any, metadata: dict[str, Any]) -> str:
            """The stock stage lowers the module in place, and also gives its LLVM IR."""
            lowered.append(self.stock("llir", module, metadata, options))
            return str(module)

        def llir(text: str, metadata: dict[str, Any]) -> str:
            (metadata["name"],) = re.findall(r"define amdgpu_kernel void @(\w+)", lowered[-1])
            return retarget(lowered[-1], machine(options.num_warps * options.warp_size))

        stages["ttir"] = lambda module, metadata: self.stock("ttir", module, metadata, options)
        stages["ttgir"] = lambda module, metadata: self.stock("ttgir", module, metadata, options)
        stages.update(mlir=mlir, llir=llir, mcfatbin=_mxcc.fatbin)
