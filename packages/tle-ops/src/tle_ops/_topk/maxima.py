"""Shrinks rows to the best value of each chunk. The k best chunks hold the k best values."""

from __future__ import annotations

import triton
import triton.language as tl

from tle_ops._topk.order import fold, from_keys, load_or_worst, scores_to_keys, to_scores, worst_bits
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
    PLAN: tl.constexpr,
    ORDER: tl.constexpr,
) -> None:
    """Fill `level` of `maxima` from `rows` of `x`.

    Chunks start at the window's origin. Those past its end get the worst value.
    """
    CHUNK: tl.constexpr = PLAN.chunk
    row = tl.program_id(0) // tiles
    first = (tl.program_id(0) % tiles).to(tl.int64) * CHUNKS
    origin, skip, length = window_of(starts, ends, rows, row, PLAN.vector)
    source = row_start(x, rows, row, PLAN.vector, ORDER) + (origin + first * CHUNK) * rows.stride
    left = tl.maximum(tl.minimum(length - first * CHUNK, CHUNKS * CHUNK), 0).to(tl.int32)
    offsets = tl.arange(0, CHUNKS)[:, None] * CHUNK + tl.arange(0, CHUNK)[None, :]
    loaded = offsets < tl.cdiv(left, PLAN.vector) * PLAN.vector
    bits = load_or_worst(source + offsets.to(tl.int64) * rows.stride, loaded, ORDER)
    if starts is not None or ends is not None:
        bits = tl.where(
            (offsets >= tl.where(first == 0, skip, 0)) & (offsets < left), bits, worst_bits(ORDER)
        )
    keys = scores_to_keys(fold(to_scores(bits, ORDER), PLAN.vector_bits), ORDER)
    best = from_keys(tl.max(keys, axis=1), ORDER)
    chunks = first + tl.arange(0, CHUNKS)
    tl.store(row_start(maxima, level, row, 1, ORDER) + chunks, best, mask=chunks < level.length)
