"""Finds exactly where a large top-k, or a top-p, cuts a row: a radix select that weighs its keys."""

from __future__ import annotations

import triton
import triton.language as tl

import triton_tle.language as tle
from tle_ops._sample.rows import Best, Row, everything, holds, read, share_of, weights_of

_DIGIT = tl.constexpr(11)
_BINS = tl.constexpr(1 << 11)
_TILE = tl.constexpr(8192)


@triton.jit
def best_k(row: Row, k: tl.tensor) -> Best:
    best: Best = _cut(row, everything(row), k, None)
    return best


@triton.jit
def best_p(row: Row, left: Best, top_p: tl.tensor) -> Best:
    tops = tl.full([_TILE], float("-inf"), tl.float32)
    for first in range(0, row.size, _TILE):
        tops = tl.maximum(tops, read(row, first + tl.arange(0, _TILE)))
    best: Best = _cut(row, left, top_p, tl.max(tops))
    return best


@triton.jit
def _tile(row: Row, left: Best, first: tl.tensor, top: tl.tensor) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """The tokens, their keys, and their weights. Without a `top`, each token that is left weighs 1."""
    tokens = first + tl.arange(0, _TILE)
    logits = read(row, tokens)
    keys = tle.sort_key(logits.to(row.logits.dtype.element_ty), descending=True).to(tl.uint32)
    weights = tl.full([_TILE], 1, tl.uint32) if top is None else weights_of(row, logits, top)
    return tokens, keys, tl.where(holds(left, logits, tokens), weights, 0)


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
    first, last = tl.zeros([], tl.int32), tl.zeros([], tl.int32)
    while (missing > 0) & (first < row.size):
        tokens, keys, weights = _tile(row, left, first, top)
        tied = tl.where(keys == prefix, weights, 0).to(tl.int64)
        if tl.max((tied > 0).to(tl.int32)) > 0:
            before, weight = tle.cumsum(tied)
            last, missing = tl.max(tl.where((tied > 0) & (before < missing), tokens, 0)), missing - weight
        first += _TILE
    return Best(read(row, last), last + 1)


@triton.jit
def _histogram(row: Row, left: Best, top: tl.tensor, prefix: tl.tensor, shift: tl.tensor) -> tl.tensor:
    """The weights by the digit at `shift`, of keys that start with `prefix`.

    Atomics of 64 bits are loops on many GPUs, so each sum is two words, and an add that wraps round carries.
    """
    low, high = (
        tle.gpu.alloc([_BINS], tl.uint32, init_value=0),
        tle.gpu.alloc([_BINS], tl.uint32, init_value=0),
    )
    for first in range(0, row.size, _TILE):
        _tokens, keys, weights = _tile(row, left, first, top)
        digits, counted = (
            ((keys >> shift) % _BINS).to(tl.int32),
            (weights > 0) & (keys >> shift >> _DIGIT == prefix),
        )
        old = tl.atomic_add(tle.gpu.local_ptr(low, (digits,)), weights, counted, "relaxed", "cta")
        if top is not None:
            tl.atomic_add(
                tle.gpu.local_ptr(high, (digits,)),
                1,
                counted & (old > 0xFFFF_FFFF - weights),
                "relaxed",
                "cta",
            )
    return high.load().to(tl.int64) << 32 | low.load().to(tl.int64)
