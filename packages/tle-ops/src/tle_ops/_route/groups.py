"""Narrows each token's experts down to those of its best groups."""

from __future__ import annotations

import triton
import triton.language as tl

import triton_tle.language as tle
from tle_ops._warp_rows import as_rows, lines_of

#: The floats in a load from shared memory. A gap of as many after each group spreads them over the banks.
_RUN = tl.constexpr(4)


@triton.jit
def in_best_groups(
    choice: tl.tensor,
    GROUPS: tl.constexpr,
    WIDTH: tl.constexpr,
    TOP_GROUPS: tl.constexpr,
    TWO: tl.constexpr,
    LINE: tl.constexpr,
) -> tuple[tl.tensor, tle.gpu.buffered_tensor]:
    """Those groups' part of `choice`, and their numbers, which rise. Padding repeats the last group.

    A group counts with its best expert, or with the sum of its best `TWO`. Ties go to the lower group.
    """
    LINES: tl.constexpr = choice.shape[0]
    SLOTS: tl.constexpr = choice.shape[1]
    KEPT: tl.constexpr = triton.next_power_of_2(TOP_GROUPS) * WIDTH
    PITCH: tl.constexpr = SLOTS // WIDTH * (WIDTH + _RUN)
    tokens, groups = tl.arange(0, LINES)[:, None], tl.arange(0, SLOTS // WIDTH)[None, :]
    held = tle.gpu.local_ptr(tle.gpu.alloc([LINES * PITCH], tl.float32, nv_mma_shared_layout=False), (0,))
    tl.store(held + tokens * PITCH + _spaced(tl.arange(0, SLOTS)[None, :], WIDTH), choice)

    grouped = tl.reshape(_by_lanes(held, LINES, SLOTS, WIDTH, PITCH, LINE), LINES, SLOTS // WIDTH, WIDTH)
    # Keys order even a NaN, so exactly `TOP_GROUPS` are chosen.
    merits = tle.sort_key(_sum_of_best_two(grouped) if TWO else tl.max(grouped, 2), descending=True)
    keys = tle.gpu.alloc(merits.shape, tl.uint32, init_value=merits)
    own, ahead = keys.load(), tl.zeros(merits.shape, tl.int32)
    for other in tl.static_range(GROUPS):
        theirs = tl.load(tle.gpu.local_ptr(keys, (tokens, other), own.shape))
        ahead += (theirs < own + (other < groups).to(tl.uint32)).to(tl.int32)
    chosen = (ahead < TOP_GROUPS) & (groups < GROUPS)
    numbers = tle.gpu.alloc([LINES, KEPT // WIDTH], tl.int32)
    tl.store(tle.gpu.local_ptr(numbers, (tokens, tle.cumsum(chosen.to(tl.int32), 1)[0])), groups, mask=chosen)

    lines, places = lines_of(LINES, KEPT, LINE if LINE < KEPT else KEPT)
    number = tl.load(tle.gpu.local_ptr(numbers, (lines, tl.minimum(places // WIDTH, TOP_GROUPS - 1))))
    number = tl.max_constancy(number, [1, WIDTH if WIDTH < _RUN else _RUN])
    return as_rows(tl.load(held + lines * PITCH + number * (WIDTH + _RUN) + places % WIDTH), LINES), numbers


@triton.jit
def _spaced(slots: tl.tensor, WIDTH: tl.constexpr) -> tl.tensor:
    return slots + slots // WIDTH * _RUN


@triton.jit
def _by_lanes(
    held: tl.tensor,
    LINES: tl.constexpr,
    SLOTS: tl.constexpr,
    WIDTH: tl.constexpr,
    PITCH: tl.constexpr,
    LINE: tl.constexpr,
) -> tl.tensor:
    """The rows again, such that each lane has adjacent slots. Reducing a group then takes few shuffles."""
    RUN: tl.constexpr = _RUN if LINE > _RUN else LINE
    lines, places = lines_of(LINES, SLOTS, LINE)
    slots = places % LINE // RUN * (SLOTS // LINE * RUN) + places // LINE * RUN + places % RUN
    loaded = as_rows(tl.load(held + lines * PITCH + _spaced(slots, WIDTH)), LINES)
    return tl.permute(tl.reshape(loaded, LINES, SLOTS // LINE, LINE // RUN, RUN), (0, 2, 1, 3))


@triton.jit
def _sum_of_best_two(grouped: tl.tensor) -> tl.tensor:
    pairs = tl.reshape(grouped, grouped.shape[0], grouped.shape[1], grouped.shape[2] // 2, 2)
    first, second = tl.reduce((tl.max(pairs, 3), tl.min(pairs, 3)), 2, _best_two)
    return first + second


@triton.jit
def _best_two(
    first: tl.tensor, second: tl.tensor, other_first: tl.tensor, other_second: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    runner_up = tl.maximum(tl.minimum(first, other_first), tl.maximum(second, other_second))
    return tl.maximum(first, other_first), runner_up
