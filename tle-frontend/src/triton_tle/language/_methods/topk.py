"""The best k of each row of a tensor.

A cheap lower bound on the k-th best lets few more than k *candidates* through, and only those are ranked.
A long row is first cut into *chunks*. Its k best elements lie in the k chunks with the best maxima, so the
row waits in a buffer, and only those chunks come back into registers.

What is not `live` must be the worst value. `live` is `None` if all is.
"""

from __future__ import annotations

from typing import NamedTuple

import triton
import triton.language as tl

from triton_tle.language import gpu
from triton_tle.language._methods.buckets import places
from triton_tle.language._methods.keys import best_along, from_scores, to_keys, to_scores, worst_bits
from triton_tle.language._methods.narrowing import (
    Bounds,
    Listing,
    bounds_of,
    list_best,
    list_reaching,
    narrow,
    widest,
)
from triton_tle.language._methods.rows import afresh, cells, columns, in_any_row
from triton_tle.language._methods.short_rows import by_words, one_by_one


class Found(NamedTuple):
    """Buffers with the results of each row. Unused places have the worst value and the index -1."""

    bits: gpu.buffered_tensor
    indices: gpu.buffered_tensor


@triton.jit
def topk(
    bits: tl.tensor, mask: tl.tensor, k: tl.tensor, PLAN: tl.constexpr, ORDER: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    if mask is not None:
        bits = tl.where(mask, bits, worst_bits(ORDER))
    if PLAN.by_words:
        return by_words(bits, mask, k, PLAN, ORDER)
    elif PLAN.one_by_one:
        return one_by_one(bits, mask, k, PLAN, ORDER)
    else:
        found = _best_of(bits, mask, k, PLAN, ORDER)
        return found.bits.load(), found.indices.load()


@triton.jit
def _best_of(
    bits: tl.tensor, live: tl.tensor, k: tl.tensor, PLAN: tl.constexpr, ORDER: tl.constexpr
) -> Found:
    if PLAN.chunk == 1:
        bounds = bounds_of(to_keys(bits, ORDER), PLAN.room)
        return _best_within(bits, columns(bits), live, bounds, k, PLAN, ORDER)
    else:
        chosen, indices, alive, bounds = _best_chunks(bits, live, k, PLAN, ORDER)
        return _best_within(chosen, indices, alive, bounds, k, PLAN, ORDER)


@triton.jit
def _best_chunks(
    bits: tl.tensor, live: tl.tensor, k: tl.tensor, PLAN: tl.constexpr, ORDER: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor, Bounds]:
    """Their elements' bits and indices in order, which of those are live, and their bounds."""
    shape: tl.constexpr = [bits.shape[0], bits.shape[1] // PLAN.chunk, PLAN.chunk]
    waiting = gpu.alloc(bits.shape, bits.dtype, init_value=bits)
    numbers = gpu.alloc([bits.shape[0], PLAN.room], tl.int32, init_value=-1)
    maxima = from_scores(best_along(tl.reshape(to_scores(bits, ORDER), shape), 2, ORDER), ORDER)
    keys = to_keys(afresh(maxima), ORDER)
    bounds = bounds_of(keys, PLAN.room)
    narrowed = narrow(keys, widest(bounds), k, PLAN.room, PLAN.bins, ORDER)
    if live is None:
        any_live = None
    else:
        # Whatever is better than the worst value is live, so the mask seldom matters.
        matters = in_any_row(narrowed.low == ORDER.worst_key)
        flags, any_live = gpu.alloc(bits.shape, tl.int8), tl.full(keys.shape, 1, tl.int1)
        if matters:
            flags.store(live.to(tl.int8))
            any_live = afresh(tl.max(flags.reshape(shape).load(), 2)) > 0
    listing = list_best(keys, any_live, narrowed, k, PLAN.room)
    tl.store(cells(numbers, listing.slots), columns(keys), mask=listing.chosen)

    place = tl.arange(0, PLAN.room * PLAN.chunk)[None, :]
    number = tl.max_constancy(tl.load(cells(numbers, place // PLAN.chunk)), [1, tl.constexpr(PLAN.chunk)])
    indices, alive = number * PLAN.chunk + place % PLAN.chunk, number >= 0
    chosen = tl.load(cells(waiting, indices), mask=alive, other=worst_bits(ORDER))
    if live is not None:
        alive &= tl.load(cells(flags, indices), mask=alive & matters, other=1) != 0
    return chosen, indices, alive, Bounds(listing.low, bounds.high)


@triton.jit
def _best_within(
    bits: tl.tensor,
    indices: tl.tensor,
    live: tl.tensor,
    bounds: Bounds,
    k: tl.tensor,
    PLAN: tl.constexpr,
    ORDER: tl.constexpr,
) -> Found:
    keys = to_keys(bits, ORDER)
    if not PLAN.sorted:
        listing = _list_within(keys, live, bounds, k, k, PLAN, ORDER)
        slots, wanted = listing.slots, listing.chosen
    elif bits.shape[1] <= PLAN.capacity:
        reaches = keys >= bounds.low if live is None else (keys >= bounds.low) & live
        slots, wanted = places(keys, reaches, bounds.low, bounds.high, k, ORDER)
    else:
        listing = _candidates(keys, live, bounds, k, PLAN, ORDER)
        taken = (
            tl.broadcast_to(tl.arange(0, PLAN.capacity)[None, :], bits.shape[0], PLAN.capacity)
            < listing.count
        )
        bits, indices = _packed(bits, indices, listing, taken)
        slots, wanted = places(to_keys(bits, ORDER), taken, listing.low, bounds.high, k, ORDER)
    shape: tl.constexpr = [bits.shape[0], PLAN.room]
    best = gpu.alloc(shape, bits.dtype, init_value=worst_bits(ORDER))
    chosen = gpu.alloc(shape, tl.int32, init_value=-1)
    tl.store(cells(best, slots), bits, mask=wanted)
    tl.store(cells(chosen, slots), indices, mask=wanted)
    return Found(best, chosen)


@triton.jit
def _list_within(
    keys: tl.tensor,
    live: tl.tensor,
    bounds: Bounds,
    k: tl.tensor,
    room: tl.tensor,
    PLAN: tl.constexpr,
    ORDER: tl.constexpr,
) -> Listing:
    return list_best(keys, live, narrow(keys, widest(bounds), k, room, PLAN.bins, ORDER), k, room)


@triton.jit
def _candidates(
    keys: tl.tensor, live: tl.tensor, bounds: Bounds, k: tl.tensor, PLAN: tl.constexpr, ORDER: tl.constexpr
) -> Listing:
    if PLAN.tight:
        listing = list_reaching(keys, live, bounds.low)
        if in_any_row(listing.count > PLAN.capacity):
            listing = _list_within(keys, live, bounds, k, PLAN.capacity, PLAN, ORDER)
    else:
        listing = _list_within(keys, live, bounds, k, PLAN.capacity, PLAN, ORDER)
    return listing


@triton.jit
def _packed(
    bits: tl.tensor, indices: tl.tensor, listing: Listing, taken: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """What is listed of both, in the slots that are `taken`."""
    listed, names = gpu.alloc(taken.shape, bits.dtype), gpu.alloc(taken.shape, tl.int32)
    tl.store(cells(listed, listing.slots), bits, mask=listing.chosen)
    tl.store(cells(names, listing.slots), indices, mask=listing.chosen)
    slot = columns(taken)
    return tl.load(cells(listed, slot), taken, other=0), tl.load(cells(names, slot), taken, other=0)
