"""The places where a test's kernels can go."""

import contextlib
import functools
import os
from dataclasses import dataclass, field
from pathlib import Path

import pytest
import torch
import triton
from triton.backends.compiler import GPUTarget

from tle_testing.offline import OfflineDriver
from triton_tle import _vendors

#: For each vendor: torch's device type, and Triton's target for the name of an architecture.
VENDORS = {
    "nvidia": ("cuda", lambda arch: GPUTarget("cuda", int(arch.removeprefix("sm_")), 32)),
    "hcu": ("cuda", lambda arch: GPUTarget("hip", arch, 64)),
    "metax": ("cuda", lambda arch: GPUTarget("maca", 80, 64)),
    "intel": ("xpu", lambda arch: GPUTarget("xpu", arch, 16)),
}
VENDORS["portable"] = VENDORS["nvidia"]


@dataclass
class Target:
    device: str = "cpu"
    lanes: int = 32
    compiles: bool = True
    runs: bool = True
    #: Where nothing runs, the metadata of the kernels that would have.
    launched: list = field(default_factory=list)
    #: As `--tle-target` gave it.
    name: str = ""

    def randn(self, *shape, dtype=torch.float32):
        return torch.randn(shape, generator=self._generator).to(dtype).to(self.device)

    def randint(self, low, high, *shape, dtype=torch.int32):
        return torch.randint(low, high, shape, generator=self._generator).to(dtype).to(self.device)

    def randperm(self, count):
        return torch.randperm(count, generator=self._generator).int().to(self.device)

    def bits(self, *shape, dtype):
        """Any bit patterns, NaNs with payloads included."""
        if dtype is torch.bool:
            return self.randint(0, 2, *shape, dtype=dtype)
        return self.randint(0, 256, *shape[:-1], shape[-1] * dtype.itemsize, dtype=torch.uint8).view(dtype)

    def zeros(self, *shape, dtype=torch.int32):
        return torch.zeros(shape, dtype=dtype, device=self.device)

    def __post_init__(self):
        self._generator = torch.Generator().manual_seed(0)

    def expect(self, actual, expected, tolerance=None):
        """Equal bit for bit, or within `tolerance`. Where nothing runs, a kernel must have compiled."""
        if not self.runs:
            assert self.launched
            return
        actual = actual.cpu()
        expected = torch.as_tensor(expected).cpu().to(actual.dtype)
        if tolerance is None:
            integers = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[actual.dtype.itemsize]
            actual, expected, tolerance = actual.view(integers), expected.view(integers), 0
        torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=True)


@functools.cache  # A compiled kernel keeps the launcher of the driver that loaded it.
def _offline_driver(name):
    vendor, _, arch = name.partition(":")
    return OfflineDriver(VENDORS[vendor][1](arch))


def _vendor():
    """The package that serves the machine's GPU."""
    return type(_vendors.find(triton.runtime.driver.active.get_current_target())).__module__


def _lanes():
    """Those of a kernel with TLE, which need not be the host's default."""
    return _vendors.find(triton.runtime.driver.active.get_current_target()).target.warp_size


def emulated(name):
    """The emulator's name for `VENDOR[:ARCH]`."""
    return name.replace("portable", "nvidia")


@contextlib.contextmanager
def _only_portable():
    """Fail on any kernel, new or cached, that has a trace of tle-nvidia or lacks the test vendor's mark."""

    def check(*, metadata, metadata_group, **_):
        (ptx,) = (path for name, path in metadata_group.items() if name.endswith(".ptx"))
        if "// tle" in Path(ptx).read_text(encoding="utf-8") or not metadata.get("tle_portable"):
            pytest.fail(f"{metadata['name']} did not go through the portable lowering")

    knobs = triton.knobs.compilation
    previous, knobs.listener = knobs.listener, check
    try:
        yield
    finally:
        knobs.listener = previous


@contextlib.contextmanager
def activate(name):
    with _only_portable() if "portable" in name else contextlib.nullcontext(), _activate(name) as target:
        target.name = name
        yield target


@contextlib.contextmanager
def _activate(name):
    mode, _, rest = name.partition(":")
    if mode == "interpreter":
        yield Target(compiles=False)
    elif mode == "compile":
        with _offline_driver(rest).active() as driver:
            yield Target(lanes=driver.target.warp_size, runs=False, launched=driver.launched)
    elif mode == "emulate":
        import tle_emulator

        with tle_emulator.emulate(emulated(rest)):
            yield Target(lanes=_lanes())
    elif mode not in VENDORS:
        known = ", ".join(["interpreter", "emulate", "compile", *VENDORS])
        raise pytest.UsageError(f"--tle-target={name} is unknown: start it with one of {known}")
    else:
        device = VENDORS[mode][0]
        if not getattr(torch, device).is_available() or _vendor() != f"tle_{mode}":
            # A session on the vendor's machine must not pass by skipping everything.
            (pytest.fail if os.environ.get("TLE_HOST") == "1" else pytest.skip)(f"no {mode} GPU")
        yield Target(device, _lanes())
