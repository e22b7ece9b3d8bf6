"""Lower bounds on the key of a level's k-th best value."""

from __future__ import annotations

import triton
import triton.language as tl

import triton_tle.language as tle
from tle_ops._topk.histogram import narrow, tally
from tle_ops._topk.level import Level, read
from tle_ops._topk.order import better, fold, scores_to_keys, to_keys, to_scores, worst_bits


@triton.jit
def bound(level: Level, k: tl.tensor, PLAN: tl.constexpr, ORDER: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """A key that at least k values reach, and the best key.

    Wrapped into columns, a level has at least k values that reach the k-th best of the columns' maxima.
    """
    VECTORS: tl.constexpr = (PLAN.columns << PLAN.folds) // PLAN.vector
    STEPS: tl.constexpr = (PLAN.threads * PLAN.unroll + VECTORS - 1) // VECTORS
    scores = to_scores(tl.broadcast_to(worst_bits(ORDER), VECTORS, PLAN.vector), ORDER)
    for first in range(0, level.vectors, VECTORS * STEPS):
        for step in tl.static_range(STEPS):
            bits, _valid = read(level, first + step * VECTORS, VECTORS, PLAN, ORDER)
            scores = better(scores, to_scores(bits, ORDER))
    keys = scores_to_keys(fold(scores, PLAN.folds), ORDER)
    groups = tl.max(tl.reshape(keys, PLAN.k, PLAN.columns // PLAN.k), axis=1)
    low = tl.min(groups)
    top = tl.max(groups)
    if PLAN.tighten:
        high = top
        above = tl.zeros_like(k)
        loose = low < high
        while loose:
            bins = tle.gpu.alloc([PLAN.bins], tl.int32, init_value=0)
            tally(bins, keys, True, low, high, ORDER)
            low, high, above, reached = narrow(bins.load(), low, high, above, k, ORDER)
            loose = (low < high) & (reached > k + (PLAN.capacity - k) // 8)
    return low, top


@triton.jit
def guess_bound(level: Level, k: tl.tensor, PLAN: tl.constexpr, ORDER: tl.constexpr) -> tl.tensor:
    """A key that k values very probably reach, from a sample of the level.

    The sample's share of the k best varies by its square root. The margin is three such deviations.
    """
    SAMPLE: tl.constexpr = PLAN.sample
    share = k.to(tl.float32) / SAMPLE.spread
    vectors = tl.cdiv(level.vectors, SAMPLE.spread)
    sample = Level(level.start, level.stride, level.skip, level.length, vectors, level.sparse, level.chosen)
    low, _top = bound(sample, (share + 3 * tl.sqrt(share)).to(tl.int32), SAMPLE, ORDER)
    return low


@triton.jit
def raise_bound(
    level: Level, low: tl.tensor, high: tl.tensor, k: tl.tensor, PLAN: tl.constexpr, ORDER: tl.constexpr
) -> tl.tensor:
    """A key that k values reach, and that no more exceed than there is room for."""
    above = tl.zeros_like(k)
    crowded = low < high
    while crowded:
        bins = tle.gpu.alloc([PLAN.bins], tl.int32, init_value=0)
        for first in range(0, level.vectors, PLAN.threads):
            bits, valid = read(level, first, PLAN.threads, PLAN, ORDER)
            tally(bins, to_keys(bits, ORDER), valid, low, high, ORDER)
        low, high, above, reached = narrow(bins.load(), low, high, above, k, ORDER)
        crowded = (low < high) & (reached > PLAN.capacity)
    return low
