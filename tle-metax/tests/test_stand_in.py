"""What MetaX's own Triton does differently from stock Triton."""

import sys
from pathlib import Path
from unittest import mock

import pytest
import torch
import triton
import triton.language as tl

import tle_ops
import triton_tle.language as tle
from tle_emulator import emulate
from tle_metax import Metax
from tle_metax._lowering import Maca
from tle_testing.errors import refused
from tle_testing.kernels import places, run_halves, run_ring_beside_loads

sys.path.insert(0, str(Path(__file__).parent))
from metax_stand_in import metax_triton

pytestmark = pytest.mark.compiler


@pytest.fixture(autouse=True)
def stand_in(monkeypatch, tmp_path):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    with emulate("metax"), metax_triton():
        yield


@pytest.mark.parametrize("options", [{}, {"num_stages": 4, "pipeline": "cpasync"}])
def test_a_dot_on_a_ring_is_kept_from_the_pipeliner(options):
    assert run_ring_beside_loads(**options).metadata.num_stages == 1


def test_a_pipeliner_that_cannot_be_stopped_is_caught():
    with mock.patch.object(Metax, "unpipelined", lambda *_: {}), refused("Triton copied", "ring.slot"):
        run_ring_beside_loads()


def test_a_loop_without_tle_is_still_pipelined():
    @triton.jit
    def kernel(a, c, steps):
        sums = tle.cumsum(tl.full([32, 32], 1.0, tl.float32), 1)[0]
        for step in range(steps):
            sums = tl.dot(tl.load(a + step * 1024 + places(32, 32)), tl.full([32, 32], 1, tl.float16), sums)
        tl.store(c + places(32, 32), sums)

    a, c = torch.ones(5, 32, 32).half(), torch.zeros(32, 32)
    compiled = kernel[(1,)](a, c, 3)
    assert torch.equal(c, torch.arange(96.0, 128).expand(32, 32))
    assert compiled.asm["ttgir"].count("tt.load") == 3


def test_bfloat16_atomics(monkeypatch, tmp_path):
    run_halves(torch.bfloat16)
    monkeypatch.setattr(Maca, "word_atomics", False)
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "broken"))
    with pytest.raises(RuntimeError, match="LLVM Translation failed"):
        run_halves(torch.bfloat16)


def test_a_kernel_of_too_many_threads_compiles_with_a_warning():
    @triton.jit
    def kernel(y):
        tl.store(y, tle.cumsum(tl.arange(0, 8))[1])

    y = torch.zeros(1, dtype=torch.int32)
    with pytest.warns(UserWarning, match="1024 threads.*launch only 512.*num_warps=8") as seen:
        kernel.warmup(y, grid=(1,), num_warps=16)
    assert seen[0].filename == __file__
    with pytest.raises(triton.OutOfResources, match="threads"):
        kernel[(1,)](y, num_warps=16)
    kernel[(1,)](y, num_warps=8)
    assert y == 28


def test_the_largest_operators_launch():
    keys, logits = torch.randint(0, 256, (100_000,)), torch.randn(1, 128256)
    assert torch.equal(tle_ops.bincount(keys, 256), keys.bincount())
    assert torch.equal(tle_ops.topk(logits, 1024).values, logits.topk(1024).values)
