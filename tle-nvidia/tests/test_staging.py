"""Which engines move and read tiles. Each kernel is also run."""

import importlib
import re
from pathlib import Path

import pytest
import torch
import triton
import triton.experimental.tle.language as tle
import triton.language as tl
from conformance.test_staging import run_ring
from triton.tools.tensor_descriptor import TensorDescriptor

pytestmark = [pytest.mark.compiler, pytest.mark.target("emulate:nvidia")]

TILE_BYTES = 64 * 64 * 2


def count(kernel, pattern):
    return len(re.findall(pattern, kernel.asm["ptx"]))


def hopper(kernel):
    return kernel.metadata.target.arch == 90


@pytest.mark.parametrize("descriptors", [False, True])
def test_a_ring_is_filled_by_an_engine_and_read_in_place(target, descriptors):
    kernel = run_ring(target, 2, False, descriptors)
    if kernel.metadata.target.arch > 90:
        pytest.skip("Blackwell's dots read a copy")
    loop = re.search(r"(?s)scf\.for.*scf\.yield", kernel.asm["ttgir"])[0]
    assert "ttg.local_alloc" not in loop and "ttg.local_store" not in loop and "tt.load" not in loop
    assert kernel.metadata.shared <= 6 * TILE_BYTES + 128
    assert bool(count(kernel, r"cp\.async\.bulk\.tensor")) == (descriptors and hopper(kernel))
    assert bool(count(kernel, r"cp\.async\.cg.*0x10")) == (not descriptors or not hopper(kernel))
    if hopper(kernel):
        assert count(kernel, r"wgmma\.wait_group\.sync\.aligned 1") == 1 and "ttg.local_load" not in loop
    else:
        assert count(kernel, "ldmatrix")


def test_a_copy_out_takes_the_buffer_itself_and_is_waited_for_by_the_next_write(target):
    @triton.jit
    def kernel(x, out):
        at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
        ring = tle.gpu.alloc([2, 64, 64], tl.float16)
        first = tl.load(x + at)
        for step in range(5):
            ring.slot(step % 2).store(first + step.to(tl.float16))
            tle.gpu.copy(ring.slot(step % 2), out, [64, 64], [step * 64, 0])

    x, y = target.randint(0, 99, 64, 64, dtype=torch.float16), target.zeros(5, 64, 64, dtype=torch.float16)
    compiled = kernel[(1,)](x, TensorDescriptor.from_tensor(y.view(-1, 64), [64, 64]))
    target.expect(y, x.cpu() + torch.arange(5)[:, None, None])
    if hopper(compiled):
        assert compiled.metadata.shared == 2 * TILE_BYTES
        assert count(compiled, r"cp\.async\.bulk\.wait_group\.read 1")


@pytest.mark.parametrize(
    "other, offset, engine", [(0, 0, True), (-0.0, 0, False), (7, 0, False), (0, 1, False)]
)
def test_only_aligned_copies_with_a_fill_of_zero_are_asynchronous(target, other, offset, engine):
    @triton.jit
    def kernel(x, y, OTHER: tl.constexpr, OFFSET: tl.constexpr):
        i = tl.arange(0, 2048)
        buffer = tle.gpu.alloc([2048], tl.float16)
        fill = tl.full([2048], OTHER, tl.int16).to(tl.float16, bitcast=True)
        tle.gpu.copy(x + OFFSET + i, buffer, [2048], mask=i < 1024, other=fill)
        tl.store(y + i, buffer.load())

    x, y = target.randn(1025, dtype=torch.float16), target.zeros(2048, dtype=torch.float16)
    compiled = kernel[(1,)](x, y, torch.tensor(other).half().view(torch.int16).item(), offset)
    target.expect(y, torch.nn.functional.pad(x[offset:][:1024], (0, 1024), value=other))
    assert bool(count(compiled, r"cp\.async\.c")) == engine


@pytest.mark.parametrize("gathered", [False, True])
def test_a_thread_that_gathers_wide_rows_loads_few_indices(target, gathered):
    @triton.jit
    def kernel(x, rows, y, GATHERED: tl.constexpr):
        down, across = tl.arange(0, 32), tl.arange(0, 256)[None, :]
        tile = tle.gpu.alloc([32, 256], tl.float16)
        chosen = tl.load(rows + down) if GATHERED else down
        tle.gpu.copy(x + chosen[:, None] * 256 + across, tile, [32, 256], mask=chosen[:, None] >= 0)
        tl.store(y + down[:, None] * 256 + across, tile.load())

    x, y = target.randn(40, 256, dtype=torch.float16), target.zeros(32, 256, dtype=torch.float16)
    rows = target.randint(-9, 40, 32)
    compiled = kernel[(1,)](x, rows, y, gathered)
    target.expect(y, torch.where(rows[:, None] >= 0, x[rows], 0) if gathered else x[:32])
    assert count(compiled, r"cp\.async\.cg") == 8
    assert ("threadsPerWarp = [4, 8]" in compiled.asm["ttgir"]) == gathered
    assert count(compiled, r"ld\.global") == 2 * gathered


@pytest.mark.parametrize("hint", ["none", "is_async", "memory_space"])
@pytest.mark.parametrize("in_loop", [False, True])
def test_hints_take_effect(target, hint, in_loop):
    @triton.jit
    def kernel(x, y, steps, HINT: tl.constexpr, IN_LOOP: tl.constexpr):
        i, total = tl.arange(0, 1024), tl.zeros([1024], tl.int32)
        for step in range(steps if IN_LOOP else 1):
            value = tle.load(x + step * 1024 + i, is_async=HINT == "is_async")
            total += tle.gpu.memory_space(value, "shared_memory" if HINT == "memory_space" else "register")
        tl.store(y + i, total)

    x, y = target.randint(0, 99, 3, 1024), target.zeros(1024)
    compiled = kernel[(1,)](x, y, 3, hint, in_loop)
    target.expect(y, x.sum(0) if in_loop else x[0])
    assert bool(count(compiled, r"cp\.async\.cg")) == (hint != "none")


@pytest.fixture
def benchmark_module(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    return importlib.import_module


@pytest.mark.gpu
def test_the_benchmarks_matmul(target, device, benchmark_module):
    contest = benchmark_module("matmul").contest(device, 1024)
    for form in ("TLE, pointers", "TLE, descriptors"):
        assert contest.check(next(iter(contest.forms[form].values())))


def test_the_benchmarks_attention_splits_its_first_dots_over_both_warp_groups(
    target, device, benchmark_module
):
    if triton.runtime.driver.active.get_current_target().arch != 90:
        pytest.skip("its buffers are sized for Hopper")
    contest = benchmark_module("sparse_attention").contest(device, 2, 256)
    run = contest.forms["TLE"]["64 rows, 2 slots"]
    assert contest.check(run)
    assert count(run(), r"wgmma\.mma_async\S*m64n32k16") == 576 // 16
