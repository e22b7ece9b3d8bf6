"""The tuning rules: from a problem's size and the threads that work on it to the methods' constants."""

from __future__ import annotations

import math
from dataclasses import dataclass

from triton_tle._semantic.collectives import LONGEST_ROW
from triton_tle._shapes import BUFFER_ALIGNMENT, ceil_power

#: What `select` is tuned for unless it is told: a large vocabulary.
_USUAL_LENGTH = 1 << 18
_SHORT_LENGTH = 1 << 16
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
    #: The elements of a chunk, or 1 if the row is not cut.
    chunk: int
    #: For the candidates, and whether the first bound will probably let no more through.
    capacity: int
    tight: bool
    #: Those of a histogram that narrows the bound.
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


def _balanced_chunk(length: int, room: int) -> int:
    """The work is least if there are about as many maxima as elements in the chosen chunks."""
    return 1 << math.isqrt(max(length // room, 1)).bit_length() - 1


def plan_topk(rows: int, length: int, room: int, threads: int, sorted: bool) -> Topk:
    share, chunk = max(threads // rows, 1), _balanced_chunk(length, room)
    if chunk < _SMALLEST_CHUNK or length <= _FEW_ELEMENTS * share:
        chunk = 1
    bins = max(share, min(4 * room, 2048), 128)
    return Topk(
        room=room,
        sorted=sorted,
        one_by_one=room == 1 or (sorted and (room == 2 or (room <= 8 and room * length <= 512))),
        chunk=chunk,
        capacity=max(2 * room, share, 64),
        tight=chunk > 1 or room <= 8,
        bins=min(bins, max(length, 4)),
    )


def plan_select(
    expected: int | None, room: int, itemsize: int, adjacent: bool, threads: int, memory: int, sorted: bool
) -> Select:
    def topk(length: int, sorted: bool = sorted) -> Topk:
        return plan_topk(1, length, room, threads, sorted)

    length, vector = ceil_power(expected or _USUAL_LENGTH), BUFFER_ALIGNMENT // itemsize if adjacent else 1
    # The elements that fit the registers, and half of shared `memory` with a flag each. Too large a k for
    # these threads spills, and is still right.
    held = threads * (32 if threads <= 512 else 16) // max(itemsize // 4, 1)
    held = min(held, ceil_power(memory // 2 // (itemsize + 1) + 1) // 2)
    held = min(max(held, _SMALLEST_CHUNK * room), LONGEST_ROW)
    if length <= held:
        length = max(length, vector)
        return Select(room, vector, length, 1, 1, None, topk(length), topk(2 * room))
    chunk = min(max(_balanced_chunk(length, room), vector, length // held, _SMALLEST_CHUNK), held // room)
    chunks = min(length // chunk, held)
    # Two steps are in flight at once. Short rows come in numbers, and need the registers for more programs.
    step = held * max(4 // itemsize, 1) // (1 if length > _SHORT_LENGTH else 2)
    step = min(max(step // chunk, 1), chunks)
    coarse, fine = topk(chunks, sorted=False), topk(room * chunk)
    return Select(room, min(vector, chunk), chunk, chunks, step, coarse, fine, topk(2 * room))
