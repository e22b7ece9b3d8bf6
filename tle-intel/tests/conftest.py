"""These tests run on the emulated Xe, whatever the other tests' target is."""

import sys
from pathlib import Path

import pytest
import torch
import triton

sys.path.insert(0, str(Path(__file__).parent))

from intel_kernels import trapping_reads

from tle_emulator import DeviceAssertionError
from tle_emulator._session import Session
from tle_emulator._triton import driving


def pytest_itemcollected(item):
    item.add_marker("compiler")


@pytest.fixture(autouse=True)
def with_spirv(monkeypatch):
    monkeypatch.delenv("TLE_INTEL_SPIRV", raising=False)


@pytest.fixture
def xe():
    triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.uint8))
    session = Session("intel")
    with driving(session):
        yield session


@pytest.fixture
def reads_blocks(xe):
    """Launches each case with a trap before every block read, to tell which path it takes at run time."""

    def traps(launch, case):
        try:
            launch(case)
        except DeviceAssertionError:
            return True
        return False

    def each(launch, cases):
        xe.transform = trapping_reads
        found = [traps(launch, case) for case in cases]
        xe.transform = None
        return found

    return each
