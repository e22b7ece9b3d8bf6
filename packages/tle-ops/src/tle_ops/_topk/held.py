"""Top-k of short rows, of which a program holds one or several in registers."""

from __future__ import annotations

import triton
import triton.language as tl

import triton_tle.language as tle
from tle_ops._topk.order import last_value
from tle_ops._topk.rows import Rows, result_offsets, row_offset, window_of
from tle_ops._warp_rows import as_rows, lines_of


@triton.jit(
    do_not_specialize=["length", "outer_stride", "count", "k"],
    do_not_specialize_on_alignment=["starts", "ends", "values", "indices"],
)
def select_held(
    x: tl.tensor,
    starts: tl.tensor,
    ends: tl.tensor,
    values: tl.tensor,
    indices: tl.tensor,
    length: tl.tensor,
    inner: tl.tensor,
    outer_stride: tl.tensor,
    stride: tl.tensor,
    inner_stride: tl.tensor,
    count: tl.tensor,
    k: tl.tensor,
    ROOM: tl.constexpr,
    LINES: tl.constexpr,
    SIZE: tl.constexpr,
    VECTOR: tl.constexpr,
    LINE: tl.constexpr,
    LARGEST: tl.constexpr,
    SORTED: tl.constexpr,
) -> None:
    """Each program takes `LINES` of the `count` rows. They are made of aligned vectors of `VECTOR`."""
    row, loaded = tl.program_id(0), tl.program_id(0)
    lines, places = lines_of(LINES, SIZE, LINE)
    exists, inside = True, places < length // VECTOR * VECTOR
    if LINES > 1:
        row, loaded = row * LINES + tl.arange(0, LINES)[:, None], row * LINES + lines
        exists, inside = row < count, inside & (loaded < count)
    offsets = row_offset(Rows(length, inner, outer_stride, stride, inner_stride), loaded) // VECTOR * VECTOR
    # Triton 3.6 garbles a negative constant `other` in vectors of 8 or 16 bits, so it must not see one.
    last = tl.where(k > 0, last_value(x, LARGEST), tl.zeros([], x.dtype.element_ty))
    held = as_rows(tl.load(x + offsets + places.to(tl.int64) * stride, mask=inside, other=last), LINES)
    # What is past a row's end loses every tie, so only a window needs a mask.
    mask = None
    if starts is not None or ends is not None:
        start, size = window_of(starts, ends, length, tl.minimum(row, count - 1))
        columns = tl.arange(0, SIZE)[None, :]
        mask = (columns >= start) & (columns < start + size)
    best, found = tle.topk(held, k, 1, LARGEST, mask, sorted=SORTED, max_k=ROOM)
    ranks = tl.arange(0, ROOM)[None, :]
    targets, wanted = result_offsets(row, ranks, k, inner), (ranks < k) & exists
    tl.store(values + targets, best, mask=wanted)
    tl.store(indices + targets, found, mask=wanted)
