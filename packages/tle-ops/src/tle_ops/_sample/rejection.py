"""Draws from a whole row without sorting it.

A token is drawn from all that are left, and one more pass weighs those ahead of it. If top-p would not have
kept it, only those are left for the next draw. A draw succeeds with a probability of top-p at least.

A pass leaves the weight of each *chunk* of the row in shared memory, so a draw reads one chunk again. Weights
count from their chunk's best logit, so the first pass need not wait for the row's.

The programs of a cluster share each pass, in the first one's shared memory. All then make the same draw.
"""

from __future__ import annotations

from typing import NamedTuple

import triton
import triton.language as tl

import triton_tle.language as tle
from tle_ops._clusters import cluster_of
from tle_ops._sample.rows import Best, Row, holds, load, odds, read, share_of, within_top_p, without_nan

#: A tile is `_TURNS` x `_LINES` lines of `_LINE` tokens. A chunk has one line from each turn, as a warp does.
_TURNS, _LINES, _LINE = tl.constexpr(4), tl.constexpr(16), tl.constexpr(128)
CHUNK = tl.constexpr(4 * 128)
TILE = tl.constexpr(4 * 16 * 128)


class Chunks(NamedTuple):
    """Pointers to each one's best logit, and to the weight of its tokens that are left."""

    tops: tl.tensor
    sums: tl.tensor


@triton.jit
def draw_of_many(
    row: Row, left: Best, top_p: tl.tensor, min_p: tl.tensor, uniform: tl.tensor, PLAN: tl.constexpr
) -> tl.tensor:
    """From the tokens that top-k has `left`."""
    tops, sums = tle.gpu.alloc([PLAN.chunks], tl.float32), tle.gpu.alloc([PLAN.chunks], tl.uint32)
    if PLAN.programs > 1:
        chunks = Chunks(
            tle.remote(tle.gpu.local_ptr(tops, (0,)), 0), tle.remote(tle.gpu.local_ptr(sums, (0,)), 0)
        )
    else:
        chunks = Chunks(tle.gpu.local_ptr(tops, (0,)), tle.gpu.local_ptr(sums, (0,)))
    masses, top = _weigh(row, left, chunks, PLAN)
    total, seed, turn = tl.sum(masses), uniform.to(tl.int32, bitcast=True), tl.zeros([], tl.int32)
    token, rejected = tl.zeros([], tl.int32), total >= 0
    while rejected:
        token, logit = _draw(row, left, chunks, masses, tl.where(turn == 0, uniform, tl.rand(seed, turn)))
        rejected = odds(row, logit, top) < tl.minimum(min_p, 1.0)
        if rejected | (top_p < 1):
            left, turn = Best(logit, token), turn + 1
            masses, _top = _weigh(row, left, chunks, PLAN)
            ahead = tl.sum(masses)
            rejected = (ahead > 0) & (rejected | ~within_top_p(ahead, total, top_p))
    return token


@triton.jit
def _meet(PLAN: tl.constexpr) -> None:
    if PLAN.programs > 1:
        tle.distributed_barrier(cluster_of(PLAN.programs))


@triton.jit
def _weights(row: Row, logits: tl.tensor, top: tl.tensor, counted: tl.tensor) -> tl.tensor:
    """Up to 2^22. Adding 2 rounds the odds to that many bits, for less than a conversion costs."""
    return tl.where(counted, odds(row, logits, top) + 2.0, 2.0).to(tl.uint32, bitcast=True) - 0x4000_0000


@triton.jit
def _next_above(logit: tl.tensor) -> tl.tensor:
    """It is NaN for inf, which no logit reaches."""
    bits = logit.to(tl.int32, bitcast=True)
    return tl.where(logit < 0, bits - 1, (bits & 0x7FFF_FFFF) + 1).to(tl.float32, bitcast=True)


@triton.jit
def _weigh(row: Row, left: Best, chunks: Chunks, PLAN: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """One pass. Return the chunks' weights on one scale, and the row's best logit."""
    SHAPE: tl.constexpr = [PLAN.tiles, _TURNS, _LINES, _LINE]
    places = tl.arange(0, PLAN.tiles * _TURNS * _LINES)[:, None] * _LINE + tl.arange(0, _LINE)[None, :]
    numbers = tl.arange(0, PLAN.tiles)[:, None] * _LINES + tl.arange(0, _LINES)[None, :]
    STEP: tl.constexpr = PLAN.programs * PLAN.tiles * TILE
    begin = tl.program_id(0) % PLAN.programs * (PLAN.tiles * TILE)
    upcoming = load(row, begin + places)
    _meet(PLAN)
    for first in range(begin, row.size, STEP):
        logits, after = upcoming.to(tl.float32), first + PLAN.tiles * TILE
        upcoming = load(row, first + STEP + places)
        # Only one tile has ties on both sides of the end of those that are left. The others compare once.
        if (first < left.end) & (left.end < after):
            logits = tl.where(holds(left, logits, first + places), logits, float("-inf"))
        logits, least = (
            tl.reshape(logits, SHAPE),
            tl.where(first < left.end, left.logit, _next_above(left.logit)),
        )
        tops = without_nan(tl.max(tl.max(logits, 1), 2))
        weights = _weights(row, logits, tops[:, None, :, None], logits >= least)
        tl.store(chunks.tops + first // CHUNK + numbers, tops)
        tl.store(chunks.sums + first // CHUNK + numbers, tl.sum(tl.sum(weights, 1), 2))
    _meet(PLAN)
    numbers = tl.arange(0, PLAN.chunks)
    used = numbers < tl.cdiv(row.size, TILE) * _LINES
    tops, sums = tl.load(chunks.tops + numbers, used, float("-inf")), tl.load(chunks.sums + numbers, used, 0)
    top = tl.max(tops)
    return (sums.to(tl.float32) * odds(row, tops, top) * 65536.0).to(tl.int64), top


@triton.jit
def _draw(
    row: Row, left: Best, chunks: Chunks, masses: tl.tensor, uniform: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """A token and its logit."""
    before, total = tle.cumsum(masses)
    point = share_of(total, uniform)
    holds_point = (before <= point) & (point < before + masses)
    chunk = tl.max(tl.where(holds_point, tl.arange(0, masses.shape[0]), 0))
    fraction = tl.max(
        tl.where(holds_point, (point - before).to(tl.float32) / tl.maximum(masses, 1).to(tl.float32), 0.0)
    )
    places = tl.arange(0, CHUNK)
    tokens = chunk // _LINES * TILE + (places // _LINE * _LINES + chunk % _LINES) * _LINE + places % _LINE
    logits = read(row, tokens)
    weights = _weights(row, logits, tl.load(chunks.tops + chunk), holds(left, logits, tokens))
    earlier, whole = tle.cumsum(weights)
    within = share_of(whole, fraction).to(tl.uint32)
    drawn = (earlier <= within) & (within < earlier + weights)
    return tl.max(tl.where(drawn, tokens, 0)), tl.max(tl.where(drawn, logits, float("-inf")))
