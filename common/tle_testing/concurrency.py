"""For tests of partitions, barriers, pipes and wgmma, which only some targets have."""

import pytest
import triton.experimental.tle.language as tle

from tle_testing.errors import refused
from tle_testing.source import module_from


@pytest.fixture(autouse=True)
def only_with_partitions(target):
    """Import it to skip a file's tests where they cannot run."""
    try:
        tle.gpu.warp_specialize  # noqa: B018
    except AttributeError as reason:
        pytest.skip(str(reason))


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
