"""The indices of the best scores in each row's window, by one program or one cluster."""

from __future__ import annotations

import triton
import triton.language as tl

import triton_tle.language as tle
from tle_ops._clusters import cluster_of


@triton.jit(
    do_not_specialize=["width", "pitch", "out_pitch", "table_pitch", "covered", "k"],
    do_not_specialize_on_alignment=["scores", "starts", "ends", "page_table", "out"],
)
def select_indices(
    scores: tl.tensor,
    starts: tl.tensor,
    ends: tl.tensor,
    page_table: tl.tensor,
    out: tl.tensor,
    width: tl.tensor,
    pitch: tl.tensor,
    out_pitch: tl.tensor,
    table_pitch: tl.tensor,
    covered: tl.tensor,
    k: tl.tensor,
    NEXT_N: tl.constexpr,
    RELATIVE: tl.constexpr,
    PAGE_SIZE: tl.constexpr,
    ROOM: tl.constexpr,
    LENGTH: tl.constexpr,
    PROGRAMS: tl.constexpr,
) -> None:
    """The pitches are the strides between rows. `covered` is how many indices the page table maps, if any."""
    row = tl.program_id(0) // PROGRAMS
    start, end = tl.zeros_like(width), width
    if starts is not None:
        start = tl.minimum(tl.maximum(tl.load(starts + row), 0), width).to(tl.int32)
    if ends is not None:
        last = tl.maximum(tl.load(ends + row // NEXT_N), 0) - (NEXT_N - 1 - row % NEXT_N)
        end = tl.minimum(tl.maximum(last, 0), width).to(tl.int32)
    length = end - start
    if page_table is not None:
        length = tl.minimum(length, covered if RELATIVE else covered - start)
    first = scores + row.to(tl.int64) * pitch + start
    _best, found = tle.select(
        first,
        length,
        k,
        sorted=False,
        max_k=ROOM,
        expected_length=LENGTH,
        skip_nan=True,
        mesh=cluster_of(PROGRAMS),
    )
    if tl.program_id(0) % PROGRAMS == 0:
        chosen = found if RELATIVE or starts is None else found + start
        if page_table is not None:
            pages = tl.load(
                page_table + row.to(tl.int64) * table_pitch + chosen // PAGE_SIZE, mask=found >= 0
            )
            chosen = pages.to(tl.int32) * PAGE_SIZE + chosen % PAGE_SIZE
        ranks = tl.arange(0, ROOM)
        tl.store(out + row.to(tl.int64) * out_pitch + ranks, tl.where(found >= 0, chosen, -1), mask=ranks < k)
