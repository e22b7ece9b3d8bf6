"""Shrinks rows to the best value of each chunk. The k best chunks hold the k best values."""

from __future__ import annotations

import triton
import triton.language as tl

from tle_ops._topk.order import as_bits, fold, from_keys, scores_to_keys, to_scores, worst_bits
from tle_ops._topk.rows import Rows, row_start


@triton.jit(do_not_specialize=["tiles"])
def chunk_maxima(
    rows: Rows,
    maxima: tl.tensor,
    pitch: tl.tensor,
    padded: tl.tensor,
    tiles: tl.tensor,
    CHUNKS: tl.constexpr,
    PLAN: tl.constexpr,
    ORDER: tl.constexpr,
) -> None:
    """Write `padded` maxima a row, `pitch` apart. Those past the row's end get the worst value."""
    CHUNK: tl.constexpr = PLAN.chunk
    row = tl.program_id(0) // tiles
    first = (tl.program_id(0) % tiles).to(tl.int64) * CHUNKS
    source = row_start(rows, row, PLAN.vector, ORDER) + first * CHUNK * rows.stride
    left = tl.minimum(rows.length - first * CHUNK, CHUNKS * CHUNK).to(tl.int32) // PLAN.vector * PLAN.vector
    offsets = tl.arange(0, CHUNKS)[:, None] * CHUNK + tl.arange(0, CHUNK)[None, :]
    bits = tl.load(source + offsets.to(tl.int64) * rows.stride, mask=offsets < left, other=worst_bits(ORDER))
    keys = scores_to_keys(fold(to_scores(bits, ORDER), PLAN.vector_bits), ORDER)
    best = from_keys(tl.max(keys, axis=1), ORDER)
    chunks = first + tl.arange(0, CHUNKS)
    tl.store(as_bits(maxima, ORDER) + row.to(tl.int64) * pitch + chunks, best, mask=chunks < padded)
