"""What the operators ask of each vendor: programs that its runtime launches, and waits that end."""

import pytest
import torch
import triton

import tle_ops
from tle_ops import _device, _launch
from tle_ops._cumsum import plan
from triton_tle.plugin import backend_for

pytestmark = pytest.mark.compiler


def test_the_largest_programs_are_those_that_the_runtime_launches(device, monkeypatch):
    warps = []
    monkeypatch.setattr(_launch, "launch", lambda kernel, grid, count, *_, **__: warps.append(count))
    ids = torch.zeros(100_000, dtype=torch.int32, device=device)
    tle_ops.bincount(ids, 256)
    tle_ops.moe_align_block_size(ids.view(-1, 8), 64, 128)
    tle_ops.cumsum(ids, 0)
    for rows, length, k in [(1, 128256, 1024), (8, 131072, 2048), (2, 16384, 2048), (1, 100_000, 30_000)]:
        for sorted in (True, False):
            tle_ops.topk(torch.empty(rows, length, device=device), k, sorted=sorted)
    target = triton.runtime.driver.active.get_current_target()
    most = {"maca": 512, "xpu": 256}.get(target.backend, 1024)
    assert max(warps) * backend_for(target).target.warp_size == most


def test_programs_that_are_cut_to_that_limit_are_right(device, recwarn):
    if backend_for(triton.runtime.driver.active.get_current_target()).limits.launch_threads is None:
        pytest.skip("this vendor launches all that it compiles")
    ids, x = torch.randint(256, (100_000,), device=device), torch.randn(1, 131072, device=device)
    assert tle_ops.bincount(ids, 256).equal(ids.bincount(minlength=256))
    assert tle_ops.topk(x, 2048).values.equal(x.topk(2048).values)
    assert not [warning for warning in recwarn if "threads" in str(warning.message)]


@pytest.mark.usefixtures("one_target")
def test_an_unknown_vendor_waits_with_atomics_whatever_it_calls_its_backend(device, retune, monkeypatch):
    def waits_with_volatile():
        retune(plan, THREADS=64, WORDS=4, WINDOW=64, REACH=1)
        _device.describe.cache_clear()
        compiled, x = [], torch.ones(3000, device=device)
        monkeypatch.setattr(_launch, "launch", lambda *arguments: compiled.append(launch(*arguments)))
        assert tle_ops.cumsum(x, 0).equal(x.cumsum(0))
        return "ld.volatile.global" in compiled[0].asm["ptx"]

    launch, nvidia = _launch.launch, backend_for(triton.runtime.driver.active.get_current_target())
    assert waits_with_volatile()
    monkeypatch.setattr(_device, "backend_for", type("Acme", (type(nvidia),), {"__module__": "tle_acme"}))
    assert not waits_with_volatile()
    _device.describe.cache_clear()
