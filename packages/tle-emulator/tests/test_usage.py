"""The three ways to turn the emulator on, and what a script can do under it."""

import os
import subprocess
import sys

import pytest
import torch
import triton
import triton.language as tl
from plain_kernels import add_kernel

from tle_emulator import DeviceAssertionError, EmulatorError, emulate

VENDORS = pytest.mark.parametrize("gpu", ["nvidia", "amd"])

SCRIPT = """
import torch, triton, triton.language as tl

DEVICE = triton.runtime.driver.active.get_active_torch_device()

@triton.jit
def count(out):
    tl.store(out + tl.arange(0, 4), tl.arange(0, 4))

def test_count():
    out = torch.zeros(4, device=DEVICE)
    print(count[(1,)](out).metadata.target.arch, out.tolist())
"""


def python(*arguments, **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "TLE_EMULATE"}
    return subprocess.run(
        [sys.executable, *arguments], env=inherited | environment, capture_output=True, text=True
    )


def test_the_environment_variable_wins_over_a_real_gpu(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(f"import torch\ntorch.cuda.is_available = lambda: True\n{SCRIPT}\ntest_count()")
    result = python(str(script), TLE_EMULATE="amd:gfx90a")
    assert result.stdout == "gfx90a [0.0, 1.0, 2.0, 3.0]\n", result.stderr


def test_the_pytest_option(tmp_path):
    (tmp_path / "test_script.py").write_text(SCRIPT)
    result = python("-m", "pytest", "-s", "--tle-emulate=nvidia:sm_80", str(tmp_path))
    assert "80 [0.0, 1.0, 2.0, 3.0]" in result.stdout, result.stdout + result.stderr


def test_an_unknown_target_lists_the_known_ones():
    assert (
        "TLE_EMULATE: cannot emulate 'nvidia:sm_1'"
        in python("-c", "import triton", TLE_EMULATE="nvidia:sm_1").stderr
    )
    with pytest.raises(ValueError, match="expected one of nvidia:sm_90"):
        emulate("cuda")


def test_importing_triton_loads_nothing_heavy():
    modules = python("-c", "import sys, triton; print(*sys.modules)").stdout.split()
    assert "tle_emulator._backend.driver" in modules
    assert not {"llvmlite", "torch", "tle_emulator._runtime"} & set(modules)


def test_blocks_nest_and_each_target_gets_its_own_kernel():
    x = torch.ones(8)

    def arch():
        return add_kernel[(1,)](x, x, torch.empty(8), 8, 8).metadata.target.arch

    with emulate("nvidia"):
        with emulate("amd"):
            assert arch() == "gfx942"
        assert arch() == 90


def test_bad_launches_are_refused():
    x = torch.ones(8)
    with emulate("amd"):
        with pytest.raises(EmulatorError, match="needs CPU tensors, but y is on meta"):
            add_kernel[(1,)](x, x.to("meta"), x, 8, 8)
        with pytest.raises(EmulatorError, match="grid"):
            add_kernel[(1, 70000)](x, x, x, 8, 8)
        with pytest.raises(triton.OutOfResources, match="threads"):
            add_kernel[(1,)](x, x, x, 8, 8, num_warps=32)
        add_kernel[(0,)](x, x, x, 8, 8)
    assert x.sum() == 8


@triton.jit
def arguments_kernel(out, pair, flag, half: tl.float16, wide: tl.float64, nothing, one):
    tl.store(out, pair[0] + tl.load(pair[1]) + flag.to(tl.int32) + half + wide + one)


@VENDORS
def test_every_kind_of_argument(gpu):
    out = torch.zeros(1, dtype=torch.float64)
    wrapped = triton.reinterpret(torch.tensor([-1], dtype=torch.int8), tl.uint8)
    with emulate(gpu):
        arguments_kernel[(1,)](out, (-1000, wrapped), True, 0.5, 0.1, None, 1)
    assert out.item() == -1000 + 255 + 1 + 0.5 + 0.1 + 1


def test_autotuning_picks_the_least_work_and_do_bench_runs():
    tuned = triton.autotune([triton.Config({"BLOCK": size}) for size in (16, 1024)], key=["n"])(add_kernel)
    x, out = torch.randn(2, 4096)

    def launch():
        tuned[lambda meta: (4096 // meta["BLOCK"],)](x, x, out, 4096)

    with emulate("nvidia"):
        assert triton.testing.do_bench(launch, warmup=1, rep=1) > 0
    assert tuned.best_config.kwargs == {"BLOCK": 1024}
    assert torch.equal(out, 2 * x)


@triton.jit(debug=True)
def talking_kernel(x):
    v = tl.load(x + tl.arange(0, 256))
    tl.device_print("value", v, v.to(tl.int64) << 33)
    tl.device_assert(v < 256, "too large")


@VENDORS
def test_print_and_assert(gpu, capsys):
    with emulate(gpu):
        talking_kernel[(2,)](torch.arange(256.0))
        lines = capsys.readouterr().out.splitlines()
        assert len(lines) == len(set(lines)) == 2 * 2 * 256
        assert "pid (1, 0, 0) idx ( 77) value: (operand 0) 77.000000" in lines
        assert f"pid (0, 0, 0) idx (255) value: (operand 1) {255 << 33}" in lines
        with pytest.raises(DeviceAssertionError, match=r"(?s)too large.*tl.device_assert"):
            talking_kernel[(1,)](torch.arange(256.0) + 1)


def test_the_interpreter_cannot_stand_in_for_the_emulator(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    with pytest.raises(EmulatorError, match="TRITON_INTERPRET"), emulate("nvidia"):
        pass
