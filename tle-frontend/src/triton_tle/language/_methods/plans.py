"""The tuning rules: from a problem's size and the threads that work on it to the methods' constants."""

from __future__ import annotations

import math
from dataclasses import dataclass

_SMALLEST_CHUNK = 4
#: With no more elements for each thread, cutting a row into chunks costs more than it saves.
_FEW_ELEMENTS = 8


@dataclass(frozen=True)
class Topk:
    """All sizes are powers of two, and are those of one row."""

    #: For the results.
    room: int
    sorted: bool
    #: Whether the results are few enough to be taken out one by one.
    one_by_one: bool
    #: Whether they are taken from words of 32 bits instead.
    by_words: bool
    #: The elements of a chunk, or 1 if the row is not cut.
    chunk: int
    #: For the candidates, and whether the first bound will probably let no more through.
    capacity: int
    tight: bool
    #: Those of a histogram that narrows the bound.
    bins: int


def _balanced_chunk(length: int, room: int) -> int:
    """The work is least if there are about as many maxima as elements in the chosen chunks."""
    return 1 << math.isqrt(max(length // room, 1)).bit_length() - 1


def plan_topk(rows: int, length: int, room: int, threads: int, sorted: bool, width: int, lanes: int) -> Topk:
    share, chunk = max(threads // rows, 1), _balanced_chunk(length, room)
    if chunk < _SMALLEST_CHUNK or length <= _FEW_ELEMENTS * share:
        chunk = 1
    bins = max(share, min(4 * room, 2048), 128)
    in_warp = threads <= rows * lanes or length * width <= 128 * lanes
    by_words = sorted and 2 <= room <= 16 and 4 <= length <= 8192 // room and width <= 32 and in_warp
    return Topk(
        room=room,
        sorted=sorted,
        one_by_one=room == 1 or (sorted and (room == 2 or (room <= 8 and room * length <= 512))),
        by_words=by_words,
        chunk=chunk,
        capacity=max(2 * room, share, 64),
        tight=chunk > 1 or room <= 8,
        bins=min(bins, max(length, 4)),
    )
