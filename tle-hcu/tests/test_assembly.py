"""The instructions that kernels get from AMD's code generator. Each kernel is also run."""

import re

import pytest
import torch
import triton
import triton.experimental.tle.language as tle
import triton.language as tl
from triton._C.libtriton import passes

import tle_hcu
from tle_testing.kernels import run_swap_of_halves

pytestmark = [pytest.mark.compiler, pytest.mark.target("emulate:hcu")]


def count(kernel, pattern):
    return len(re.findall(rf"(?m)^\s+{pattern}", kernel.asm["amdgcn"]))


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("buffer_ops", [False, True])
def test_a_local_store_is_an_lds_write(target, monkeypatch, buffer_ops, masked):
    """FlagTree 972."""
    monkeypatch.setenv("AMDGCN_USE_BUFFER_OPS", str(int(buffer_ops)))
    compiled = run_swap_of_halves(target, masked)
    assert count(compiled, "ds_write") == count(compiled, "ds_write_b128") == 1
    assert count(compiled, "ds_read") == count(compiled, "ds_read_b128") == 1
    # The one store that is left is that of the result.
    assert count(compiled, "(buffer|global|flat)_store") == 1
    assert count(compiled, "buffer_store") == buffer_ops


@triton.jit
def add_sum_unless_odd(counter, x, step):
    if step % 2 == 1:
        return
    tl.atomic_add(counter, tl.sum(tl.load(x + tl.arange(0, 1024))))


def run_helper_in_a_loop(target):
    @triton.jit
    def kernel(x, y, steps):
        counter = tle.gpu.local_ptr(tle.gpu.alloc([1], tl.int32, init_value=0), (0,))
        for step in range(steps):
            add_sum_unless_odd(counter, x, step)
        tl.store(y, tl.load(counter))

    y = target.zeros(1)
    compiled = kernel[(1,)](target.zeros(1024) + 1, y, 5)
    target.expect(y, [3 * 1024])
    return compiled.asm["amdgcn"]


@pytest.mark.parametrize("late_inliner", [True, False])
def test_helpers_are_inlined(target, monkeypatch, late_inliner):
    """Triton's first inliner cannot put an early return in a loop, and a host may have no second."""
    monkeypatch.setenv("TRITON_ALWAYS_COMPILE", "1")
    if not late_inliner:
        monkeypatch.setattr(passes.gluon, "add_inliner", lambda manager: None)
    assert not re.search("dynlds|s_swappc", run_helper_in_a_loop(target))


def test_without_that_a_helper_would_look_up_its_lds(target, monkeypatch, tmp_path):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(passes.gluon, "add_inliner", lambda manager: None)
    monkeypatch.setattr(tle_hcu, "inlining_helpers", lambda stage: stage)
    assert "dynlds" in run_helper_in_a_loop(target)


@triton.jit(noinline=True)
def last_of_own_buffer(seed):
    mine = tle.gpu.alloc([512], tl.int32, init_value=tl.arange(0, 512) * seed)
    return tl.load(tle.gpu.local_ptr(mine, (511,)))


def test_a_noinline_helper_stays_a_call_and_is_told_where_its_buffer_is(target):
    @triton.jit
    def kernel(y, seed):
        tl.store(y, last_of_own_buffer(seed))

    y = target.zeros(1)
    compiled = kernel[(1,)](y, 3)
    target.expect(y, [3 * 511])
    assert count(compiled, "s_swappc") == 1 and "dynlds" not in compiled.asm["amdgcn"]


@pytest.mark.parametrize(
    "dtype, add",
    [(torch.int32, "u32"), (torch.float16, "f16"), (torch.float32, "f32"), (torch.float64, "f64")],
)
def test_a_scan_adds_its_own_type_and_uses_dpp_where_it_may(target, dtype, add):
    @triton.jit
    def kernel(x, y):
        tl.store(y + tl.arange(0, 64), tle.cumsum(tl.load(x + tl.arange(0, 64)))[0])

    x, y = target.randint(0, 9, 64, dtype=dtype), target.zeros(64, dtype=dtype)
    compiled = kernel[(1,)](x, y, num_warps=1)
    target.expect(y, x.cumsum(0) - x)
    assert count(compiled, f"v_add_{add}") >= 6
    moves = set(re.findall(r"row_\w+:\d+", compiled.asm["amdgcn"])) - {"row_mask:0"}
    dpp = {"row_shr:1", "row_shr:2", "row_shr:4", "row_shr:8", "row_bcast:15", "row_bcast:31"}
    assert moves == (set() if compiled.metadata.target.arch in ("gfx908", "gfx926") else dpp)


def test_more_than_64_kib_is_refused(target):
    @triton.jit
    def kernel(y, N: tl.constexpr):
        last = tle.gpu.local_ptr(tle.gpu.alloc([N], tl.int8), (N - 1,))
        tl.store(last, 7)
        tl.store(y, tl.load(last))

    y = target.zeros(1)
    kernel[(1,)](y, 65536)
    target.expect(y, [7])
    with pytest.raises(triton.OutOfResources, match="Required: 65537, limit: 65536"):
        kernel[(1,)](y, 65537)
