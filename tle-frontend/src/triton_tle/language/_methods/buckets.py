"""Finds each key's place in a stable sort, by a radix sort from the top bits that moves nothing.

An element's *word* is its key followed by its column, so no two words are equal. A *bucket* is the words that
agree in the leading bits looked at so far. One of `size` words owns the places from `start` on, and so `size`
counters: enough to split it by log2(size) more bits. A round splits all buckets at once. When those that
matter are small, their words are compared with each other.
"""

from __future__ import annotations

import triton
import triton.language as tl

from triton_tle.language._core import cumsum
from triton_tle.language._methods.keys import bit_length, distance, floor_log2, to_keys
from triton_tle.language._methods.rows import cells, columns, per_row
from triton_tle.language.gpu import alloc

#: Up to this size, comparing a bucket's words costs less than another round.
_SMALL_BUCKET = tl.constexpr(16)
#: A round that shrinks the largest bucket by less than this has probably met equal keys.
_PROGRESS = tl.constexpr(16)


@triton.constexpr_function
def log2(size: int) -> int:
    return size.bit_length() - 1


@triton.jit
def sorted_places(bits: tl.tensor, ORDER: tl.constexpr) -> tl.tensor:
    keys = to_keys(bits, ORDER)
    low, high = per_row(tl.min(keys, 1)), per_row(tl.max(keys, 1))
    return places(keys, None, low, high, bits.shape[1], ORDER)[0]


@triton.jit
def places(
    keys: tl.tensor, live: tl.tensor, low: tl.tensor, high: tl.tensor, k: tl.tensor, ORDER: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """Return the places of the `live` keys, all from `low` to `high`, and which are among the first `k`.

    Only those places are right. `live` is `None` to place every key.
    """
    SIZE: tl.constexpr = keys.shape[1]
    BITS: tl.constexpr = log2(SIZE)
    depth, column = distance(high, keys, ORDER), columns(keys)
    span = bit_length(distance(high, low, ORDER))
    # The first round takes the `BITS` leading bits. The rest fit the type of a key.
    below, spare = tl.maximum(span - BITS, 0), tl.maximum(BITS - span, 0)
    counter = (depth >> below.to(depth.dtype)).to(tl.int32) << spare | column >> (BITS - spare)
    word = depth << BITS | column.to(depth.dtype)

    zeros = tl.full(keys.shape, 0, tl.int32)
    unseen, start, arrival, rivals = zeros + span, zeros, zeros, zeros
    most = tl.full([], SIZE if SIZE > _SMALL_BUCKET else _SMALL_BUCKET + 1, tl.int32)
    wanted = zeros == 0 if live is None else live
    while most > _SMALL_BUCKET:
        start, size, arrival = _split(counter, None if live is None else wanted)
        if live is None:
            rivals = size
        else:
            wanted &= start < k
            rivals = tl.where(wanted, size, 0)
        before, most = most, tl.max(rivals)
        if most > _SMALL_BUCKET:
            if most * _PROGRESS > before:
                tied = _all_equal(word >> BITS, start, arrival, rivals > 1)
                unseen = tl.where(tied, tl.minimum(unseen, BITS), unseen)
            # A bucket of one takes no bits, but must not shift by all of them.
            width = tl.minimum(floor_log2(tl.maximum(size, 1)), unseen)
            unseen = tl.where(width > 0, unseen - width, 0)
            counter = start + ((word >> unseen.to(word.dtype)).to(tl.int32) & ((1 << width) - 1))

    if most > 1:
        bucket = cells(alloc(keys.shape, word.dtype), start)
        rivals = tl.where(rivals > 1, rivals, 0)
        tl.store(bucket + arrival, word, mask=rivals > 0)
        for other in range(most):
            start += (tl.load(bucket + other, mask=other < rivals, other=word) < word).to(tl.int32)
    return start, wanted & (start < k)


@triton.jit
def _split(counter: tl.tensor, live: tl.tensor) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Words that share a counter form a bucket. Return its start and size, and a place for each in it."""
    counters = alloc(counter.shape, tl.int32, init_value=0)
    mine = cells(counters, counter)
    arrival = tl.atomic_add(mine, 1, mask=live, sem="relaxed", scope="cta")
    sizes = counters.load()
    starts, _ = cumsum(sizes, 1)
    counters.store(starts << 16 | sizes)
    bucket = tl.load(mine, mask=live, other=None if live is None else 0)
    return bucket >> 16, bucket & 0xFFFF, arrival


@triton.jit
def _all_equal(keys: tl.tensor, start: tl.tensor, arrival: tl.tensor, live: tl.tensor) -> tl.tensor:
    """Whether each element's bucket has one key only. A key's top bit is clear, so a set one is a flag."""
    first = cells(alloc(keys.shape, keys.dtype), start)
    tl.store(first, keys, mask=live & (arrival == 0))
    differs = tl.load(first, mask=live, other=keys) != keys
    tl.store(first, ~tl.full([], 0, keys.dtype), mask=differs)
    return tl.load(first, mask=live, other=keys) == keys
