"""Top-k of a long row, or of a part of one, by one program or one cluster."""

from __future__ import annotations

import triton
import triton.language as tl

import triton_tle.language as tle
from tle_ops._clusters import cluster_of
from tle_ops._topk.rows import Rows, result_offsets, row_offset, window_of


@triton.jit(
    do_not_specialize=["length", "outer_stride", "k", "part", "parts"],
    do_not_specialize_on_alignment=["x", "starts", "ends", "values", "indices"],
)
def select(
    x: tl.tensor,
    starts: tl.tensor,
    ends: tl.tensor,
    sources: tl.tensor,
    values: tl.tensor,
    indices: tl.tensor,
    length: tl.tensor,
    inner: tl.tensor,
    outer_stride: tl.tensor,
    stride: tl.tensor,
    inner_stride: tl.tensor,
    results_inner: tl.tensor,
    k: tl.tensor,
    part: tl.tensor,
    parts: tl.tensor,
    ROOM: tl.constexpr,
    LENGTH: tl.constexpr,
    PROGRAMS: tl.constexpr,
    LARGEST: tl.constexpr,
    SORTED: tl.constexpr,
) -> None:
    """Fill outputs of shape `(outer, k, results_inner)`, which have a row for each cluster of `PROGRAMS`.

    A row's window is cut into `parts` of `part` elements, unless those are `None`. If `x` holds the results
    of such parts, then `sources` holds their indices.
    """
    number = tl.program_id(0) // PROGRAMS
    row = number if parts is None else number // parts
    offset = row_offset(Rows(length, inner, outer_stride, stride, inner_stride), row)
    start, length = window_of(starts, ends, length, row)
    if parts is not None:
        before = (number % parts).to(length.dtype) * part
        start, length = start + tl.minimum(before, length), tl.maximum(tl.minimum(length - before, part), 0)
        length = length.to(part.dtype)
    first = x + offset + start.to(tl.int64) * stride
    best, found = tle.select(
        first,
        length,
        k,
        LARGEST,
        sorted=SORTED,
        max_k=ROOM,
        stride=stride,
        expected_length=LENGTH,
        mesh=cluster_of(PROGRAMS),
    )
    if tl.program_id(0) % PROGRAMS == 0:
        if sources is None:
            chosen = tl.where(found >= 0, start + found, -1)
        else:
            chosen = tl.load(sources + offset + start + found, mask=found >= 0, other=-1)
        ranks = tl.arange(0, ROOM)
        places = result_offsets(number, ranks, k, results_inner)
        tl.store(values + places, best, mask=ranks < k)
        tl.store(indices + places, chosen, mask=ranks < k)
