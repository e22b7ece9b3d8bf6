"""Ranks keys that a program holds in registers, by a radix sort that moves nothing.

A *bucket* is the keys that agree in the leading bits looked at so far. One of `size` keys owns the ranks
from `start` on, and so `size` counters: enough to split it by log2(size) more bits. A round splits all
buckets at once. When those that matter are small, their keys are compared with each other.
"""

from __future__ import annotations

import triton
import triton.language as tl

import triton_tle.language as tle
from tle_ops._bits import bit_length, floor_log2
from tle_ops._topk.order import distance

#: Up to this size, comparing a bucket's keys costs less than another round.
_SMALL_BUCKET = tl.constexpr(16)


@triton.jit
def rank(
    keys: tl.tensor,
    live: tl.tensor,
    low: tl.tensor,
    high: tl.tensor,
    first: tl.tensor,
    k: tl.tensor,
    ORDER: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """Return distinct ranks for the live keys, all from `low` to `high`, and which are among the best k.

    The ranks from `first` to `k - 1` are in order; better keys take the ranks before them in any order.
    """
    SIZE: tl.constexpr = keys.shape[0]
    depth = distance(high, keys, ORDER)
    unseen = tl.zeros([SIZE], tl.int32) + bit_length(distance(high, low, ORDER))
    start = tl.zeros([SIZE], tl.int32)
    size = tl.full([SIZE], SIZE, tl.int32)
    arrival = tl.zeros([SIZE], tl.int32)
    rivals = tl.zeros([SIZE], tl.int32)
    most = tl.full([], _SMALL_BUCKET + 1, tl.int32)
    while most > _SMALL_BUCKET:
        width = tl.minimum(floor_log2(tl.maximum(size, 1)), unseen)
        unseen -= width
        digit = (depth >> unseen.to(depth.dtype)).to(tl.int32) & ((1 << width) - 1)
        start, size, arrival = _split(start + digit, live)
        live &= start < k
        rivals = tl.where(live & (unseen > 0) & (size > 1) & (start + size > first), size, 0)
        most = tl.max(rivals)

    ahead = tl.where(rivals > 0, 0, arrival)
    if most > 0:
        bucket = tle.gpu.local_ptr(tle.gpu.alloc([SIZE], ORDER.key), (start,))
        tl.store(bucket + arrival, keys, mask=rivals > 0)
        for other in range(most):
            rival = tl.load(bucket + other, mask=other < rivals, other=0)
            wins = (rival > keys) | ((rival == keys) & (other < arrival))
            ahead += (wins & (other < rivals)).to(tl.int32)
    return start + ahead, live & (start + ahead < k)


@triton.jit
def _split(counter: tl.tensor, live: tl.tensor) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Keys that share a counter form a bucket. Return its start and size, and each key's place in it."""
    counters = tle.gpu.alloc([counter.shape[0]], tl.int32, init_value=0)
    mine = tle.gpu.local_ptr(counters, (counter,))
    arrival = tl.atomic_add(mine, 1, mask=live, sem="relaxed", scope="cta")
    sizes = counters.load()
    starts, _ = tle.cumsum(sizes)
    counters.store(starts << 16 | sizes)
    bucket = tl.load(mine, mask=live, other=0)
    return bucket >> 16, bucket & 0xFFFF, arrival
