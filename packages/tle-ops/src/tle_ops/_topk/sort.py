"""Sorts results of shape `(rows, k)` that do not fit shared memory: runs first, then merges of pairs."""

from __future__ import annotations

import triton
import triton.language as tl

import triton_tle.language as tle
from tle_ops._topk.order import last_value


@triton.jit(do_not_specialize=["k", "tiles"])
def sort_runs(
    values: tl.tensor,
    indices: tl.tensor,
    new_values: tl.tensor,
    new_indices: tl.tensor,
    k: tl.tensor,
    tiles: tl.tensor,
    RUN: tl.constexpr,
    LARGEST: tl.constexpr,
) -> None:
    first = (tl.program_id(0) % tiles).to(tl.int64) * RUN
    start = (tl.program_id(0) // tiles).to(tl.int64) * k + first
    count = tl.minimum(k - first, RUN).to(tl.int32)
    slots = tl.arange(0, RUN)
    live = slots < count
    # Padding has the worst value and comes last, so a stable sort leaves it there.
    run = tl.where(live, tl.load(values + start + slots, mask=live), last_value(values, LARGEST))
    run, places = tle.sort(run, tl.load(indices + start + slots, mask=live), descending=LARGEST)
    tl.store(new_values + start + slots, run, mask=live)
    tl.store(new_indices + start + slots, places, mask=live)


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
    LARGEST: tl.constexpr,
) -> None:
    """Each value moves back by those of the other run that come before it. `TILE` divides `run`."""
    first = (tl.program_id(0) % tiles).to(tl.int64) * TILE
    start = (tl.program_id(0) // tiles).to(tl.int64) * k
    source = values + start
    places = first + tl.arange(0, TILE)
    live = places < k
    moved = tl.load(source + places, mask=live, other=0)

    own = first // run * run
    other = own ^ run
    length = tl.maximum(tl.minimum(k - other, run), 0)
    ahead = count_ahead(moved, source + other, length, other < own, LARGEST)
    targets = start + tl.minimum(own, other) + (places - own) + ahead
    tl.store(new_values + targets, moved, mask=live)
    tl.store(new_indices + targets, tl.load(indices + start + places, mask=live), mask=live)


@triton.jit
def count_ahead(
    values: tl.tensor, run: tl.tensor, length: tl.tensor, wins_ties: tl.tensor, LARGEST: tl.constexpr
) -> tl.tensor:
    """How many values of a sorted run come before each of these, by bisection. The run may hold bits."""
    keys, ahead, step = (
        tle.sort_key(values, LARGEST),
        tl.zeros(values.shape, tl.int64),
        tl.full([], 1, tl.int64),
    )
    while 2 * step <= length:
        step *= 2
    while step > 0:
        probe = ahead + step
        rivals = tle.sort_key(
            from_bits(tl.load(run + probe - 1, mask=probe <= length, other=0), values.dtype), LARGEST
        )
        wins = (rivals < keys) | ((rivals == keys) & wins_ties)
        ahead, step = tl.where(wins & (probe <= length), probe, ahead), step // 2
    return ahead


@triton.jit
def from_bits(bits: tl.tensor, DTYPE: tl.constexpr) -> tl.tensor:
    """`bits` may be wider than `DTYPE`, or have that type already."""
    if bits.dtype != DTYPE:
        bits = bits.to(tl.core.get_int_dtype(DTYPE.primitive_bitwidth, signed=True))
    return bits.to(DTYPE, bitcast=True)
