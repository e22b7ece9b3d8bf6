"""Sorts results of shape `(rows, k)` that do not fit shared memory: runs first, then merges of pairs."""

from __future__ import annotations

import triton
import triton.language as tl

from tle_ops._bits import bit_length
from tle_ops._topk.order import as_bits, decode_order, to_keys
from tle_ops._topk.rank import rank


@triton.jit(do_not_specialize=["k", "tiles"])
def sort_runs(
    values: tl.tensor,
    indices: tl.tensor,
    new_values: tl.tensor,
    new_indices: tl.tensor,
    k: tl.tensor,
    tiles: tl.tensor,
    RUN: tl.constexpr,
    ORDER_JSON: tl.constexpr,
) -> None:
    ORDER: tl.constexpr = decode_order(ORDER_JSON)
    first = (tl.program_id(0) % tiles).to(tl.int64) * RUN
    start = (tl.program_id(0) // tiles).to(tl.int64) * k + first
    count = tl.minimum(k - first, RUN).to(tl.int32)
    slots = tl.arange(0, RUN)
    live = slots < count
    bits = tl.load(as_bits(values, ORDER) + start + slots, mask=live, other=0)
    places = tl.load(indices + start + slots, mask=live, other=0)
    keys, real = to_keys(bits, ORDER), live & (places >= 0)
    high = tl.max(tl.where(real, keys, ORDER.worst_key))
    low = tl.min(tl.where(real, keys, high))
    ranks, _wanted = rank(keys, real, low, high, 0, count, ORDER)
    ranks = tl.where(real, ranks, slots)  # Padding stays at the end.
    tl.store(as_bits(new_values, ORDER) + start + ranks, bits, mask=live)
    tl.store(new_indices + start + ranks, places, mask=live)


@triton.jit(do_not_specialize=["k", "tiles"])
def merge_runs(
    values: tl.tensor,
    indices: tl.tensor,
    new_values: tl.tensor,
    new_indices: tl.tensor,
    k: tl.tensor,
    tiles: tl.tensor,
    run: tl.tensor,
    TILE: tl.constexpr,
    ORDER_JSON: tl.constexpr,
) -> None:
    """Each value moves back by those of the other run that come before it. `TILE` divides `run`."""
    ORDER: tl.constexpr = decode_order(ORDER_JSON)
    first = (tl.program_id(0) % tiles).to(tl.int64) * TILE
    start = (tl.program_id(0) // tiles).to(tl.int64) * k
    source = as_bits(values, ORDER) + start
    places = first + tl.arange(0, TILE)
    live = places < k
    bits = tl.load(source + places, mask=live, other=0)
    keys = to_keys(bits, ORDER)

    own = first // run * run
    other = own ^ run
    length = tl.maximum(tl.minimum(k - other, run), 0)
    ahead = count_ahead(keys, source + other, length, other < own, ORDER)
    targets = start + tl.minimum(own, other) + (places - own) + ahead
    tl.store(as_bits(new_values, ORDER) + targets, bits, mask=live)
    tl.store(new_indices + targets, tl.load(indices + start + places, mask=live), mask=live)


@triton.jit
def count_ahead(
    keys: tl.tensor, run: tl.tensor, length: tl.tensor, wins_ties: tl.tensor, ORDER: tl.constexpr
) -> tl.tensor:
    """How many values of a sorted run come before each key, by bisection."""
    ahead = tl.zeros(keys.shape, tl.int64)
    steps = bit_length(length)
    for step in range(steps):
        probe = ahead + (tl.full([], 1, tl.int64) << (steps - 1 - step))
        rivals = to_keys(tl.load(run + probe - 1, mask=probe <= length, other=0).to(ORDER.bits), ORDER)
        wins = (rivals > keys) | ((rivals == keys) & wins_ties)
        ahead = tl.where(wins & (probe <= length), probe, ahead)
    return ahead
