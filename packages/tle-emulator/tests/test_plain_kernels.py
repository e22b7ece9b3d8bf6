"""Stock Triton's output, so that the emulator is held to something other than TLE's own lowering."""

import pytest
import torch
from plain_kernels import CASES, assert_close, run_case

from tle_emulator import emulate
from tle_emulator._targets import TARGETS


@pytest.mark.parametrize(
    ("gpu", "name"),
    [
        pytest.param(target.name, name, marks=pytest.mark.model(gpu=target.name))
        for target in TARGETS
        for name in CASES
        if target.name.startswith(CASES[name][2])
    ],
)
def test_matches_torch(gpu, name):
    with emulate(gpu):
        assert_close(*run_case(name, "cpu"), CASES[name][1])


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available() or bool(torch.version.hip), reason="needs an NVIDIA GPU")
@pytest.mark.parametrize("name", CASES)
def test_matches_a_real_gpu(name):
    gpu = "nvidia:sm_{}{}".format(*torch.cuda.get_device_capability())
    if gpu not in [known.name for known in TARGETS] or not gpu.startswith(CASES[name][2]):
        pytest.skip(f"the case is not emulated for {gpu}")
    real, _ = run_case(name, "cuda")
    with emulate(gpu):
        emulated, _ = run_case(name, "cpu")
    assert_close(emulated, real, CASES[name][1])
