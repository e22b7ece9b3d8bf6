"""The builtins that sort, select and count."""

from __future__ import annotations

import torch
import triton
import triton.language as tl

import triton_tle.language as tle
from triton_tle._selftest.checks.common import expect, expect_rows, integers, output


@triton.jit
def _sort_and_rank(x: tl.tensor, y: tl.tensor) -> None:
    i = tl.arange(0, 512)
    keys = tl.load(x + i)
    tl.store(y + i, tle.sort(keys.to(tl.float32), i)[1])
    tl.store(y + 512 + i, tle.rank(keys, 50)[0])
    tl.store(y + 1024 + i, tle.histogram(keys, 512))


def sort(device: torch.device) -> None:
    """`sort` and `rank` keep equal keys in their order, and `histogram` counts them."""
    x, y = integers(0, 50, 512), output(device, 3, 512)
    _sort_and_rank[(1,)](x.to(device), y)
    order = x.argsort(stable=True)
    expect_rows(y, {"sort": order, "rank": order.argsort(), "histogram": x.bincount(minlength=512)})


@triton.jit
def _select(x: tl.tensor, y: tl.tensor, length: tl.tensor) -> None:
    tl.store(y + tl.arange(0, 16), tle.select(x + 1, length, 16, expected_length=1 << 14)[1])


def select(device: torch.device) -> None:
    """`select` finds the best of a long, unaligned row, with ties to the lower index."""
    x, y = integers(0, 3000, 20_000, dtype=torch.float32), output(device, 16)
    _select[(1,)](x.to(device), y, len(x) - 1)
    expect("the indices", y, x[1:].argsort(descending=True, stable=True)[:16])


CHECKS = [sort, select]
