"""The list of candidates in shared memory, which is always in the order of their indices."""

from __future__ import annotations

from typing import NamedTuple

import triton
import triton.language as tl

from triton_tle.language._core import cumsum
from triton_tle.language._methods.narrowing import Bounds, Narrowed, is_crowded, tally, tighten, widest
from triton_tle.language._methods.select.marks import bits_below, first_marks, population
from triton_tle.language._methods.select.row import Row
from triton_tle.language.gpu import alloc, local_ptr


class Candidates(NamedTuple):
    """Pointers to their first slots."""

    keys: tl.tensor
    indices: tl.tensor


@triton.jit
def new_list(row: Row, PLAN: tl.constexpr, ORDER: tl.constexpr) -> Candidates:
    keys = alloc([tl.constexpr(PLAN.capacity)], ORDER.key, nv_mma_shared_layout=False)
    indices = alloc([tl.constexpr(PLAN.capacity)], row.length.dtype, nv_mma_shared_layout=False)
    return Candidates(local_ptr(keys, (0,)), local_ptr(indices, (0,)))


@triton.jit
def keep_best(
    listed: Candidates,
    count: tl.tensor,
    low: tl.tensor,
    k: tl.tensor,
    PLAN: tl.constexpr,
    ORDER: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """Cut the list to its best k. The results are those of `pick_best`."""
    picks = local_ptr(alloc([PLAN.room], tl.int16), (0,))
    kept, low = pick_best(picks, listed, count, low, k, k, PLAN, ORDER)
    for first in range(0, kept, PLAN.threads):
        slots = first + tl.arange(0, PLAN.threads)
        used = slots < kept
        sources = tl.load(picks + slots, used)
        keys, indices = tl.load(listed.keys + sources, used), tl.load(listed.indices + sources, used)
        tl.store(listed.keys + slots, keys, used)
        tl.store(listed.indices + slots, indices, used)
    return kept, low


@triton.jit
def pick_best(
    picks: tl.tensor,
    listed: Candidates,
    count: tl.tensor,
    low: tl.tensor,
    k: tl.tensor,
    room: tl.tensor,
    PLAN: tl.constexpr,
    ORDER: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """Put `room` slots at most into `picks`, in order, with the best k of those that reach `low`.

    Return how many are picked, and a key that they all reach.
    """
    VECTOR: tl.constexpr = PLAN.block // PLAN.threads
    narrowed = _narrow(listed.keys, count, low, k, room, PLAN, ORDER)
    quota = tl.where(narrowed.low < narrowed.high, room, k) - narrowed.above
    # Each thread marks a word of adjacent slots.
    word = tl.minimum((count - 1).to(tl.uint32) // PLAN.block + 1, PLAN.vectors).to(tl.int32) * VECTOR
    seen = tl.zeros([], tl.uint32)
    for first in range(0, count, word * PLAN.threads):
        starts = first + tl.arange(0, PLAN.threads) * word
        beats, ties = _mark(listed.keys, starts, word, count, narrowed, VECTOR)
        # One scan counts both kinds. Ties go to the lower index, until the quota is used up.
        before, total = cumsum((population(beats) | population(ties) << 16).to(tl.uint32))
        before, seen = before + seen, total + seen
        earlier = (before >> 16).to(tl.int32)
        if (seen >> 16).to(tl.int32) > quota:
            ties = first_marks(ties, quota - earlier, PLAN.vectors * VECTOR)
        targets = picks + (before & 0xFFFF).to(tl.int32) + tl.minimum(earlier, quota)
        _list_slots(targets, beats | ties, starts, word, VECTOR)
    return narrowed.above + tl.minimum((seen >> 16).to(tl.int32), quota), narrowed.low


@triton.jit
def _narrow(
    keys: tl.tensor,
    count: tl.tensor,
    low: tl.tensor,
    k: tl.tensor,
    room: tl.tensor,
    PLAN: tl.constexpr,
    ORDER: tl.constexpr,
) -> Narrowed:
    # The last block is filled up with a key that is never counted, which spares the passes a mask.
    slots = tl.arange(0, PLAN.block)[None, :]
    tl.store(keys + count + slots, low, mask=slots < (-count & PLAN.block - 1))
    best = tl.broadcast_to(low, 1, PLAN.block)
    for first in range(0, count, PLAN.block):
        best = tl.maximum(best, tl.load(keys + first + slots))
    narrowed = widest(Bounds(low, tl.max(best)))
    while is_crowded(narrowed, room):
        bins = alloc([1, PLAN.bins], tl.int32, init_value=0)
        for first in range(0, count, PLAN.block):
            tally(bins, tl.load(keys + first + slots), narrowed, ORDER)
        narrowed = tighten(bins, narrowed, k, ORDER)
    return narrowed


@triton.jit
def _mark(
    keys: tl.tensor,
    starts: tl.tensor,
    word: tl.tensor,
    count: tl.tensor,
    narrowed: Narrowed,
    VECTOR: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """The keys above the range, and those in it."""
    beats, reaches, lanes = (
        tl.zeros(starts.shape, tl.uint32),
        tl.zeros(starts.shape, tl.uint32),
        tl.arange(0, VECTOR)[None, :],
    )
    for first in range(0, word, VECTOR):
        vectors = (tl.minimum(starts + first, count - 1).to(tl.uint32) // VECTOR * VECTOR).to(tl.int32)
        loaded, bits = tl.load(keys + vectors[:, None] + lanes), 1 << lanes.to(tl.uint32)
        beats |= tl.sum(tl.where(loaded > narrowed.high, bits, 0), 1) << first
        reaches |= tl.sum(tl.where(loaded >= narrowed.low, bits, 0), 1) << first
    valid = bits_below(count - starts)
    return beats & valid, reaches & ~beats & valid


@triton.jit
def _list_slots(
    targets: tl.tensor, marks: tl.tensor, slots: tl.tensor, word: tl.tensor, VECTOR: tl.constexpr
) -> None:
    """Most slots are marked, so this takes each in turn."""
    lanes = tl.arange(0, VECTOR)[:, None]
    bits = 1 << lanes.to(tl.uint32)
    for _ in range(0, word, VECTOR):
        before = population(marks[None, :] & bits - 1)
        tl.store(targets[None, :] + before, slots[None, :] + lanes, mask=marks[None, :] & bits != 0)
        targets, marks, slots = targets + population(marks % (1 << VECTOR)), marks >> VECTOR, slots + VECTOR
