"""Narrows a range of keys that holds each row's k-th best, by one histogram a step.

The range is `low` to `high`, and `above` keys, fewer than k, exceed it. Bins run down from `high`.
`low` itself is never counted: where it fills most of a row, as a mask of -inf does, one step settles it.
"""

from __future__ import annotations

import triton
import triton.language as tl

from triton_tle.language._core import cumsum
from triton_tle.language._methods.keys import bit_length, distance, wrapping_sub
from triton_tle.language._methods.rows import cells, columns, in_any_row, per_row
from triton_tle.language.gpu import alloc


@triton.jit
def narrow(
    keys: tl.tensor,
    low: tl.tensor,
    high: tl.tensor,
    k: tl.tensor,
    most: tl.tensor,
    BINS: tl.constexpr,
    ORDER: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Return `low`, `high` and `above`, once the range is one key or no more than `most` keys reach it."""
    above = tl.zeros_like(low).to(tl.int32)
    crowded = in_any_row(low < high)
    while crowded:
        span, depth = distance(high, low, ORDER), distance(high, keys, ORDER)
        shift = bit_length(span // BINS).to(span.dtype)
        bins = alloc([keys.shape[0], BINS], tl.int32, init_value=0)
        counters = cells(bins, (depth >> shift).to(tl.int32))
        tl.atomic_add(counters, 1, mask=depth < span, sem="relaxed", scope="cta")
        counted, number, above, reached = _bin_of_kth(bins.load(), above, k)
        first = number.to(span.dtype) << shift
        last = tl.minimum(first | ((1 << shift) - 1), wrapping_sub(span, 1))
        bottom, top = wrapping_sub(high, last.to(ORDER.key)), wrapping_sub(high, first.to(ORDER.key))
        low, high = tl.where(counted, bottom, low), tl.where(counted, top, low)
        crowded = in_any_row((low < high) & (reached > most))
    return low, high, above


@triton.jit
def _bin_of_kth(
    counts: tl.tensor, above: tl.tensor, k: tl.tensor
) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    """Whether some bin holds it, which one, and how many keys come before that bin and before the next."""
    before, total = cumsum(counts, 1)
    before += above
    above += per_row(total)
    holds_kth, counted = (before < k) & (before + counts >= k), above >= k
    found = cells(alloc([counts.shape[0], 4], tl.int32), 0)
    everyone = found + tl.zeros_like(counts)
    tl.store(everyone, columns(counts), mask=holds_kth)
    tl.store(everyone + 1, before, mask=holds_kth)
    tl.store(everyone + 2, before + counts, mask=holds_kth)
    return (
        counted,
        tl.load(found, counted, 0),
        tl.load(found + 1, counted, above),
        tl.load(found + 2, counted, 0),
    )


@triton.jit
def list_best(
    keys: tl.tensor,
    live: tl.tensor,
    low: tl.tensor,
    high: tl.tensor,
    k: tl.tensor,
    room: tl.tensor,
    BINS: tl.constexpr,
    ORDER: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Choose up to `room` keys, the best `k` among them. Return their slots in order, them, and their count.

    No key exceeds `high`. Those that are not `live`, which may be `None`, do not exceed `low` either.
    """
    low, high, above = narrow(keys, low, high, k, room, BINS, ORDER)
    beats, reaches = keys > high, keys >= low
    if live is not None:
        reaches &= live
    # One scan counts both kinds. Ties go to the lower index, until the quota is used up.
    before, total = cumsum(tl.where(beats, 1, tl.where(reaches, 1 << 16, 0)).to(tl.uint32), 1)
    quota, earlier = tl.where(low < high, room, k) - above, (before >> 16).to(tl.int32)
    slots = (before & 0xFFFF).to(tl.int32) + tl.minimum(earlier, quota)
    count = above + tl.minimum(per_row((total >> 16).to(tl.int32)), quota)
    return slots, beats | (reaches & (earlier < quota)), count
