"""`--tle-target=portable` runs the portable lowering, and not tle-nvidia's."""

import re

import pytest
import triton

from tle_testing.kernels import run_swap_of_halves
from triton_tle import _vendors

pytestmark = [pytest.mark.compiler, pytest.mark.target("emulate:portable")]


def test_accesses_are_llvms_own(target):
    compiled = run_swap_of_halves(target, masked=True)
    assert re.search(r"store <4 x i32> %\w+, ptr addrspace\(3\)", compiled.asm["llir"])
    assert "ld.shared" in compiled.asm["ptx"] and "// tle" not in compiled.asm["ptx"]


def test_tle_nvidia_has_another_cache_key_and_would_be_noticed(target, monkeypatch):
    if "nvidia" not in _vendors.installed():
        pytest.skip("needs tle-nvidia")
    gpu = triton.runtime.driver.active.get_current_target()
    key = triton.compiler.make_backend(gpu).hash()
    monkeypatch.setitem(_vendors.installed(), "llvm_portable", ImportError("hidden"))
    assert triton.compiler.make_backend(gpu).hash() != key
    with pytest.raises(pytest.fail.Exception, match="did not go through the portable lowering"):
        run_swap_of_halves(target, masked=True)
