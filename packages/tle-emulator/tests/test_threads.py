"""`emulate` in several threads."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import triton
import triton.language as tl

from tle_emulator import EmulatorError, emulate


@triton.jit
def sum_kernel(x, out):
    tl.store(out + tl.program_id(0), tl.sum(tl.load(x + tl.arange(0, 256))))


def launch(value=1.0):
    """The architecture that it ran on."""
    out = torch.zeros(8)
    kernel = sum_kernel[(8,)](torch.full([256], value), out)
    assert out.tolist() == [256 * value] * 8
    return kernel.metadata.target.arch


@pytest.fixture
def threads():
    """Three functions, each of which runs a call in a thread of its own and waits for it."""
    with ThreadPoolExecutor(1) as a, ThreadPoolExecutor(1) as b, ThreadPoolExecutor(1) as c:
        yield [lambda *call, pool=pool: pool.submit(*call).result() for pool in (a, b, c)]


def test_overlapping_blocks_keep_their_targets(threads):
    first, second, worker = threads
    before, nvidia, amd = triton.runtime.driver._active, emulate("nvidia"), emulate("amd")
    first(nvidia.__enter__)
    second(amd.__enter__)
    try:
        assert (first(launch), second(launch)) == (90, "gfx942")
        with pytest.raises(EmulatorError, match="amd:gfx942 and nvidia:sm_90 at once"):
            worker(launch)
        first(nvidia.__exit__, None, None, None)
        assert second(launch) == worker(launch) == "gfx942"
    finally:
        nvidia.__exit__(None, None, None)
        amd.__exit__(None, None, None)
    assert triton.runtime.driver._active is before


def test_the_main_thread_keeps_its_own_driver(threads, monkeypatch):
    own, block = object(), emulate("amd")
    monkeypatch.setattr(triton.runtime.driver, "_active", own)
    threads[0](block.__enter__)
    seen = triton.runtime.driver.active
    threads[0](block.__exit__, None, None, None)
    assert seen is own


def test_workers_launch_at_once_in_the_block_that_started_them():
    with emulate("nvidia") as alone:
        launch()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with emulate("amd"), emulate("nvidia") as together, ThreadPoolExecutor(4) as pool:
            assert set(pool.map(launch, map(float, range(40)))) == {90}
    finally:
        sys.setswitchinterval(interval)
    assert [line.barriers for line in together.lines] == [40 * line.barriers for line in alone.lines]
