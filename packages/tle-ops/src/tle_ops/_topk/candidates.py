"""Lists, in shared memory, the positions of a few more than a level's k best values."""

from __future__ import annotations

import triton
import triton.language as tl

import triton_tle.language as tle
from tle_ops._bits import floor_log2, population
from tle_ops._topk.bounds import raise_bound
from tle_ops._topk.level import Level, locate, read
from tle_ops._topk.order import exceeds, from_keys, to_keys, to_scores


@triton.jit
def new_list(PLAN: tl.constexpr) -> tl.tensor:
    return tle.gpu.local_ptr(tle.gpu.alloc([PLAN.capacity], tl.int32, sync="manual"), (0,))


@triton.jit
def listed_indices(level: Level, candidates: tl.tensor, count: tl.tensor, PLAN: tl.constexpr) -> tl.tensor:
    tl.debug_barrier()
    slots = tl.arange(0, PLAN.capacity)
    return locate(level, tl.load(candidates + slots, mask=slots < count, other=0), slots < count, PLAN)


@triton.jit
def list_best(
    level: Level,
    candidates: tl.tensor,
    low: tl.tensor,
    top: tl.tensor,
    k: tl.tensor,
    PLAN: tl.constexpr,
    ORDER: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """Given a key that k values reach and the best key, return the count and a key that all reach."""
    count = list_reaching(level, candidates, low, PLAN, ORDER)
    if count > PLAN.capacity:
        low = raise_bound(level, low, top, k, PLAN, ORDER)
        tl.debug_barrier()
        count = tl.zeros_like(k)
        if low < top:
            count = _append(level, candidates, count, PLAN.capacity, low, False, PLAN, ORDER)
    if count < k:
        count = tl.minimum(_append(level, candidates, count, k, low, True, PLAN, ORDER), k)
    return count, low


@triton.jit
def list_reaching(
    level: Level, candidates: tl.tensor, low: tl.tensor, PLAN: tl.constexpr, ORDER: tl.constexpr
) -> tl.tensor:
    """List the values that reach `low`, except the worst possible one. Past the capacity, give up."""
    floor = low - (low > ORDER.worst_key).to(low.dtype)
    return _append(level, candidates, 0, PLAN.capacity + 1, floor, False, PLAN, ORDER)


@triton.jit
def _append(
    level: Level,
    candidates: tl.tensor,
    start: tl.tensor,
    enough: tl.tensor,
    key: tl.tensor,
    TIES: tl.constexpr,
    PLAN: tl.constexpr,
    ORDER: tl.constexpr,
) -> tl.tensor:
    """List the values that exceed `key`, or else its `TIES`, from slot `start` on, until there are `enough`.

    Return the count, which may exceed what was stored. Each thread marks its finds in one word, so the
    many values that fail cost only a comparison.
    """
    STEPS: tl.constexpr = 1 if TIES else PLAN.unroll
    floor = to_scores(from_keys(key, ORDER), ORDER)
    count = tl.cast(start, tl.int32)
    first = tl.zeros_like(count)
    while (first < level.vectors) & (count < enough):
        marks = tl.full([PLAN.threads], 0, tl.uint32)
        for step in tl.static_range(STEPS):
            bits, valid = read(level, first + step * PLAN.threads, PLAN.threads, PLAN, ORDER)
            if TIES:
                found = valid & (to_keys(bits, ORDER) == key)
            else:
                found = exceeds(to_scores(bits, ORDER), floor)
            weights = 1 << (step * PLAN.vector + tl.arange(0, PLAN.vector)).to(tl.uint32)
            marks |= tl.sum(tl.where(found, weights[None, :], 0), axis=1)
        finds = population(marks)
        slots, total = tle.cumsum(finds)
        slots += count
        count += total
        if (total > 0) & (TIES or count <= PLAN.capacity):
            for _ in range(tl.max(finds)):
                rest = marks & (marks - 1)
                mark = floor_log2(marks ^ rest)
                vectors = first + (mark >> PLAN.vector_bits) * PLAN.threads + tl.arange(0, PLAN.threads)
                positions = vectors * PLAN.vector + (mark & (PLAN.vector - 1))
                tl.store(candidates + slots, positions, mask=(marks != 0) & (slots < PLAN.capacity))
                marks = rest
                slots += 1
        first += STEPS * PLAN.threads
    return count
