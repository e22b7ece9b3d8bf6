"""Narrows a range of keys that holds each row's k-th best, and lists the keys that reach it.

The range is `low` to `high`, and `above` keys, fewer than k, exceed it. Each step takes a histogram whose
bins run down from `high`. `low` itself is never counted: where it fills most of a row, as a mask of -inf
does, one step settles it. A key that is not `live` is the worst possible one; `live` is `None` if all are.
"""

from __future__ import annotations

from typing import NamedTuple

import triton
import triton.language as tl

from triton_tle.language import gpu
from triton_tle.language._core import cumsum
from triton_tle.language._methods.keys import (
    bit_length,
    distance,
    from_keys,
    to_keys,
    to_scores,
    wrapping_sub,
)
from triton_tle.language._methods.rows import afresh, cells, columns, in_any_row, per_row

_UNCOUNTED = tl.constexpr(1 << 30)
#: A range of so many times its best value has some far below the rest.
_FAR = tl.constexpr(1024.0)
_TINY = tl.constexpr(1e-30)
#: From the middle of a bin to safely beyond its edge, in bins.
_REACH = tl.constexpr(0.55)


class Bounds(NamedTuple):
    """For each row: a key that k elements reach, if it has so many, and one that none exceeds."""

    low: tl.tensor
    high: tl.tensor


class Narrowed(NamedTuple):
    low: tl.tensor
    high: tl.tensor
    above: tl.tensor
    #: How many keys reach `low`. If it was never counted, more than any room.
    reached: tl.tensor


class Listing(NamedTuple):
    #: Which keys are listed, and where. They keep their order.
    chosen: tl.tensor
    slots: tl.tensor
    #: For each row: how many are, and a key that all of them reach.
    count: tl.tensor
    low: tl.tensor


