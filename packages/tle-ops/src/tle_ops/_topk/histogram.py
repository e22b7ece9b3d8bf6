"""Narrows a range of keys that holds the k-th best, by one histogram a step.

The range is `low` to `high`, and `above` keys, fewer than k, exceed it. Bins run down from `high`.
`low` itself is never counted: where it fills most of a row, as a mask of -inf does, one step settles it.
"""

from __future__ import annotations

import triton
import triton.language as tl

import triton_tle.language as tle
from tle_ops._bits import bit_length, wrapping_sub
from tle_ops._topk.order import distance


@triton.jit
def _bin_shift(span: tl.tensor, BINS: tl.constexpr) -> tl.tensor:
    return bit_length(span // BINS).to(span.dtype)


@triton.jit
def tally(
    bins: tle.gpu.buffered_tensor,
    keys: tl.tensor,
    valid: tl.tensor,
    low: tl.tensor,
    high: tl.tensor,
    ORDER: tl.constexpr,
) -> None:
    span = distance(high, low, ORDER)
    depth = distance(high, keys, ORDER)
    counters = tle.gpu.local_ptr(bins, ((depth >> _bin_shift(span, bins.shape[0])).to(tl.int32),))
    tl.atomic_add(counters, 1, mask=valid & (depth < span), sem="relaxed", scope="cta")


@triton.jit
def narrow(
    counts: tl.tensor, low: tl.tensor, high: tl.tensor, above: tl.tensor, k: tl.tensor, ORDER: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    """Return the new `low`, `high` and `above`, and the number of keys from `low` up, or 0 if unknown."""
    BINS: tl.constexpr = counts.shape[0]
    before, total = tle.cumsum(counts)
    before += above
    holds_kth = (before < k) & (before + counts >= k)
    found = tle.gpu.local_ptr(tle.gpu.alloc([3], counts.dtype), (0,))
    everyone = found + tl.zeros([BINS], tl.int32)
    tl.store(everyone, tl.arange(0, BINS), mask=holds_kth)
    tl.store(everyone + 1, before, mask=holds_kth)
    tl.store(everyone + 2, before + counts, mask=holds_kth)

    above += total
    reached = tl.zeros_like(above)
    if above < k:
        high = low
    else:
        span = distance(high, low, ORDER)
        shift = _bin_shift(span, BINS)
        first = tl.load(found).to(span.dtype) << shift
        last = tl.minimum(first | ((1 << shift) - 1), span - 1)
        low = wrapping_sub(high, last.to(ORDER.key))
        high = wrapping_sub(high, first.to(ORDER.key))
        above = tl.load(found + 1)
        reached = tl.load(found + 2)
    return low, high, above, reached
