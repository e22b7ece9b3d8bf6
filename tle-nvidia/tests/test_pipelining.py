"""Loops that only read buffers keep Triton's pipelining. Each kernel is also run."""

import re

import pytest
import torch
import triton
import triton.experimental.tle.language as tle
import triton.language as tl
from triton.backends.nvidia.compiler import CUDABackend

from tle_testing.kernels import places
from triton_tle import ir
from triton_tle._passes.carriers.check import symbol_of

pytestmark = [pytest.mark.compiler, pytest.mark.target("emulate:nvidia")]


def is_pipelined(kernel):
    return "cp.async.c" in kernel.asm["ptx"] and "async_copy" in kernel.asm["ttgir"].partition("scf.for")[2]


def reasons(kernel):
    return " ".join(note["why"] for note in kernel.metadata.tle_slow_paths if "loop" in note["what"])


@pytest.mark.parametrize("stages", [None, 2])
def test_a_matmul_that_looks_its_weights_up(target, stages):
    @triton.jit
    def kernel(codes, x, levels, y, steps, STAGES: tl.constexpr):
        table = tle.gpu.alloc([16], tl.float16)
        tle.gpu.copy(levels + tl.arange(0, 16), table, [16])
        sums = tl.zeros([64, 32], tl.float32)
        for step in tl.range(steps, num_stages=STAGES):
            index = tl.load(codes + step * 2048 + places(64, 32))
            weights = tl.load(tle.gpu.local_ptr(table, (index,)))
            sums = tl.dot(weights, tl.load(x + step * 1024 + places(32, 32)), sums)
        table.store(0)
        tl.store(y + places(64, 32), sums + tl.sum(table.load()))

    codes, y = target.randint(0, 16, 4, 64, 32, dtype=torch.uint8), target.zeros(64, 32, dtype=torch.float32)
    x, levels = (target.randint(-3, 4, *shape, dtype=torch.float16) for shape in ((4, 32, 32), (16,)))
    compiled = kernel[(1,)](codes, x, levels, y, 4, stages)
    target.expect(y, (levels[codes.long()].float() @ x.float()).sum(0), 0)
    assert is_pipelined(compiled) and not reasons(compiled)
    # A `wgmma` that ran on would read its weights from registers that the next iteration overwrites.
    waits = re.findall(r"wgmma\.wait_group\.sync\.aligned (\d)", compiled.asm["ptx"])
    assert set(waits) == ({"0"} if compiled.metadata.target.arch == 90 else set())


@pytest.mark.parametrize(
    "stages, branch, reason", [(0, False, "fewer than 2 stages"), (3, True, "in a branch")]
)
def test_a_hint_that_triton_passes_over_is_warned_of(target, stages, branch, reason):
    @triton.jit
    def kernel(x, y, steps, STAGES: tl.constexpr, BRANCH: tl.constexpr):
        i, total = tl.arange(0, 512), tl.zeros([512], tl.int32)
        for step in tl.range(steps, num_stages=STAGES):
            if not BRANCH or step != 1:
                total += tle.load(x + step * 512 + i, is_async=True)
        tl.store(y + i, total)

    x, y = target.randint(0, 99, 3, 512), target.zeros(512)
    with pytest.warns(UserWarning, match=reason):
        compiled = kernel[(1,)](x, y, 3, stages, branch)
    target.expect(y, x[:: 1 + branch].sum(0))
    assert "cp.async" not in compiled.asm["ptx"]


@triton.jit
def gather_pages(x, pages, y, steps, STAGES: tl.constexpr, WIDTH: tl.constexpr):
    """The pipeliner reads the table early, also for iterations that never come."""
    i, total = tl.arange(0, WIDTH), tl.zeros([WIDTH], tl.int32)
    table = tle.gpu.alloc([4], tl.int32)
    tle.gpu.copy(pages + tl.arange(0, 4), table, [4])
    for step in tl.range(steps, num_stages=STAGES):
        total += tl.load(x + tl.load(tle.gpu.local_ptr(table, (step,))) * WIDTH + i)
        if step > 1:
            total += tl.load(tle.gpu.local_ptr(table, (step - 2 + i % 2,)))
    tl.store(y + i, total)