@triton.jit
def bounds_of(keys: tl.tensor, ROOM: tl.constexpr) -> Bounds:
    """Cut into k groups or more, a row has k elements that reach the worst of the groups' maxima."""
    ROWS: tl.constexpr = keys.shape[0]
    GROUPS: tl.constexpr = ROOM if keys.shape[1] > ROOM else keys.shape[1]
    if ROWS == 1:
        maxima = tl.max(tl.reshape(keys, GROUPS, keys.shape[1] // GROUPS), 1)
        return Bounds(tl.min(maxima, 0), tl.max(maxima, 0))
    else:
        maxima = afresh(tl.max(tl.reshape(keys, ROWS, GROUPS, keys.shape[1] // GROUPS), 2))
        return Bounds(per_row(tl.min(maxima, 1)), per_row(tl.max(maxima, 1)))


@triton.jit
def list_reaching(keys: tl.tensor, live: tl.tensor, low: tl.tensor) -> Listing:
    chosen = keys >= low if live is None else (keys >= low) & live
    slots, total = cumsum(chosen.to(tl.int32), 1)
    return Listing(chosen, slots, per_row(total), low)


@triton.jit
def list_best(keys: tl.tensor, live: tl.tensor, narrowed: Narrowed, k: tl.tensor, room: tl.tensor) -> Listing:
    """No more than `room` keys, with the best `k` among them."""
    low, high, above, _reached = narrowed
    beats = keys > high
    reaches = keys >= low if live is None else (keys >= low) & live
    # One scan counts both kinds. Ties go to the lower index, until the quota is used up.
    before, total = cumsum(tl.where(beats, 1, tl.where(reaches, 1 << 16, 0)).to(tl.uint32), 1)
    quota, earlier = tl.where(low < high, room, k) - above, (before >> 16).to(tl.int32)
    slots = (before & 0xFFFF).to(tl.int32) + tl.minimum(earlier, quota)
    count = above + tl.minimum((per_row(total) >> 16).to(tl.int32), quota)
    return Listing(beats | (reaches & (earlier < quota)), slots, count, low)


@triton.jit
def narrow(
    keys: tl.tensor,
    narrowed: Narrowed,
    k: tl.tensor,
    room: tl.tensor,
    BINS: tl.constexpr,
    ORDER: tl.constexpr,
) -> Narrowed:
    """Until the range is one key, or no more than `room` keys reach it."""
    while is_crowded(narrowed, room):
        bins = gpu.alloc([keys.shape[0], BINS], tl.int32, init_value=0)
        tally(bins, keys, narrowed, ORDER)
        narrowed = tighten(bins, narrowed, k, ORDER)
    return narrowed


@triton.jit
def narrow_roughly(
    values: tl.tensor, bounds: Bounds, k: tl.tensor, BINS: tl.constexpr, ORDER: tl.constexpr
) -> Narrowed:
    """A first step for one row of floats, with bins of equal width. Its counts may be off near their edges.

    Bins of keys grow finer towards zero, so a range that comes near zero would waste most of them.
    """
    top, span = _value(bounds.high, ORDER), _value(bounds.high, ORDER) - _value(bounds.low, ORDER)
    # What lies far below the rest, such as a mask's values, stays outside.
    width = tl.where(span < _FAR * tl.abs(top), span, tl.abs(top)) * (1 / (BINS - 2))
    narrowed = widest(bounds)
    if (width > _TINY) & (width < 1 / _TINY):
        bins = gpu.alloc([1, BINS], tl.int32, init_value=0)
        # Adding 2^23 rounds a number, and leaves it in the low bits. That of a NaN is too large as well.
        depths = tl.fma(top - values.to(tl.float32), 1 / width, 2.0**23).to(tl.uint32, bitcast=True)
        numbers = tl.minimum(wrapping_sub(depths, 0x4B00_0000), BINS - 1).to(tl.int32)
        tl.atomic_add(cells(bins, numbers), 1, sem="relaxed", scope="cta")
        number, before, reached = _bin_of_kth(bins.load(), k)
        middle, counted = top - number * width, reached >= k
        bottom = tl.maximum(_key(middle - _REACH * width, ORDER), bounds.low)
        narrowed = Narrowed(
            tl.where(counted, bottom, bounds.low),
            tl.minimum(tl.maximum(_key(middle + _REACH * width, ORDER), bottom), bounds.high),
            tl.where(counted, before, reached),
            tl.where(counted, reached, _UNCOUNTED),
        )
    return narrowed


@triton.jit
def _value(key: tl.tensor, ORDER: tl.constexpr) -> tl.tensor:
    return to_scores(from_keys(key, ORDER), ORDER).to(tl.float32)


@triton.jit
def _key(value: tl.tensor, ORDER: tl.constexpr) -> tl.tensor:
    return to_keys(value.to(tl.dtype(ORDER.dtype)).to(ORDER.bits, bitcast=True), ORDER)


@triton.jit
def widest(bounds: Bounds) -> Narrowed:
    none = tl.zeros_like(bounds.low).to(tl.int32)
    return Narrowed(bounds.low, bounds.high, none, none + _UNCOUNTED)


@triton.jit
def is_crowded(narrowed: Narrowed, room: tl.tensor) -> tl.tensor:
    return in_any_row((narrowed.low < narrowed.high) & (narrowed.reached > room))


@triton.jit
def tally(bins: gpu.buffered_tensor, keys: tl.tensor, narrowed: Narrowed, ORDER: tl.constexpr) -> None:
    span, shift = _scale(narrowed, bins.shape[1], ORDER)
    depth = distance(narrowed.high, keys, ORDER)
    # The last bin takes all that is outside the range, since an atomic under a mask costs a branch.
    numbers = tl.where(depth < span, (depth >> shift).to(tl.int32), bins.shape[1] - 1)
    tl.atomic_add(cells(bins, numbers), 1, sem="relaxed", scope="cta")


@triton.jit
def tighten(bins: gpu.buffered_tensor, narrowed: Narrowed, k: tl.tensor, ORDER: tl.constexpr) -> Narrowed:
    """To the bin of the k-th best, once all keys are tallied."""
    low, high, above, _reached = narrowed
    span, shift = _scale(narrowed, bins.shape[1], ORDER)
    number, before, reached = _bin_of_kth(bins.load(), k - above)
    reached += above
    counted = reached >= k
    first = number.to(span.dtype) << shift
    last = tl.minimum(first | ((1 << shift) - 1), wrapping_sub(span, 1))
    bottom, top = wrapping_sub(high, last.to(ORDER.key)), wrapping_sub(high, first.to(ORDER.key))
    return Narrowed(
        tl.where(counted, bottom, low),
        tl.where(counted, top, low),
        tl.where(counted, above + before, reached),
        tl.where(counted, reached, _UNCOUNTED),
    )


@triton.jit
def _scale(narrowed: Narrowed, BINS: tl.constexpr, ORDER: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """The range's width, and the log2 of a bin's."""
    span = distance(narrowed.high, narrowed.low, ORDER)
    return span, bit_length(span // (BINS - 1)).to(span.dtype)


@triton.jit
def _bin_of_kth(counts: tl.tensor, k: tl.tensor) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Its number, or else the last bin's, and how many keys come before that bin and before the next."""
    number = columns(counts)
    counts = tl.where(number < counts.shape[1] - 1, counts, 0)
    before, _ = cumsum(counts, 1)
    holds_kth = (before < k) & ((before + counts >= k) | (number == counts.shape[1] - 1))
    found = cells(gpu.alloc([counts.shape[0], 2], tl.int32), 0)
    everyone = found + tl.zeros_like(counts)
    tl.store(everyone, before << 16 | number, mask=holds_kth)
    tl.store(everyone + 1, before + counts, mask=holds_kth)
    both = tl.load(found)
    return both & 0xFFFF, both >> 16, tl.load(found + 1)
