"""Shrinks rows to the best value of each chunk. The k best chunks hold the k best values."""

from __future__ import annotations

import triton
import triton.language as tl

import triton_tle.language as tle
from tle_ops._topk.level import Level
from tle_ops._topk.order import (
    decode_order,
    fold,
    from_keys,
    load_or_worst,
    scores_to_keys,
    to_scores,
    worst_bits,
)
from tle_ops._topk.plan import decode_plan
from tle_ops._topk.rows import Rows, row_start, window_of


@triton.jit(do_not_specialize=["tiles"])
def chunk_maxima(
    x: tl.tensor,
    starts: tl.tensor,
    ends: tl.tensor,
    maxima: tl.tensor,
    rows: Rows,
    level: Rows,
    tiles: tl.tensor,
    CHUNKS: tl.constexpr,
    PLAN_JSON: tl.constexpr,
    ORDER_JSON: tl.constexpr,
) -> None:
    """Fill `level` of `maxima` from `rows` of `x`."""
    PLAN: tl.constexpr = decode_plan(PLAN_JSON)
    ORDER: tl.constexpr = decode_order(ORDER_JSON)
    rows, level = Rows(*rows), Rows(*level)
    row = tl.program_id(0) // tiles
    first = (tl.program_id(0) % tiles).to(tl.int64) * CHUNKS
    origin, skip, length = window_of(starts, ends, rows, row, PLAN.vector)
    start = row_start(x, rows, row, PLAN.vector, ORDER) + origin * rows.stride
    WINDOWED: tl.constexpr = starts is not None or ends is not None
    bits = _load((start, rows.stride, skip, length), first, CHUNKS, WINDOWED, PLAN, ORDER)
    chunks = first + tl.arange(0, CHUNKS)
    targets = row_start(maxima, level, row, 1, ORDER) + chunks
    tl.store(targets, _best(bits, PLAN, ORDER), mask=chunks < level.length)


@triton.jit
def own_maxima(row: Level, size: tl.tensor, PLAN: tl.constexpr, ORDER: tl.constexpr) -> tl.tensor:
    """The maxima of all `size` chunks of a row, in this program's shared memory."""
    CHUNKS: tl.constexpr = PLAN.threads * PLAN.stream * PLAN.vector // PLAN.chunk
    maxima = tle.gpu.local_ptr(tle.gpu.alloc([PLAN.maxima], ORDER.bits, sync="manual"), (0,))
    window = (row.start, row.stride, row.skip, row.length)
    upcoming = _load(window, 0, CHUNKS, PLAN.windowed, PLAN, ORDER)
    for first in range(0, size, CHUNKS):
        bits = upcoming
        upcoming = _load(window, first + CHUNKS, CHUNKS, PLAN.windowed, PLAN, ORDER)
        tl.store(maxima + first + tl.arange(0, CHUNKS), _best(bits, PLAN, ORDER))
    tl.debug_barrier()
    return maxima


@triton.jit
def _load(
    window: tl.tuple,
    first: tl.tensor,
    CHUNKS: tl.constexpr,
    WINDOWED: tl.constexpr,
    PLAN: tl.constexpr,
    ORDER: tl.constexpr,
) -> tl.tensor:
    """Chunks start at the window's origin. What lies outside the window reads as the worst value."""
    CHUNK: tl.constexpr = PLAN.chunk
    start, stride, skip, length = window
    left = tl.maximum(tl.minimum(length - first * CHUNK, CHUNKS * CHUNK), 0).to(tl.int32)
    offsets = tl.arange(0, CHUNKS)[:, None] * CHUNK + tl.arange(0, CHUNK)[None, :]
    loaded = offsets < tl.cdiv(left, PLAN.vector) * PLAN.vector
    bits = load_or_worst(start + first * CHUNK * stride + offsets.to(tl.int64) * stride, loaded, ORDER)
    if WINDOWED:
        bits = tl.where(
            (offsets >= tl.where(first == 0, skip, 0)) & (offsets < left), bits, worst_bits(ORDER)
        )
    return bits


@triton.jit
def _best(chunks: tl.tensor, PLAN: tl.constexpr, ORDER: tl.constexpr) -> tl.tensor:
    keys = scores_to_keys(fold(to_scores(chunks, ORDER), PLAN.vector_bits), ORDER)
    return from_keys(tl.max(keys, axis=1), ORDER)