def run_pages(target, steps, stages=3, width=512):
    x, pages, y = target.randint(0, 99, 4, width), target.randperm(4), target.zeros(width)
    compiled = gather_pages[(1,)](x, pages, y, steps, stages, width)
    extra = sum(pages[step - 2 : step].repeat(width // 2) for step in range(2, steps))
    target.expect(y, x[pages[:steps].long()].sum(0) + extra)
    return compiled


def test_an_early_read_stays_in_its_buffer(target):
    for steps in (0, 2, 4):
        assert is_pipelined(run_pages(target, steps))


def test_stages_that_do_not_fit_are_given_up(target):
    with pytest.warns(UserWarning, match="do not fit in shared memory"):
        compiled = run_pages(target, 4, stages=34, width=2048)
    assert "cp.async" not in compiled.asm["ptx"]


def test_a_triton_that_moves_a_read_past_its_loop_does_not_get_to_pipeline(target, monkeypatch, tmp_path):
    def close_early(module):
        pins = {symbol_of(op): op for op in ir.walk(module.root)}
        if "tle.close" in pins:
            ir.detach(pins["tle.close"])
            ir.Builder(pins["tle.open"].next_op).insert(pins["tle.close"])

    stock = CUDABackend.make_ttgir
    monkeypatch.setattr(
        CUDABackend, "make_ttgir", staticmethod(lambda *args: ir.rewritten(stock(*args), close_early))
    )
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    with pytest.warns(UserWarning, match="moved a read"):
        assert not is_pipelined(run_pages(target, 4, stages=2))


@pytest.mark.parametrize("slots", [1, 2])
def test_a_loop_that_reads_a_staged_factor(target, slots):
    @triton.jit
    def kernel(a, b, y, steps, SLOTS: tl.constexpr):
        left = tle.gpu.alloc([SLOTS, 64, 32], tl.float16)
        for slot in tl.static_range(SLOTS):
            tle.gpu.copy(a + slot * 2048 + places(64, 32), left.slot(slot), [64, 32])
        sums = tl.zeros([64, 32], tl.float32)
        for step in range(steps):
            sums = tl.dot(left.slot(step % SLOTS).load(), tl.load(b + step * 1024 + places(32, 32)), sums)
        tl.store(y + places(64, 32), sums)

    a, b = (target.randint(-3, 4, *shape, 32, dtype=torch.float16) for shape in ((slots, 64), (4, 32)))
    compiled = kernel[(1,)](a, b, y := target.zeros(64, 32, dtype=torch.float32), 4, slots)
    target.expect(y, (a.repeat(4 // slots, 1, 1).float() @ b.float()).sum(0), 0)
    loop = compiled.asm["ttgir"].partition("scf.for")[2].partition("scf.yield")[0]
    assert "async_copy" in loop and "cp.async.wait_group" not in loop


@pytest.mark.filterwarnings("error")
def test_a_loop_that_feeds_itself_through_global_memory_stays_in_order(target):
    @triton.jit
    def kernel(x, steps):
        table = tle.gpu.alloc([4], tl.float16, init_value=1.0)
        for step in range(steps):
            ones = tl.load(tle.gpu.local_ptr(table, (places(16, 16) % 4,)))
            at = x + step * 256 + places(16, 16)
            tl.store(at + 256, (tl.dot(ones, tl.load(at)) / 8).to(tl.float16))
            tl.debug_barrier()

    x = target.zeros(4, 256, dtype=torch.float16) + 1
    compiled = kernel[(1,)](x, 3)
    target.expect(x, (2 ** torch.arange(4))[:, None].expand(4, 256))
    assert not is_pipelined(compiled) and reasons(compiled)
