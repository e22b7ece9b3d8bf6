"""The tuning rules: from a problem's size and the threads that work on it to the methods' constants."""

from __future__ import annotations

import math
from dataclasses import dataclass

from triton_tle._semantic.collectives import LONGEST_ROW
from triton_tle._shapes import BUFFER_ALIGNMENT, ceil_power

#: What `select` is tuned for unless it is told: a large vocabulary.
_USUAL_LENGTH = 1 << 18
_SMALLEST_CHUNK = 4


@dataclass(frozen=True)
class Topk:
    """All sizes are powers of two, and are those of one row."""

    #: For the results.
    room: int
    sorted: bool
    #: Whether the results are few enough to be taken out one by one.
    one_by_one: bool
    #: For the candidates. If that is all of the row, no bound is needed.
    capacity: int
    #: The row is wrapped at this width, within each thread, and neighbours are then joined into `columns`.
    wrap: int
    columns: int
    #: Whether histograms tighten the bound, and the bins of each.
    tighten: bool
    bins: int


@dataclass(frozen=True)
class Select:
    room: int
    #: The elements that a thread loads at once.
    vector: int
    #: The elements of a chunk, the chunks of a segment, and those that are read at a time.
    chunk: int
    chunks: int
    step: int
    #: For the maxima, unless a segment is one chunk; for the chosen chunks; and for two segments' results.
    coarse: Topk | None
    fine: Topk
    merge: Topk


def plan_topk(rows: int, length: int, room: int, itemsize: int, threads: int, sorted: bool) -> Topk:
    share, vector = max(threads // rows, 1), BUFFER_ALIGNMENT // itemsize
    capacity, bins = max(2 * room, share, 64), max(share, 128)
    if not sorted and length <= max(8 * room, 4 * share):
        capacity, bins = length, max(bins, min(length // 2, 2048))
    # As Triton lays out a coalesced load.
    spread = min(threads, max(length // vector, 1))
    wrap = min(length, max(spread * vector, 4 * room))
    return Topk(
        room=room,
        sorted=sorted,
        one_by_one=room == 1 or (sorted and (room == 2 or (room <= 8 and room * length <= 512))),
        capacity=capacity,
        wrap=wrap,
        columns=min(wrap, max(2 * spread, 4 * room)),
        tighten=room > 8,
        bins=min(bins, max(length, 16)),
    )


def plan_select(
    expected: int | None, room: int, itemsize: int, adjacent: bool, threads: int, sorted: bool
) -> Select:
    def topk(length: int, sorted: bool = sorted) -> Topk:
        return plan_topk(1, length, room, itemsize, threads, sorted)

    length, vector = ceil_power(expected or _USUAL_LENGTH), BUFFER_ALIGNMENT // itemsize if adjacent else 1
    # The elements that fit the registers. Too large a k for these threads spills, and is still right.
    held = threads * (32 if threads <= 512 else 16) // max(itemsize // 4, 1)
    held = min(max(held, _SMALLEST_CHUNK * room), LONGEST_ROW)
    if length <= held:
        length = max(length, vector)
        return Select(room, vector, length, 1, 1, None, topk(length), topk(2 * room))
    # The work is least if there are as many maxima as elements in the chosen chunks.
    balanced = 1 << math.isqrt(length // room).bit_length() - 1
    chunk = min(max(balanced, vector, length // held, _SMALLEST_CHUNK), held // room)
    chunks = min(length // chunk, held)
    step = min(held * max(4 // itemsize, 1) // chunk, chunks)
    coarse, fine = topk(chunks, sorted=False), topk(room * chunk)
    return Select(room, min(vector, chunk), chunk, chunks, step, coarse, fine, topk(2 * room))
