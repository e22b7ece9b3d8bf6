"""The operators on Intel's own Triton, which names 32 lanes and gives 16 to a kernel that uses TLE."""

import pytest
import torch
from stand_in import intel_triton

import tle_ops
from tle_ops import _launch
from tle_ops._bincount import launch as bincount
from tle_ops._cumsum import plan as cumsum


@pytest.fixture
def threads(xe, monkeypatch):
    """The lanes and threads of each kernel, by its name. The emulator stops at the first of 32 lanes."""
    found, stock = {}, _launch.launch

    def launch(kernel, grid, warps, *arguments):
        if any(lanes == 32 for lanes, _ in found.values()):
            return
        lanes = kernel.warmup(*arguments, grid=grid, num_warps=warps).metadata.warp_size
        found[kernel.__name__] = lanes, lanes * warps
        if lanes == 16:
            stock(kernel, grid, warps, *arguments)

    monkeypatch.setattr(_launch, "launch", launch)
    return found


def test_kernels_with_tle_get_the_threads_of_their_plans(threads):
    x, ids = torch.randint(-3, 4, (20_000,)).float(), torch.randint(100, (5000,))
    with intel_triton():
        assert tle_ops.cumsum(x, 0).equal(x.cumsum(0))
        assert tle_ops.bincount(ids, 100).equal(ids.bincount(minlength=100))
        assert tle_ops.topk(x[:4096], 40).values.equal(x[:4096].topk(40).values)
    assert threads == {
        "scan": (16, cumsum.THREADS // 2),
        "count_in_shared": (16, 256),
        "select_held": (16, 256),
    }


def test_so_do_kernels_without(threads):
    with intel_triton():
        tle_ops.bincount(torch.arange(10), 100)
    assert threads == {"count_runs": (32, bincount.RUN_THREADS)}


def test_plans_keep_within_a_smaller_device(threads):
    """These bins would fit the driver's shared memory, but not the work-group's."""
    ids = torch.randint(10_000, (20_000,))
    with intel_triton(max_work_group_size=192, local_mem_size=32 * 1024):
        assert tle_ops.bincount(ids, 10_000).equal(ids.bincount(minlength=10_000))
    assert threads == {"count_in_shared": (16, 128)}
