"""Which targets are ours, and a stand-in for Hygon's Triton: AMD's backend under Hygon's names."""

import pytest
from triton.backends.compiler import GPUTarget

from tle_hcu import Hcu
from tle_testing.source import run_python

pytestmark = pytest.mark.compiler

STAND_IN = """
import torch, triton, triton.language as tl
from triton.backends import Backend, backends
from triton.backends.amd.compiler import HIPBackend
from triton.backends.compiler import GPUTarget
from tle_emulator import _targets, _triton, emulate

class HygonBackend(HIPBackend):
    @staticmethod
    def supports_target(target):
        return target.backend in ("hip", "hcu")

    def parse_options(self, options):
        parsed = super().parse_options({{**options, "arch": "gfx90a"}})
        object.__setattr__(parsed, "wasp_enabled", options.get("wasp_enabled", False))
        return parsed

# DTK 26.04 keeps AMD's name for it, and FlagTree has another.
backends["{name}"] = Backend(HygonBackend, backends.pop("amd").driver)
_targets.TARGETS = _triton.TARGETS = (_targets.Target("dcu", "{backend}", "{arch}", 64, 65536, "amdgcn"),)

import triton.experimental.tle.language as tle

@triton.jit
def kernel(y, n):
    i = tl.arange(0, 256)
    buffer = tle.gpu.alloc([256], tl.int32, init_value=i)
    for _ in range(n):
        tl.store(y + i, tle.cumsum(tl.load(tle.gpu.local_ptr(buffer, (255 - i,))))[0])

y, x = torch.zeros(256, dtype=torch.int32), torch.arange(256).flip(0)
with emulate("dcu"):
    compiled = kernel[(1,)](y, 2)
    try:
        kernel[(1,)](y, 2, wasp_enabled=True)
    except triton.CompilationError as error:
        print("use wasp_enabled=False" in str(error), compiled.metadata.num_stages, end=" ")
print(y.tolist() == (x.cumsum(0) - x).tolist(), "row_shr" in compiled.asm["amdgcn"])
"""


@pytest.mark.parametrize("backend", ["hip", "hcu"])
@pytest.mark.parametrize(
    "arch", ["gfx926", "gfx928", "gfx92a", "gfx936", "gfx938", "gfx946", "gfx942:xnack-"]
)
def test_hygon_is_known_by_its_arch(backend, arch):
    assert Hcu.supports(GPUTarget(backend, arch, 64))


@pytest.mark.parametrize("gpu", [("hip", "gfx1100", 32), ("hip", "gfx950", 64), ("maca", 80, 64)])
def test_other_targets_are_left_alone(gpu):
    assert not Hcu.supports(GPUTarget(*gpu))


@pytest.mark.parametrize(
    "name, backend, arch, dpp", [("hcu", "hcu", "gfx936", True), ("amd", "hip", "gfx926", False)]
)
def test_a_kernel_runs_through_the_stand_in(tmp_path, name, backend, arch, dpp):
    assert (
        run_python(STAND_IN.format(backend=backend, arch=arch, name=name), tmp_path) == f"True 1 True {dpp}"
    )


def test_a_triton_that_is_too_old_names_one_that_works(tmp_path):
    program = "import triton\ntriton.__version__ = '3.3.0+das.opt1.dtk2604'\nimport triton_tle.language"
    error = run_python(program, tmp_path)
    assert "found Triton 3.3.0+das.opt1.dtk2604" in error and "Hygon: triton 3.5.1+das" in error
