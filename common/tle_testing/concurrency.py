"""For tests of partitions, barriers, pipes, wgmma and meshes, which only some targets have."""

import pytest
import triton.experimental.tle.language as tle

from tle_testing.errors import refused
from tle_testing.source import module_from
from triton_tle._semantic import meshes
from triton_tle._triton import targets
from triton_tle.plugin import backend_for


@pytest.fixture(autouse=True)
def only_with_partitions(target):
    """Import it to skip a file's tests where they cannot run."""
    try:
        tle.gpu.warp_specialize  # noqa: B018
    except AttributeError as reason:
        pytest.skip(str(reason))


def mesh_of(target, **axes):
    """Skips the test on a target that lacks meshes, or clusters if an axis asks for one."""
    if reason := meshes.why_absent(gpu := targets.active() if target.compiles else None):
        pytest.skip(reason)
    if gpu and "cluster" in str(axes) and not backend_for(gpu).limits.meshes.cluster_sizes:
        pytest.skip("this GPU has no clusters")
    return tle.device_mesh(axes)


def only_interpreted(target):
    if target.compiles:
        pytest.skip("on a GPU this would hang or go unnoticed; the emulator's own tests cover its reports")


def check_refusal(target, folder, helpers, body, message, line=None, **options):
    """A kernel of `y`, which points to 64 zeros, and `n`, which is 3, must fail with `message` at `line`."""
    indented = "\n".join(f"    {line}" for line in body.strip().splitlines())
    kernel = module_from(
        f"{helpers}\n\n@triton.jit\ndef kernel(y, n):\n{indented}", folder / "kernel.py"
    ).kernel
    with refused(message, line) as caught:
        kernel[(1,)](target.zeros(64), 3, **options)
    return caught.value
