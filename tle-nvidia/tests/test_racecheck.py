"""The conformance suite under NVIDIA's own race detector."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tle_testing.source import module_from

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.target("emulate:nvidia"),
    pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer"),
]

ROOT = Path(__file__).parents[2]
RACY = """
@triton.jit
def racy(y):
    i = tl.arange(0, 256)
    buffer = tle.gpu.alloc([256], tl.int32, init_value=i, sync="manual")
    tl.store(y + i, tl.load(tle.gpu.local_ptr(buffer, (255 - i,))))

if __name__ == "__main__":
    import torch
    racy[(1,)](torch.zeros(256, dtype=torch.int32, device="cuda"))
    torch.cuda.synchronize()
"""


def racecheck(*arguments):
    # torch's own kernels have C++ names, and would take most of the time.
    tool = ["compute-sanitizer", "--tool", "racecheck", "--kernel-name-exclude", "kns=_Z"]
    environment = {key: value for key, value in os.environ.items() if not key.startswith("PYTEST")}
    command = [*tool, sys.executable, *arguments]
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


def test_it_sees_a_race_in_a_tle_buffer(target, tmp_path):
    assert "Race reported between" in racecheck(module_from(RACY, tmp_path / "racy.py").__file__).stdout


FILES = [*sorted(ROOT.glob("common/conformance/test_*.py")), Path(__file__).with_name("test_staging.py")]
#: The first two launch nothing on this target, and the last has a named barrier.
LEFT_OUT = ("test_device_library.py", "test_portable.py", "test_selftest.py")
#: The tool reports false races across named barriers, and hangs on a cluster's barrier beside partitions.
SUPPORTED = "not (named_barriers or all_meet or beside_a_peer)"


@pytest.mark.parametrize("file", [str(path.relative_to(ROOT)) for path in FILES if path.name not in LEFT_OUT])
def test_it_finds_none_in_the_suite(target, file, tmp_path, monkeypatch):
    if "rounding" in file:  # A cached kernel's warnings name the file that it was first compiled from.
        monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    result = racecheck("-m", "pytest", "-q", file, "--tle-target=nvidia", "-k", SUPPORTED)
    output = result.stdout[-4000:]
    assert result.returncode == 0 and not re.search(r"\d+ (failed|error\b)", output), output
    assert " passed" in output and "RACECHECK SUMMARY: 0 hazards" in output, output


@pytest.mark.parametrize("name", ["matmul", "attention", "cluster_histogram"])
def test_it_finds_none_in_a_tutorial(target, name):
    output = racecheck(f"packages/tle-ops/tutorials/{name}.py").stdout[-4000:]
    assert "matches torch" in output and "RACECHECK SUMMARY: 0 hazards" in output, output
