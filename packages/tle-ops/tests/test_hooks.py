"""The operators under Triton's hooks, which see a kernel's arguments as JSON."""

import collections

import pytest
import torch
import triton

import tle_ops
from tle_ops import _warmup
from tle_ops._bincount import launch as bincount
from tle_ops._moe import launch as moe
from tle_ops._topk import exchange, plan

pytestmark = [pytest.mark.compiler, pytest.mark.usefixtures("one_target")]


@pytest.fixture
def kernels(monkeypatch, retune):
    """The names of all kernels. They start uncompiled, since only a compilation calls the hooks."""
    retune(plan, HELD_LENGTH=128, HELD_SIZES=(128,), LENGTHS=(512,), MAX_K=16, TILE=256)
    retune(moe, THREADS=32, RECOUNT=8)
    retune(bincount, THREADS=32)
    values = [value for module in (*_warmup._PLANNERS, exchange) for value in vars(module).values()]
    found = [value for value in values if isinstance(value, triton.JITFunction)]
    for kernel in found:
        monkeypatch.setattr(kernel, "device_caches", collections.defaultdict(kernel.create_binder))
    return {kernel.__name__ for kernel in found}


@pytest.mark.usefixtures("one_rank")
def test_every_kernel_is_right_when_preloaded_from_a_hooks_data(device, monkeypatch, kernels):
    compiled, launched = set(), set()

    def preload(fn, compile, is_manual_warmup, **_):
        if not is_manual_warmup:
            fn.jit_function.preload(compile["specialization_data"])
        return not is_manual_warmup

    monkeypatch.setattr(triton.knobs.runtime, "jit_cache_hook", preload)
    monkeypatch.setattr(triton.knobs.runtime, "jit_post_compile_hook", lambda fn, **_: compiled.add(fn.name))
    monkeypatch.setattr(triton.knobs.runtime, "launch_enter_hook", lambda at: launched.add(at.get()["name"]))
    x = torch.randperm(512, device=device).int()
    assert torch.equal(tle_ops.sharded_topk(x, 2).values, x.topk(2).values)
    assert torch.equal(tle_ops.topk(x, 300).values, x.topk(300).values)
    assert torch.equal(tle_ops.topk(x[:128], 8, sorted=False).values.sum(), x[:128].topk(8).values.sum())
    assert torch.equal(tle_ops.cumsum(x, 0), x.cumsum(0))
    for bins in 512, 600:
        assert torch.equal(tle_ops.bincount(x, bins), x.bincount(minlength=bins))
    assert tle_ops.moe_align_block_size(x % 2, 128, 2)[1].tolist() == [0, 0, 1, 1, -1, -1]
    assert tle_ops.topk(x[:, None].repeat(1, 8), 1, 0).indices.unique() == x.argmax()
    row = x[None, :100].float()
    assert tle_ops.select(row, 1) == tle_ops.sample(row, top_k=1) == tle_ops.route(row, 1)[1] == row.argmax()
    assert tle_ops.mask_logits(row, 2).isfinite().sum() == 2
    assert compiled == launched == kernels


def test_a_hook_that_forbids_compiling_gives_an_error(device, monkeypatch, kernels):
    monkeypatch.setattr(triton.knobs.runtime, "jit_cache_hook", lambda **_: True)
    with pytest.raises(RuntimeError, match="jit_cache_hook kept the kernel 'scan' from being compiled"):
        tle_ops.cumsum(torch.ones(4, device=device), 0)
