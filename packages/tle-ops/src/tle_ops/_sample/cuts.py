"""Finds exactly where a large top-k, or a top-p, cuts a row: a radix select that weighs its keys."""

from __future__ import annotations

import triton
import triton.language as tl

import triton_tle.language as tle
from tle_ops._sample.rows import Best, Row, everything, holds, load, read, share_of, weights_of, without_nan

_DIGIT = tl.constexpr(11)
_BINS = tl.constexpr(1 << 11)
_TILE = tl.constexpr(4096)
_HALF = tl.constexpr(1 << 16)


@triton.jit
def best_k(row: Row, k: tl.tensor) -> Best:
    return Best(*_cut(row, everything(row), k, None))


@triton.jit
def best_p(row: Row, left: Best, top_p: tl.tensor) -> Best:
    tops = tl.full([_TILE], float("-inf"), tl.float32)
    for first in range(0, row.size, _TILE):
        tops = tl.maximum(tops, read(row, first + tl.arange(0, _TILE)))
    return Best(*_cut(row, left, top_p, tl.max(tops)))


@triton.jit
def _weighed(
    row: Row, left: Best, loaded: tl.tensor, tokens: tl.tensor, top: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """The tokens' keys and weights. Without a `top`, each token that is left weighs 1."""
    logits = without_nan(loaded.to(tl.float32))
    keys = tle.sort_key(logits.to(loaded.dtype), descending=True).to(tl.uint32)
    weights = tl.full([_TILE], 1, tl.uint32) if top is None else weights_of(row, logits, top)
    return keys, tl.where(holds(left, logits, tokens), weights, 0)


@triton.jit
def _cut(row: Row, left: Best, wanted: tl.tensor, top: tl.tensor) -> Best:
    """The fewest best tokens that number `wanted`, or with a `top` that have this share of the weight."""
    STEPS: tl.constexpr = (row.logits.dtype.element_ty.primitive_bitwidth + _DIGIT - 1) // _DIGIT
    prefix, missing, digits = tl.zeros([], tl.uint32), tl.zeros([], tl.int64), tl.arange(0, _BINS)
    for step in range(STEPS):
        sums = _histogram(row, left, top, prefix, tl.cast((STEPS - 1 - step) * _DIGIT, tl.uint32))
        earlier, total = tle.cumsum(sums)
        if step == 0:
            missing = wanted.to(tl.int64) if top is None else tl.maximum(share_of(total, wanted), 1)
        digit = tl.max(tl.where((sums > 0) & (earlier < missing), digits, 0))
        prefix, missing = (
            prefix << _DIGIT | digit.to(tl.uint32),
            missing - tl.sum(tl.where(digits < digit, sums, 0)),
        )
    # The tokens with this key are taken by index, until nothing is missing.
    first, last, upcoming = tl.zeros([], tl.int32), tl.zeros([], tl.int32), load(row, tl.arange(0, _TILE))
    while (missing > 0) & (first < row.size):
        tokens, loaded = first + tl.arange(0, _TILE), upcoming
        upcoming = load(row, tokens + _TILE)
        keys, counted = _weighed(row, left, loaded, tokens, None)
        tied = (keys == prefix) & (counted > 0)
        count = tl.sum(tied.to(tl.int32))
        if count > 0:
            each = tl.max(tl.where(tied, _weighed(row, left, loaded, tokens, top)[1], 0)).to(tl.int64)
            if count * each >= missing:
                before = tle.cumsum(tied.to(tl.int32))[0]
                last = tl.max(tl.where(tied & (before * each < missing), tokens, 0))
            missing -= count * each
        first += _TILE
    return Best(read(row, last), last + 1)


@triton.jit
def _histogram(row: Row, left: Best, top: tl.tensor, prefix: tl.tensor, shift: tl.tensor) -> tl.tensor:
    """The weights by the digit at `shift`, of keys that start with `prefix`.

    Atomics of 64 bits are loops on many GPUs, so a weight is added in halves, which are gathered before they
    can overflow.
    """
    sums, upcoming = tl.zeros([_BINS], tl.int64), load(row, tl.arange(0, _TILE))
    for begin in range(0, row.size, _HALF):
        low = tle.gpu.alloc([_BINS], tl.uint32, init_value=0)
        high = tle.gpu.alloc([_BINS], tl.uint32, init_value=0)
        for first in range(begin, tl.minimum(begin + _HALF, row.size), _TILE):
            tokens = first + tl.arange(0, _TILE)
            keys, weights = _weighed(row, left, upcoming, tokens, top)
            upcoming = load(row, tokens + _TILE)
            digits = ((keys >> shift) % _BINS).to(tl.int32)
            counted = (weights > 0) & (keys >> shift >> _DIGIT == prefix)
            tl.atomic_add(tle.gpu.local_ptr(low, (digits,)), weights % _HALF, counted, "relaxed", "cta")
            if top is not None:
                tl.atomic_add(tle.gpu.local_ptr(high, (digits,)), weights // _HALF, counted, "relaxed", "cta")
        sums += high.load().to(tl.int64) * _HALF + low.load().to(tl.int64)
    return sums
