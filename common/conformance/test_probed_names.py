"""Libraries ask with `hasattr` whether a target has partitions, barriers, pipes, wgmma and meshes."""

import pytest
import triton
import triton.experimental.tle.language as tle
from triton.experimental.tle import get_supported_primitives, is_tle_supported, require_tle

from tle_testing.errors import refused
from tle_testing.source import kernel_from
from triton_tle import _vendors
from triton_tle._triton import RELEASE

IN_GPU = ["alloc_barrier", "alloc_barriers", "barrier_arrive", "barrier_wait", "warp_specialize", "wgmma"]
NAMES = [
    (tle, "pipe"),
    *((owner, name) for owner in (tle.gpu, tle.gpu.core) for name in [*IN_GPU, "wgmma_wait"]),
]


def limits():
    return _vendors.find(triton.runtime.driver.active.get_current_target()).limits


def has_partitions(target):
    return RELEASE >= (3, 6) and (not target.compiles or limits().concurrency is not None)


def test_the_names_exist_exactly_where_they_work(target):
    expected = has_partitions(target)
    assert {hasattr(owner, name) for owner, name in NAMES} == {expected}
    assert is_tle_supported("pipe") == is_tle_supported(["load", "tle.gpu.core.wgmma"]) == expected
    assert ("gpu.warp_specialize" in get_supported_primitives()) == expected
    assert tle.gpu.types.barrier and tle.gpu.READY != tle.gpu.PENDING and tle.pipe_reader


def test_flag_gems_finds_alloc_barriers_only_where_its_kernels_fit(target):
    scope = {"__name__": "flag_gems.fused.probe", "tle": tle}
    fits = has_partitions(target) and (not target.compiles or limits().concurrency.engines)
    assert eval("hasattr(tle.gpu, 'alloc_barriers')", scope) == fits
    assert eval("hasattr(tle.gpu, 'alloc_barrier')", scope) == has_partitions(target)


USE = "tle.gpu.barrier_wait(tle.gpu.alloc_barrier(init=tle.gpu.READY), 0)"


def test_a_branch_that_is_never_compiled_may_mention_them(target, tmp_path):
    y = target.zeros(1)
    body = f"""
if USES:
    {USE}
    tle.pipe(capacity=1)
tl.store(y, tle.cumsum(tl.arange(0, 2))[1] + hasattr(tle, 'pipe'))
"""
    kernel_from(body, "y, USES: tl.constexpr", tmp_path)[(1,)](y, False)
    target.expect(y, [1 + has_partitions(target)])


def test_elsewhere_a_kernel_is_told_why(target, tmp_path):
    if has_partitions(target):
        pytest.skip("this target has partitions")
    reason = "Triton 3.6 or later" if RELEASE < (3, 6) else "barriers"
    with pytest.raises(AttributeError, match=f"pipe is unavailable: .*{reason}"):
        tle.pipe  # noqa: B018
    with refused(reason, USE, Exception):
        kernel_from(USE, "", tmp_path)[(1,)]()


def has_meshes(target):
    return RELEASE >= (3, 6) and (not target.compiles or limits().meshes is not None)


def test_device_mesh_exists_exactly_where_it_works(target):
    expected, calls = has_meshes(target), [tle.shard_id, tle.remote, "distributed.distributed_barrier"]
    assert hasattr(tle, "device_mesh") == hasattr(tle.distributed, "device_mesh") == expected
    assert {is_tle_supported(primitive) for primitive in ("device_mesh", *calls)} == {expected}
    assert ("shard_id" in get_supported_primitives()) == expected and is_tle_supported(tle.sharding)
    if not expected:
        with pytest.raises(AttributeError, match=r"device_mesh is unavailable: .*device meshes"):
            tle.device_mesh  # noqa: B018


def test_a_user_can_hide_a_name_from_all_code_or_some(target, monkeypatch):
    if not has_meshes(target):
        pytest.skip("the names are absent already")
    monkeypatch.setenv("TLE_HIDE", "pipe, gpu.wgmma,device_mesh@library.utils")
    assert not (hasattr(tle, "pipe") or hasattr(tle.gpu.core, "wgmma") or is_tle_supported("gpu.wgmma"))
    assert hasattr(tle.gpu, "wgmma_wait") and "pipe" not in get_supported_primitives()
    with pytest.raises(AttributeError, match="pipe is unavailable: TLE_HIDE=pipe hides it"):
        tle.pipe  # noqa: B018
    with pytest.raises(RuntimeError, match="'pipe'"):
        require_tle(["device_mesh", "pipe"])
    ask = "{hasattr(tle, 'device_mesh'), is_tle_supported('device_mesh')}"
    for module, finds in [("utils", False), ("utils.probe", False), ("utils2", True), ("ops", True)]:
        assert eval(ask, globals() | {"__name__": f"library.{module}"}) == {finds}


def test_a_kernel_may_use_a_hidden_name(target, monkeypatch, tmp_path):
    if not has_partitions(target):
        pytest.skip("this target has no barriers")
    monkeypatch.setenv("TLE_HIDE", "pipe")
    y = target.zeros(1)
    body = "tle.pipe(capacity=1)\ntl.store(y, 7 + hasattr(tle, 'pipe'))"
    kernel_from(body, "y", tmp_path)[(1,)](y)
    target.expect(y, [7])
