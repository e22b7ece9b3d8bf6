"""Top-k of a row, or of a part of one, in one program."""

from __future__ import annotations

import triton
import triton.language as tl

import triton_tle.language as tle
from tle_ops._topk.rows import Rows, row_start, window_of


@triton.jit(do_not_specialize=["k", "part", "parts"])
def select(
    x: tl.tensor,
    starts: tl.tensor,
    ends: tl.tensor,
    sources: tl.tensor,
    values: tl.tensor,
    indices: tl.tensor,
    rows: Rows,
    stride: tl.tensor,
    inner: tl.tensor,
    k: tl.tensor,
    part: tl.tensor,
    parts: tl.tensor,
    ROOM: tl.constexpr,
    LENGTH: tl.constexpr,
    WIDE: tl.constexpr,
    LARGEST: tl.constexpr,
    SORTED: tl.constexpr,
) -> None:
    """Fill outputs of shape `(outer, k, inner)`, which have a row for each program.

    A row's window is cut into `parts` of `part` elements, unless those are `None`. If `x` holds the results
    of such parts, then `sources` holds their indices.
    """
    rows, program = Rows(*rows), tl.program_id(0)
    row = program if parts is None else program // parts
    start, length = window_of(starts, ends, rows, row)
    if parts is not None:
        before = (program % parts).to(tl.int64) * part
        start, length = start + before, tl.minimum(length - before, part)
    best, found = tle.select(
        row_start(x, rows, row) + start * rows.stride,
        length if WIDE else tl.maximum(length, 0).to(tl.int32),
        k,
        LARGEST,
        sorted=SORTED,
        max_k=ROOM,
        stride=stride,  # That in `rows` is a tensor even if it is 1, which would rule out vectors.
        expected_length=LENGTH,
    )
    if sources is None:
        chosen = tl.where(found >= 0, start + found, -1)
    else:
        chosen = tl.load(row_start(sources, rows, row) + start + found, mask=found >= 0, other=-1)
    ranks = tl.arange(0, ROOM)
    places = ((program // inner).to(tl.int64) * k + ranks) * inner + program % inner
    tl.store(values + places, best, mask=ranks < k)
    tl.store(indices + places, chosen, mask=ranks < k)
