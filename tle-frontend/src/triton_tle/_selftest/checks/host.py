"""That the GPU works at all, and that Triton and TLE have found each other."""

from __future__ import annotations

import importlib
from unittest import SkipTest

import torch
import triton
import triton.language as tl

import triton_tle.language as tle
from triton_tle._selftest.checks.common import double, expect, output, shuffled, vendor
from triton_tle._triton import survey


def plain_triton(device: torch.device) -> None:
    """A kernel without TLE compiles and runs."""
    x, y = shuffled(256), output(device, 256)
    double[(1,)](x.to(device), y)
    expect("twice the input", y, 2 * x)


def flagtree_name(device: torch.device) -> None:
    """`triton.experimental.tle.language` is this language."""
    if importlib.import_module("triton.experimental.tle.language") is tle:
        return
    if survey.foreign_tle():
        raise SkipTest("this Triton has a TLE of its own under that name; see `tle doctor`")
    raise AssertionError("it is another module than triton_tle.language")


@triton.jit
def _too_large(y: tl.tensor, BYTES: tl.constexpr) -> None:
    buffer = tle.gpu.alloc([BYTES], tl.int8)
    tl.store(tle.gpu.local_ptr(buffer, (tl.load(y),)), 1)
    tl.store(y, tl.load(tle.gpu.local_ptr(buffer, (0,))))


@triton.jit
def _shared_or_global(y: tl.tensor) -> None:
    local = tle.gpu.local_ptr(tle.gpu.alloc([4], tl.int32, init_value=0), (0,))
    either = tl.where(tl.load(y) > 0, local.to(tl.int64), y.to(tl.int64))
    tl.store(either.to(tl.pointer_type(tl.int32, 3)), 1)


def errors(device: torch.device) -> None:
    """A buffer that cannot fit, and a pointer that may be shared or global, are refused when compiled."""
    for kernel, arguments, kind in (
        (_too_large, [vendor().limits.shared_bytes + 1], triton.OutOfResources),
        (_shared_or_global, [], triton.CompilationError),
    ):
        try:
            kernel.warmup(output(device, 1), *arguments, grid=(1,))
        except kind:
            continue
        raise AssertionError(f"{kernel.__name__} compiled, and should have raised {kind.__name__}")


CHECKS = [plain_triton, flagtree_name, errors]
