"""How one program reads a level: a row, or the maxima of its chunks."""

from __future__ import annotations

from typing import NamedTuple

import triton
import triton.language as tl

from tle_ops._topk.order import load_or_worst, worst_bits
from tle_ops._topk.rows import Rows, row_start, window_of

#: A sample takes this many neighbours at a time, so that it uses all of the memory that it fetches.
_PIECE = tl.constexpr(32)


class Level(NamedTuple):
    """The values to select from, as a sequence of vectors."""

    start: tl.tensor
    stride: tl.tensor
    #: The values before `skip`, fewer than a vector, and those from `length` on do not count.
    skip: tl.tensor
    length: tl.tensor
    vectors: tl.tensor
    #: Whether only the chunks listed in `chosen` count.
    sparse: tl.tensor
    chosen: tl.tensor


@triton.jit
def whole_row(
    x: tl.tensor,
    starts: tl.tensor,
    ends: tl.tensor,
    rows: Rows,
    row: tl.tensor,
    chosen: tl.tensor,
    PLAN: tl.constexpr,
    ORDER: tl.constexpr,
) -> tuple[tl.tensor, Level]:
    """The origin of a row's window, and the level that starts there."""
    origin, skip, length = window_of(starts, ends, rows, row, PLAN.vector)
    start, length = row_start(x, rows, row, PLAN.vector, ORDER) + origin * rows.stride, length.to(PLAN.index)
    vectors = ((length + (PLAN.vector - 1)) >> PLAN.vector_bits).to(tl.int32)
    return origin, Level(start, tl.cast(rows.stride, tl.int64), skip, length, vectors, row < 0, chosen)


@triton.jit
def locate(level: Level, positions: tl.tensor, mask: tl.tensor, PLAN: tl.constexpr) -> tl.tensor:
    """From positions among the values that count, to indices in the level."""
    indices = positions.to(PLAN.index)
    if PLAN.chunk > 1:
        slots = indices >> PLAN.chunk_bits
        listed = (mask & level.sparse) != 0  # In Triton 3.9's interpreter, the `&` alone gives integers.
        chunks = tl.load(level.chosen + slots, mask=listed, other=slots)
        indices = chunks * PLAN.chunk + (indices & (PLAN.chunk - 1))
    if PLAN.spread > 1:
        indices += (indices & -_PIECE) * (PLAN.spread - 1)
    return indices


@triton.jit
def read(
    level: Level, first: tl.tensor, COUNT: tl.constexpr, PLAN: tl.constexpr, ORDER: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """The bits of `COUNT` vectors, and which of them exist. The others read as the worst value."""
    positions = (first + tl.arange(0, COUNT)) * PLAN.vector
    inside = positions < level.vectors * PLAN.vector
    heads = locate(level, positions, inside, PLAN)
    if PLAN.chunk > 1 or PLAN.spread > 1:
        heads = (heads >> PLAN.vector_bits) * PLAN.vector  # Shows Triton the alignment.
        inside &= heads < level.length
    lanes = tl.arange(0, PLAN.vector)[None, :]
    pointers = (level.start + heads.to(tl.int64) * level.stride)[:, None] + lanes
    bits = load_or_worst(pointers, inside[:, None], ORDER)
    if PLAN.windowed and PLAN.vector > 1:
        lane_bits = (1 << tl.minimum(level.length - heads, PLAN.vector).to(tl.int32)) - 1
        lane_bits = tl.where(inside, lane_bits & tl.where(heads == 0, -1 << level.skip, -1), 0)
        valid = (lane_bits[:, None] & (1 << lanes)) != 0
        bits = tl.where(valid, bits, worst_bits(ORDER))
    else:
        valid = inside[:, None] & (heads[:, None] + lanes < level.length)
    return bits, valid
