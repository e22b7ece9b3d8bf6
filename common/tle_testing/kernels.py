"""Kernels that several files of tests use. Each `run_` function checks one, and returns it compiled."""

import torch
import triton
import triton.experimental.tle.language as tle
import triton.language as tl


@triton.jit
def places(ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    """The offsets of a row-major matrix's elements."""
    return tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :]


def run_swap_of_halves(target, masked):
    """One aligned store to a buffer and one aligned load from it, by other threads."""

    @triton.jit
    def kernel(x, y, n, MASKED: tl.constexpr):
        i = tl.arange(0, 1024)
        local = tle.gpu.local_ptr(tle.gpu.alloc([1024], tl.int32), (0,))
        tl.store(local + i, tl.load(x + i), i < n if MASKED else None)
        tl.store(y + i, tl.load(local + (i + 512) % 1024, i < n if MASKED else None))

    x, y = target.randperm(1024), target.zeros(1024)
    compiled = kernel[(1,)](x, y, 1024, masked)
    target.expect(y, x.roll(512))
    return compiled


def run_offsets_of_keys(bins):
    """Atomics on a buffer, and a scan of it, for an emulated GPU."""

    @triton.jit
    def kernel(keys, out, BINS: tl.constexpr):
        counts = tle.gpu.alloc([BINS], tl.int32, init_value=0)
        tl.atomic_add(tle.gpu.local_ptr(counts, (tl.load(keys + tl.arange(0, 256)),)), 1)
        tl.store(out + tl.arange(0, BINS), tle.cumsum(counts.load())[0])

    keys, out = torch.arange(256).square().remainder(bins).int(), torch.zeros(bins, dtype=torch.int32)
    compiled = kernel[(1,)](keys, out, bins)
    counts = keys.bincount(minlength=bins)
    assert torch.equal(out, counts.cumsum(0) - counts)
    return compiled
