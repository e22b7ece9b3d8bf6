"""The list of candidates in shared memory, which is always in the order of their indices."""

from __future__ import annotations

from typing import NamedTuple

import triton
import triton.language as tl

from triton_tle.language._methods.buckets import places
from triton_tle.language._methods.keys import from_keys, is_shared, worst_bits
from triton_tle.language._methods.narrowing import Bounds, is_crowded, list_more, tally, tighten, widest
from triton_tle.language._methods.select.row import Row
from triton_tle.language.gpu import alloc, local_ptr


class Candidates(NamedTuple):
    """Pointers to their first slots."""

    keys: tl.tensor
    indices: tl.tensor


@triton.jit
def new_list(row: Row, PLAN: tl.constexpr, ORDER: tl.constexpr) -> Candidates:
    # They are read a whole block at a time, so no slot may be undefined.
    keys = alloc([tl.constexpr(PLAN.capacity)], ORDER.key, init_value=0, nv_mma_shared_layout=False)
    indices = alloc([tl.constexpr(PLAN.capacity)], row.length.dtype, init_value=0, nv_mma_shared_layout=False)
    return Candidates(local_ptr(keys, (0,)), local_ptr(indices, (0,)))


@triton.jit
def keep_best(
    listed: Candidates,
    count: tl.tensor,
    low: tl.tensor,
    k: tl.tensor,
    room: tl.tensor,
    PLAN: tl.constexpr,
    ORDER: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """Cut the list to `room` at most, with the best k of those that reach `low`.

    Return how many are left, and a key that they all reach.
    """
    best = tl.broadcast_to(low, 1, PLAN.block)
    for first in range(0, count, PLAN.block):
        best = tl.maximum(best, _keys(listed, first, count, low, PLAN))
    narrowed = widest(Bounds(low, tl.max(best)))
    while is_crowded(narrowed, room):
        bins = alloc([1, PLAN.bins], tl.int32, init_value=0)
        for first in range(0, count, PLAN.block):
            tally(bins, _keys(listed, first, count, low, PLAN), narrowed, ORDER)
        narrowed = tighten(bins, narrowed, k, ORDER)
    kept, seen = tl.zeros_like(count), tl.zeros([], tl.uint32)
    for first in range(0, count, PLAN.block):
        slots = first + tl.arange(0, PLAN.block)[None, :]
        keys, indices = _keys(listed, first, count, low, PLAN), tl.load(listed.indices + slots)
        listing, seen = list_more(keys, slots < count, narrowed, k, room, seen)
        tl.store(listed.keys + listing.slots, keys, mask=listing.chosen)
        tl.store(listed.indices + listing.slots, indices, mask=listing.chosen)
        kept = listing.count
    return kept, narrowed.low


@triton.jit
def _keys(
    listed: Candidates, first: tl.tensor, count: tl.tensor, other: tl.tensor, PLAN: tl.constexpr
) -> tl.tensor:
    """A block of them. A masked load could not use vectors."""
    slots = first + tl.arange(0, PLAN.block)[None, :]
    return tl.where(slots < count, tl.load(listed.keys + slots), other)


@triton.jit
def sort_list(
    listed: Candidates,
    count: tl.tensor,
    low: tl.tensor,
    k: tl.tensor,
    PLAN: tl.constexpr,
    ORDER: tl.constexpr,
) -> tl.tensor:
    """Move the best k to the front, best first, and return their number. The list has `ranked` at most."""
    slots = tl.arange(0, PLAN.ranked)[None, :]
    keys, indices = tl.load(listed.keys + slots), tl.load(listed.indices + slots)
    live = (slots < count) & (keys >= low)
    slots, wanted = places(keys, live, low, tl.max(tl.where(live, keys, low)), k, ORDER)
    tl.store(listed.keys + slots, keys, mask=wanted)
    tl.store(listed.indices + slots, indices, mask=wanted)
    return tl.sum(wanted.to(tl.int32)) if ORDER.skips_nan else tl.minimum(count, k)


@triton.jit
def results(
    row: Row, listed: Candidates, count: tl.tensor, PLAN: tl.constexpr, ORDER: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """The bits and the indices of the first `count`, and unused places after them."""
    slots = tl.arange(0, PLAN.room)
    keys, indices, used = tl.load(listed.keys + slots), tl.load(listed.indices + slots), slots < count
    bits = tl.where(used, from_keys(keys, ORDER), worst_bits(ORDER))
    if ORDER.greatest != 0:
        bits = tl.load(row.pointer + indices * row.stride, mask=used & is_shared(keys, ORDER), other=bits)
    return bits, tl.where(used, indices, -1)
