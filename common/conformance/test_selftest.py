"""`tle selftest` passes on every target. `tle-frontend/tests/test_selftest.py` shows that it can fail."""

import pytest
import triton

from tle_testing.command import selftest
from tle_testing.targets import emulated

#: To save time, a vendor's other emulated GPUs run only the checks whose code differs most.
PARTS = {"emulate:nvidia:sm_80": ["atomics.bfloat16"], "emulate:nvidia:sm_100": ["buffers.tensor_memory"]}


@pytest.mark.compiler
def test_it_passes(target, device):
    name = target.name.removeprefix("emulate:")
    report, checks = selftest(*PARTS.get(target.name, ()), TLE_EMULATE=emulated(name) * (device == "cpu"))
    for check in checks.values():
        assert check["status"] in ("passed", "skipped"), "\n".join(map(str, check.values()))
    assert report["passed"], report["problem"]
    assert report["machine"]["vendor"].endswith(name.partition(":")[0])
    assert report["machine"]["emulated"] == (device == "cpu")
    if target.name in PARTS:
        assert report["counts"] == {"passed": 2}
        return
    assert checks["ops.topk"]["status"] == "passed"
    if device == "cpu":
        absent = {"buffers.tensor_memory"}
        if not name.startswith("nvidia") or triton.__version__.startswith("3.5."):
            absent |= {"partitions.pipeline", "meshes.cluster", "meshes.grid"}
        assert {name for name in checks if checks[name]["status"] == "skipped"} <= absent
