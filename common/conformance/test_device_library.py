"""What every vendor's device library must be."""

import pytest
import triton

from tle_testing.llvm import assert_parses
from triton_tle import _vendors


@pytest.mark.compiler
def test_llvm_18_reads_it(target):
    vendor = _vendors.find(triton.runtime.driver.active.get_current_target())
    assert_parses(vendor.device_library.read_text(encoding="utf-8"), 18)
