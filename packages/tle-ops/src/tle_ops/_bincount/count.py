"""Two ways to count: in shared memory, and straight into the result when the bins are too many for that."""

from __future__ import annotations

import triton
import triton.language as tl
from triton.language import core  # Triton 3.5 has `sub` only here.

import triton_tle.language as tle


@triton.jit(do_not_specialize=["length", "bins", "slices", "parts"])
def count_in_shared(
    x: tl.tensor,
    weights: tl.tensor,
    counts: tl.tensor,
    length: tl.tensor,
    stride: tl.tensor,
    weights_stride: tl.tensor,
    bins: tl.tensor,
    slices: tl.tensor,
    parts: tl.tensor,
    ROOM: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    """Count one part of `x` into one slice of `ROOM` bins. One more bin takes all other keys.

    `counts` must be zeroed, unless there is only one part.
    """
    SUM: tl.constexpr = tl.int32 if weights is None else counts.dtype.element_ty
    base, part = tl.program_id(0) % slices * ROOM, tl.program_id(0) // slices
    own = tle.gpu.local_ptr(tle.gpu.alloc([ROOM + 1], SUM, nv_mma_shared_layout=False), (0,))
    STEP: tl.constexpr = ROOM if ROOM < TILE // 4 else TILE // 4  # In Triton 3.5, `min` gives a tensor.
    for first in range(0, ROOM, STEP):
        tl.store(own + first + tl.arange(0, STEP), 0)
    tl.store(own + ROOM, 0)

    whole = (length // TILE).to(tl.int32)
    for tile in range(part, whole, parts):
        places = tl.cast(tile, tl.int64) * TILE + tl.arange(0, TILE)
        _add(
            own, _bin(tl.load(x + places * stride), base, ROOM), None, weights, places * weights_stride, ROOM
        )
    if part == whole % parts:
        for first in range(0, (length % TILE).to(tl.int32), TILE // 4):
            places = whole.to(tl.int64) * TILE + first + tl.arange(0, TILE // 4)
            rest = tl.load(x + places * stride, mask=places < length, other=0)
            _add(own, _bin(rest, base, ROOM), places < length, weights, places * weights_stride, ROOM)

    for first in range(0, tl.minimum(bins - base, ROOM), STEP):
        slots = first + tl.arange(0, STEP)
        found, exists = tl.load(own + slots).to(counts.dtype.element_ty), base + slots < bins
        if parts == 1:
            tl.store(counts + base + slots, found, mask=exists)
        else:
            tl.atomic_add(counts + base + slots, found, mask=(found != 0) & exists, sem="relaxed")


@triton.jit
def _add(
    own: tl.tensor,
    slots: tl.tensor,
    inside: tl.tensor,
    weights: tl.tensor,
    offsets: tl.tensor,
    ROOM: tl.constexpr,
) -> None:
    if weights is None:
        tl.atomic_add(own + slots, 1, mask=inside, sem="relaxed", scope="cta")
    else:
        # An atomic on a float may be a loop of compare-and-swaps, which would crawl on the spare bin.
        terms, kept = tl.load(weights + offsets, mask=inside), slots < ROOM
        if inside is not None:
            kept &= inside
        tl.atomic_add(own + slots, _term(terms, own.dtype.element_ty), mask=kept, sem="relaxed", scope="cta")


@triton.jit
def _term(weights: tl.tensor, SUM: tl.constexpr) -> tl.tensor:
    if weights.dtype.is_bf16():
        weights = weights.to(tl.float32)  # The interpreter casts bfloat16 to nothing else.
    return weights.to(SUM)


@triton.jit
def _bin(keys: tl.tensor, base: tl.tensor, ROOM: tl.constexpr) -> tl.tensor:
    """Negative keys wrap round to large ones."""
    WIDE: tl.constexpr = keys.dtype.primitive_bitwidth > 32
    offsets = core.sub(keys.to(tl.int64 if WIDE else tl.int32), base, sanitize_overflow=False)
    return tl.minimum(offsets.to(tl.uint64 if WIDE else tl.uint32), ROOM).to(tl.int32)


@triton.jit(do_not_specialize=["length", "bins", "unzeroed"])
def count_runs(
    x: tl.tensor,
    weights: tl.tensor,
    counts: tl.tensor,
    length: tl.tensor,
    stride: tl.tensor,
    weights_stride: tl.tensor,
    bins: tl.tensor,
    unzeroed: tl.tensor,
    TILE: tl.constexpr,
) -> None:
    """Add straight to `counts`. A lone program may be left to zero them: the first `unzeroed`."""
    if unzeroed > 0:
        for start in range(0, unzeroed, TILE):
            tl.store(counts + start + tl.arange(0, TILE), 0, mask=start + tl.arange(0, TILE) < unzeroed)
        tl.debug_barrier()
    first = tl.program_id(0).to(tl.int64) * TILE
    size = tl.minimum(length - first, TILE).to(tl.int32)
    places = tl.arange(0, TILE)
    pointers = x + (first + places) * stride
    keys = tl.load(pointers, mask=places < size, other=0)
    if weights is None:
        # A run of equal keys adds where it ends and subtracts where it starts, so it takes two atomics.
        previous = tl.load(pointers - stride, mask=(places > 0) & (places < size), other=0)
        starts = (places == 0) | (previous != keys)
        ends = (places == size - 1) | (tl.load(pointers + stride, mask=places < size - 1, other=0) != keys)
        change = tl.where(ends, places + 1, 0) - tl.where(starts, places, 0)
        counted = (starts | ends) & (places < size)
    else:
        counted = places < size
        change = tl.load(weights + (first + places) * weights_stride, mask=counted)
    keys = keys.to(tl.int64)
    counted &= (keys >= 0) & (keys < bins)
    tl.atomic_add(counts + keys, _term(change, counts.dtype.element_ty), mask=counted, sem="relaxed")
