"""The vendors' wheels of the first release, in `wheels/`, must work with every later frontend."""

import zipfile
from pathlib import Path

import pytest

from tle_testing.source import run_python

pytestmark = [pytest.mark.compiler, pytest.mark.packaging]

PROGRAM = """
import sys
# An editable install would win over the wheel that is unpacked beside the script.
sys.meta_path[:] = [f for f in sys.meta_path if "editable" not in repr(f) or VENDOR not in repr(f)]
import torch, triton, triton.language as tl, triton_tle.language as tle

@triton.jit
def kernel(keys, starts, x, y):
    counts = tle.gpu.alloc([128], tl.int32, init_value=0)
    tl.atomic_add(tle.gpu.local_ptr(counts, (tl.load(keys + tl.arange(0, 512)),)), 1)
    tl.store(starts + tl.arange(0, 64), tle.extract_tile(tle.cumsum(counts.load())[0], 1, [64]))

    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    staged = tle.gpu.alloc([64, 64], tl.float16)
    tle.gpu.copy(x + at, staged, [64, 64])
    block = tl.make_tensor_descriptor(x, [64, 64], [64, 1], [64, 64]).load([0, 0]) if XE else tl.load(x + at)
    tl.store(y + at, tl.dot(staged.load(), block))

torch.manual_seed(0)
keys, x = torch.randint(128, [512], dtype=torch.int32), torch.randint(4, [64, 64]).half()
compiled = kernel[(1,)](keys, starts := torch.zeros(64, dtype=torch.int32), x, y := torch.zeros(64, 64))
assert starts.tolist() == [(keys < key).sum() for key in range(64, 128)]
assert torch.equal(y, x.float() @ x.float())
print(sys.modules[VENDOR].__file__, MARK in compiled.asm["llir"])
"""
#: What only the wheel's own passes or lowering can have put in the kernel.
MARKS = {"nvidia": "cp.async", "hcu": "update.dpp", "metax": "llvm.mxc.", "intel": "LSC2DBlockRead"}


@pytest.mark.parametrize("vendor", MARKS)
def test_a_wheel_of_interface_1(tmp_path, vendor):
    with zipfile.ZipFile(
        Path(__file__).with_name("wheels") / f"tle_{vendor}-0.1.0-py3-none-any.whl"
    ) as wheel:
        wheel.extractall(tmp_path)
    program = PROGRAM.replace("VENDOR", repr(f"tle_{vendor}")).replace("MARK", repr(MARKS[vendor]))
    output = run_python(program.replace("XE", str(vendor == "intel")), tmp_path, TLE_EMULATE=vendor)
    assert output == f"{tmp_path}/tle_{vendor}/__init__.py True"
