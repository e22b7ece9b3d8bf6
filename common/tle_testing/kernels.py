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


def run_ring_beside_loads(descriptor=False, **options):
    """A dot of a load and a slot, in a loop, for an emulated GPU. The load's row comes from a buffer too."""

    @triton.jit
    def kernel(a, b, c, steps, DESCRIPTOR: tl.constexpr):
        ring, row = tle.gpu.alloc([2, 32, 32], tl.float16), tle.gpu.alloc([1], tl.int32, init_value=0)
        for step in tl.static_range(2):
            ring.slot(step).store(tl.load(b + step * 1024 + places(32, 32)))
        sums, cell = tl.zeros([32, 32], tl.float32), tle.gpu.local_ptr(row, (0,))
        blocks = tl.make_tensor_descriptor(a, [256, 32], [32, 1], [32, 32]) if DESCRIPTOR else a
        for step in range(steps):
            left = (
                blocks.load([tl.load(cell), 0]) if DESCRIPTOR else tl.load(a + step * 1024 + places(32, 32))
            )
            sums = tl.dot(left, ring.slot(step % 2).load(), sums)
            ring.slot(step % 2).store(tl.load(b + (step + 2) * 1024 + places(32, 32)))
            tl.store(cell, (step + 1) * 32)
        tl.store(c + places(32, 32), sums)

    a, b = torch.randint(-2, 3, (2, 8, 32, 32), generator=torch.Generator().manual_seed(0)).half()
    compiled = kernel[(1,)](a, b, c := torch.zeros(32, 32), 5, descriptor, **options)
    assert torch.equal(c, (a[:5].float() @ b[:5].float()).sum(0))
    return compiled


def run_halves(dtype):
    """16-bit atomics on a buffer of odd length, for an emulated GPU."""

    @triton.jit
    def kernel(y):
        cells = tle.gpu.local_ptr(tle.gpu.alloc([3], y.dtype.element_ty, init_value=0), (0,))
        i = tl.arange(0, 4)
        if y.dtype.element_ty.is_int():
            tl.atomic_cas(cells + tl.minimum(i, 2), tl.zeros([4], tl.int16), tl.full([4], 4, tl.int16))
        else:
            tl.atomic_add(cells + tl.arange(0, 16) // 4, 1.0, tl.arange(0, 16) < 12)
        tl.store(y + i, tl.load(cells + i, i < 3, 4))

    compiled = kernel[(1,)](y := torch.zeros(4, dtype=dtype))
    assert y.tolist() == [4] * 4
    return compiled
