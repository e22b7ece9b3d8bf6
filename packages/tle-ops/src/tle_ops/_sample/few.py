"""For a small top-k: `tle.select` gives those tokens in order, and all the rest is arithmetic on them."""

from __future__ import annotations

from typing import NamedTuple

import triton
import triton.language as tl

import triton_tle.language as tle
from tle_ops._clusters import cluster_of
from tle_ops._sample.rows import Best, Row, odds, share_of, within_top_p

#: The weight of the best token. The sums of so many such weights fit 32 bits, whose reductions are quicker.
_UNIT, _NARROW = tl.constexpr(1 << 25), tl.constexpr(64)


class Kept(NamedTuple):
    logits: tl.tensor
    tokens: tl.tensor
    #: Whether each passes top-p, its weight, and that of those before it.
    passes: tl.tensor
    weights: tl.tensor
    ahead: tl.tensor


@triton.jit
def select_few(row: Row, k: tl.tensor, PLAN: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    return tle.select(
        row.logits,
        row.size,
        k,
        max_k=PLAN.room,
        expected_length=PLAN.length,
        skip_nan=True,
        mesh=cluster_of(PLAN.programs),
    )


@triton.jit
def keep(row: Row, logits: tl.tensor, tokens: tl.tensor, top_p: tl.tensor) -> Kept:
    logits = logits.to(tl.float32)
    top = tl.sum(tl.where(tl.arange(0, logits.numel) == 0, logits.to(tl.int32, bitcast=True), 0))
    weights = tl.fma(odds(row, logits, top.to(tl.float32, bitcast=True)), _UNIT, 0.5).to(tl.uint32)
    weights = weights if logits.numel <= _NARROW else weights.to(tl.int64)
    ahead, total = tle.cumsum(weights)
    return Kept(logits, tokens, (tokens >= 0) & within_top_p(ahead, total, top_p), weights, ahead)


@triton.jit
def draw_of_few(kept: Kept, min_p: tl.tensor, uniform: tl.tensor) -> tl.tensor:
    least = tl.maximum(tl.where(min_p > 0, tl.minimum(min_p, 1.0), 0.0) * _UNIT, 1.0).to(tl.uint32)
    weights = tl.where(kept.passes & (kept.weights >= least), kept.weights, 0)
    point = share_of(tl.sum(weights), uniform).to(weights.dtype)
    return tl.max(tl.where((kept.ahead <= point) & (point < kept.ahead + weights), kept.tokens, 0))


@triton.jit
def best_of_few(kept: Kept) -> Best:
    logit = tl.min(tl.where(kept.passes, kept.logits, float("inf")))
    return Best(logit, tl.max(tl.where(kept.passes & (kept.logits == logit), kept.tokens + 1, 0)))
