"""Narrows a range of keys that holds each row's k-th best, and lists the keys that reach it.

The range is `low` to `high`, and `above` keys, fewer than k, exceed it. Each step takes a histogram whose
bins run down from `high`. `low` itself is never counted: where it fills most of a row, as a mask of -inf
does, one step settles it. A key that is not `live` is the worst possible one; `live` is `None` if all are.
"""

from __future__ import annotations

from typing import NamedTuple

import triton
import triton.language as tl

from triton_tle.language._core import cumsum
from triton_tle.language._methods.keys import bit_length, distance, wrapping_sub
from triton_tle.language._methods.rows import cells, columns, in_any_row, per_row
from triton_tle.language.gpu import alloc


class Bounds(NamedTuple):
    """For each row: a key that k elements reach, if it has so many, and one that none exceeds."""

    low: tl.tensor
    high: tl.tensor


class Narrowed(NamedTuple):
    low: tl.tensor
    high: tl.tensor
    above: tl.tensor


class Listing(NamedTuple):
    #: Which keys are listed, and where. They keep their order.
    chosen: tl.tensor
    slots: tl.tensor
    #: For each row: how many are, and a key that all of them reach.
    count: tl.tensor
    low: tl.tensor


@triton.jit
def list_reaching(keys: tl.tensor, live: tl.tensor, low: tl.tensor) -> Listing:
    chosen = keys >= low if live is None else (keys >= low) & live
    slots, total = cumsum(chosen.to(tl.int32), 1)
    return Listing(chosen, slots, per_row(total), low)


@triton.jit
def list_best(keys: tl.tensor, live: tl.tensor, narrowed: Narrowed, k: tl.tensor, room: tl.tensor) -> Listing:
    """No more than `room` keys, with the best `k` among them."""
    low, high, above = narrowed
    beats = keys > high
    reaches = keys >= low if live is None else (keys >= low) & live
    # One scan counts both kinds. Ties go to the lower index, until the quota is used up.
    before, total = cumsum(tl.where(beats, 1, tl.where(reaches, 1 << 16, 0)).to(tl.uint32), 1)
    quota, earlier = tl.where(low < high, room, k) - above, (before >> 16).to(tl.int32)
    slots = (before & 0xFFFF).to(tl.int32) + tl.minimum(earlier, quota)
    count = above + tl.minimum(per_row((total >> 16).to(tl.int32)), quota)
    return Listing(beats | (reaches & (earlier < quota)), slots, count, low)


@triton.jit
def narrow(
    keys: tl.tensor,
    bounds: Bounds,
    k: tl.tensor,
    room: tl.tensor,
    BINS: tl.constexpr,
    ORDER: tl.constexpr,
) -> Narrowed:
    """Until the range is one key, or no more than `room` keys reach it."""
    low, high = bounds
    above = tl.zeros_like(low).to(tl.int32)
    crowded = in_any_row(low < high)
    while crowded:
        span, depth = distance(high, low, ORDER), distance(high, keys, ORDER)
        shift = bit_length(span // BINS).to(span.dtype)
        bins = alloc([keys.shape[0], BINS], tl.int32, init_value=0)
        counters = cells(bins, (depth >> shift).to(tl.int32))
        tl.atomic_add(counters, 1, mask=depth < span, sem="relaxed", scope="cta")
        number, before, reached = _bin_of_kth(bins.load(), k - above)
        reached += above
        counted = reached >= k
        above = tl.where(counted, above + before, reached)
        first = number.to(span.dtype) << shift
        last = tl.minimum(first | ((1 << shift) - 1), wrapping_sub(span, 1))
        bottom, top = wrapping_sub(high, last.to(ORDER.key)), wrapping_sub(high, first.to(ORDER.key))
        low, high = tl.where(counted, bottom, low), tl.where(counted, top, low)
        crowded = in_any_row((low < high) & (reached > room))
    return Narrowed(low, high, above)


@triton.jit
def _bin_of_kth(counts: tl.tensor, k: tl.tensor) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Its number, or else the last bin's, and how many keys come before that bin and before the next."""
    before, _ = cumsum(counts, 1)
    number = columns(counts)
    holds_kth = (before < k) & ((before + counts >= k) | (number == counts.shape[1] - 1))
    found = cells(alloc([counts.shape[0], 2], tl.int32), 0)
    everyone = found + tl.zeros_like(counts)
    tl.store(everyone, before << 16 | number, mask=holds_kth)
    tl.store(everyone + 1, before + counts, mask=holds_kth)
    both = tl.load(found)
    return both & 0xFFFF, both >> 16, tl.load(found + 1)
