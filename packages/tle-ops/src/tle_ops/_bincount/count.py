"""Two ways to count: in shared memory, and straight into the result when the bins are too many for that."""

from __future__ import annotations

import triton
import triton.language as tl
from triton.language import core  # Triton 3.5 has `sub` only here.

import triton_tle.language as tle


@triton.jit(do_not_specialize=["length", "bins", "slices", "parts"])
def count_in_shared(
    x: tl.tensor,
    counts: tl.tensor,
    length: tl.tensor,
    stride: tl.tensor,
    bins: tl.tensor,
    slices: tl.tensor,
    parts: tl.tensor,
    ROOM: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    """Count one part of `x` into one slice of `ROOM` bins. One more bin takes all other keys."""
    base, part = tl.program_id(0) % slices * ROOM, tl.program_id(0) // slices
    own = tle.gpu.local_ptr(tle.gpu.alloc([ROOM + 1], tl.int32, nv_mma_shared_layout=False), (0,))
    STEP: tl.constexpr = ROOM if ROOM < TILE // 4 else TILE // 4  # In Triton 3.5, `min` gives a tensor.
    for first in range(0, ROOM, STEP):
        tl.store(own + first + tl.arange(0, STEP), 0)
    tl.store(own + ROOM, 0)

    whole = (length // TILE).to(tl.int32)
    for tile in range(part, whole, parts):
        keys = tl.load(x + (tl.cast(tile, tl.int64) * TILE + tl.arange(0, TILE)) * stride)
        tl.atomic_add(own + _bin(keys, base, ROOM), 1, sem="relaxed", scope="cta")
    if part == whole % parts:
        for first in range(0, (length % TILE).to(tl.int32), TILE // 4):
            places = whole.to(tl.int64) * TILE + first + tl.arange(0, TILE // 4)
            rest = tl.load(x + places * stride, mask=places < length, other=0)
            tl.atomic_add(own + _bin(rest, base, ROOM), 1, mask=places < length, sem="relaxed", scope="cta")

    for first in range(0, tl.minimum(bins - base, ROOM), STEP):
        slots = first + tl.arange(0, STEP)
        found = tl.load(own + slots).to(tl.int64)
        tl.atomic_add(counts + base + slots, found, mask=(found > 0) & (base + slots < bins), sem="relaxed")


@triton.jit
def _bin(keys: tl.tensor, base: tl.tensor, ROOM: tl.constexpr) -> tl.tensor:
    """Negative keys wrap round to large ones."""
    WIDE: tl.constexpr = keys.dtype.primitive_bitwidth > 32
    offsets = core.sub(keys.to(tl.int64 if WIDE else tl.int32), base, sanitize_overflow=False)
    return tl.minimum(offsets.to(tl.uint64 if WIDE else tl.uint32), ROOM).to(tl.int32)


@triton.jit(do_not_specialize=["length", "bins"])
def count_runs(
    x: tl.tensor, counts: tl.tensor, length: tl.tensor, stride: tl.tensor, bins: tl.tensor, TILE: tl.constexpr
) -> None:
    """A run of equal keys adds where it ends and subtracts where it starts, so it takes two atomics."""
    first = tl.program_id(0).to(tl.int64) * TILE
    size = tl.minimum(length - first, TILE).to(tl.int32)
    places = tl.arange(0, TILE)
    pointers = x + (first + places) * stride
    keys = tl.load(pointers, mask=places < size, other=0)
    starts = (places == 0) | (
        tl.load(pointers - stride, mask=(places > 0) & (places < size), other=0) != keys
    )
    ends = (places == size - 1) | (tl.load(pointers + stride, mask=places < size - 1, other=0) != keys)
    change = tl.where(ends, places + 1, 0) - tl.where(starts, places, 0)
    keys = keys.to(tl.int64)
    counted = (starts | ends) & (places < size) & (keys >= 0) & (keys < bins)
    tl.atomic_add(counts + keys, change.to(tl.int64), mask=counted, sem="relaxed")
