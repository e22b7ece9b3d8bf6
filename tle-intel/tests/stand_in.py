"""Stands in for Intel's `xpu` backend, none of whose supported releases is on PyPI.

It has that backend's target, stages, default of 32 lanes and pipeliner, as its source shows them, and its
driver's lack of 16-bit atomics. Behind them is stock Triton's lowering, so that the emulator can run the
result.
"""

import contextlib
import copy
import re
from unittest import mock

import triton
from triton.backends import Backend, backends
from triton.backends.compiler import GPUTarget

from tle_intel._blocks.loads import is_block_load
from tle_intel._spir.translation import translate
from tle_testing.pipeliner import load_early
from triton_tle import ir
from triton_tle._compile.driver import wrap_backend
from triton_tle.offline import Host

PVC = {
    "name": "Intel(R) Data Center GPU Max 1100",
    "max_work_group_size": 1024,
    "max_num_sub_groups": 64,
    "sub_group_sizes": [16, 32],
    "has_subgroup_matrix_multiply_accumulate": True,
    "has_subgroup_2d_block_io": True,
}


def negate_block_loads(module):
    """So that a result shows which of its float16 loads were still block loads."""
    for load in filter(is_block_load, ir.walk(module.root)):
        (block,), uses = load.results, list(load.results[0].uses)
        build = ir.Builder(load.next_op)
        negated = build.convert(build.arith("xori", build.as_integer(block), -(2**15)), "f16")
        for use in uses:
            use.operation.operands[use.index] = negated


def _build(text, metadata):
    if re.search(r"(atomicrmw \w+|cmpxchg) ptr addrspace\(3\) [^,]*, (i16|half|bfloat) ", text):
        raise RuntimeError("undefined reference to __builtin_spirv_OpAtomic")
    return b"none"


class StandIn(Host):
    libraries = ()
    binary_ext = "spv"

    @staticmethod
    def supports_target(target):
        return target.backend == "xpu" and isinstance(target.arch, dict)

    def add_stages(self, stages, options, language=None):
        def ttir(module, metadata):
            metadata["handed_over"] = str(module)
            if self.target.arch.get("marks_block_loads"):
                module = ir.rewritten(module, negate_block_loads)
            return self.stock("ttir", module, metadata, options)

        def ttgir(module, metadata):
            # Intel's compiler, too, overrides the option: for a kernel with DPAS.
            if lanes := self.target.arch.get("forced_lanes"):
                object.__setattr__(options, "warp_size", lanes)
            unpipelined = copy.copy(options)
            object.__setattr__(unpipelined, "num_stages", 1)
            module = self.stock("ttgir", module, metadata, unpipelined)
            # It prefetches for block loads alone, which stock Triton has made plain ones by now.
            prefetches = (
                self.target.arch["has_subgroup_2d_block_io"] and "descriptor_load" in metadata["handed_over"]
            )
            return load_early(module, options.num_stages if prefetches and ir.uses_tle(module) else 1)

        def llir(module, metadata):
            text = self.stock("llir", module, metadata, options)
            (metadata["name"],) = re.findall(r"define amdgpu_kernel void @(\w+)", text)
            return translate(text)

        def nothing(module, metadata):
            metadata.update(name="kernel", shared=0)
            return ""

        stops = self.target.arch.get("stops_after_ttir")
        stages.update(ttir=ttir, ttgir=nothing if stops else ttgir, llir=nothing if stops else llir)
        stages["spv"] = _build


wrap_backend("intel", StandIn)


@contextlib.contextmanager
def intel_triton(**properties):
    """Inside an emulation of Xe. The properties are the device's, and the switches of `StandIn`."""
    driver, arch = triton.runtime.driver.active, PVC | properties
    with (
        mock.patch.dict(backends, intel=Backend(StandIn, None)),
        mock.patch.object(driver, "get_current_target", lambda: GPUTarget("xpu", arch, 32)),
        mock.patch.object(driver, "get_current_device", lambda: f"stand-in {arch}"),
    ):
        yield
