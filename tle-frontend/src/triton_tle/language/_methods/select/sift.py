"""Lists the elements of a row that pass a threshold.

Most elements fail, and cost only a comparison. One scan of a tile's marks tells where the others go. The next
tile is on its way meanwhile, and nothing is read from global memory again.
"""

from __future__ import annotations

from typing import NamedTuple

import triton
import triton.language as tl

from triton_tle.language._core import cumsum
from triton_tle.language._methods.keys import to_keys
from triton_tle.language._methods.select.candidates import Candidates, keep_best
from triton_tle.language._methods.select.marks import list_few, list_many, population
from triton_tle.language._methods.select.row import Row
from triton_tle.language._methods.select.sample import Threshold
from triton_tle.language._methods.select.tiles import element_of, fill_tile, mark, new_tile, read_tile


class Part(NamedTuple):
    """The offsets that one program sifts, and whether it also has the row's head and its tail."""

    begin: tl.tensor
    end: tl.tensor
    first: tl.tensor
    last: tl.tensor


class Sifted(NamedTuple):
    count: tl.tensor
    #: How many of the part passed, or k if that is fewer. A head and a tail are listed unseen.
    passed: tl.tensor
    #: No element below this key is among the best k, if k have passed.
    low: tl.tensor


@triton.jit
def sift(
    row: Row,
    part: Part,
    upcoming: tl.tensor,
    threshold: Threshold,
    listed: Candidates,
    k: tl.tensor,
    PLAN: tl.constexpr,
    ORDER: tl.constexpr,
) -> Sifted:
    """`upcoming` is the part's first tile."""
    ROOM: tl.constexpr = PLAN.capacity - PLAN.vector
    tile = new_tile(PLAN, ORDER)
    low, cut = threshold
    offset, passed, done, full = part.begin, tl.zeros_like(k), tl.zeros_like(k), k < 0
    count = _list_edge(row, listed, passed, 0, tl.where(part.first, row.head, 0), PLAN, ORDER)
    while offset < part.end:
        size, first = tl.minimum(part.end - offset, PLAN.tile).to(tl.int32), row.head + offset
        if not full:
            fill_tile(tile, upcoming, PLAN)
            if part.end - offset >= 2 * PLAN.tile:
                upcoming = read_tile(row, offset + size, None, PLAN, ORDER)
            elif part.end - offset > PLAN.tile:
                upcoming = read_tile(row, offset + size, part.end, PLAN, ORDER)
        marks = mark(tile, done, size, Threshold(low, cut - offset), PLAN, ORDER)
        counts = population(marks)
        slots, found = cumsum(counts)
        # If the list fills up, it takes the words that fit. The rest are marked again, by a higher threshold.
        full = count + found > ROOM
        if full:
            fits = count + slots + counts <= ROOM
            marks, done = tl.where(fits, marks, 0), tl.sum(fits.to(tl.int32)) * PLAN.word
            found = tl.sum(population(marks))
        if found > 0:
            rest = Candidates(listed.keys + count, listed.indices + count)
            _list_marked(rest, marks, slots, found, tile, first, PLAN, ORDER)
        count, passed = count + found, tl.minimum(passed + found, k)
        if full:
            count, low = keep_best(listed, count, low, k, PLAN, ORDER)
            cut = tl.zeros_like(cut)
        else:
            offset, done = offset + size, tl.zeros_like(done)
    tail = row.head + row.body
    count = _list_edge(row, listed, count, tail, tl.where(part.last, row.length - tail, 0), PLAN, ORDER)
    return Sifted(count, passed, low)


@triton.jit
def _list_edge(
    row: Row,
    listed: Candidates,
    count: tl.tensor,
    first: tl.tensor,
    size: tl.tensor,
    PLAN: tl.constexpr,
    ORDER: tl.constexpr,
) -> tl.tensor:
    """List the head or the tail, and return the new count."""
    if size > 0:
        places = tl.arange(0, PLAN.vector)
        bits = tl.load(row.pointer + first + places, mask=places < size)
        tl.store(listed.keys + count + places, to_keys(bits, ORDER), mask=places < size)
        tl.store(listed.indices + count + places, first + places, mask=places < size)
    return count + size.to(tl.int32)


@triton.jit
def _list_marked(
    listed: Candidates,
    marks: tl.tensor,
    slots: tl.tensor,
    found: tl.tensor,
    tile: tl.tensor,
    first: tl.tensor,
    PLAN: tl.constexpr,
    ORDER: tl.constexpr,
) -> None:
    """Each word's marked elements go to its slot and those after. The tile starts at the index `first`."""
    most, starts = tl.max(population(marks)), first + tl.arange(0, marks.shape[0]) * PLAN.word
    if most > PLAN.dense:
        list_many(listed.indices + slots, marks, starts, PLAN.word)
    else:
        list_few(listed.indices + slots, marks, starts, most)
    # A thread fetches several keys at once while there are that many.
    WIDE: tl.constexpr = PLAN.block
    for begin in range(0, found & -WIDE, WIDE):
        every = begin + tl.arange(0, WIDE)
        tl.store(listed.keys + every, _keys_at(tile, tl.load(listed.indices + every) - first, PLAN, ORDER))
    for begin in range(found & -WIDE, found, PLAN.threads):
        rest = begin + tl.arange(0, PLAN.threads)
        places = tl.load(listed.indices + rest, mask=rest < found, other=first) - first
        tl.store(listed.keys + rest, _keys_at(tile, places, PLAN, ORDER), mask=rest < found)


@triton.jit
def _keys_at(tile: tl.tensor, places: tl.tensor, PLAN: tl.constexpr, ORDER: tl.constexpr) -> tl.tensor:
    return to_keys(tl.load(element_of(tile, places.to(tl.int32), PLAN)), ORDER)
