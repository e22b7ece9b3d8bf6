"""Merges the sorted results of several shards. Ties go to the earlier shard, so all ranks agree."""

from __future__ import annotations

import triton
import triton.language as tl

from tle_ops._topk.order import last_value
from tle_ops._topk.sort import count_ahead, from_bits


@triton.jit(do_not_specialize=["size", "k", "tiles"])
def merge_shards(
    messages: tl.tensor,
    values: tl.tensor,
    indices: tl.tensor,
    size: tl.tensor,
    k: tl.tensor,
    tiles: tl.tensor,
    TILE: tl.constexpr,
    LARGEST: tl.constexpr,
) -> None:
    """A shard's message is its length, then `size` values' bits and `size` indices, in rows of `k`."""
    shard, pitch = tl.program_id(1), 1 + 2 * size.to(tl.int64)
    row = (tl.program_id(0) // tiles).to(tl.int64) * k
    slots = (tl.program_id(0) % tiles).to(tl.int64) * TILE + tl.arange(0, TILE)
    own = messages + shard * pitch
    live = slots < tl.minimum(tl.load(own), k)
    best = from_bits(tl.load(own + 1 + row + slots, mask=live, other=0), values.dtype.element_ty)
    places = tl.load(own + 1 + size + row + slots, mask=live, other=0)

    ranks, total = slots, tl.zeros([], tl.int64)
    for other in range(tl.num_programs(1)):
        theirs = messages + other * pitch
        length = tl.load(theirs)
        total += length
        places += tl.where(other < shard, length, 0)
        if other != shard:
            ranks += count_ahead(best, theirs + 1 + row, tl.minimum(length, k), other < shard, LARGEST)
    values += row
    tl.store(values + ranks, best, mask=live & (ranks < k))
    tl.store(indices + row + ranks, places, mask=live & (ranks < k))
    unused = (slots >= total) & (slots < k) & (shard == 0)
    tl.store(values + slots, last_value(values, LARGEST), mask=unused)
    tl.store(indices + row + slots, -1, mask=unused)
