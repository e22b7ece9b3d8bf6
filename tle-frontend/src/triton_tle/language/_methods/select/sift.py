"""Lists the elements of a row that pass a threshold.

Most elements fail, and cost only a comparison. One scan of a tile's marks tells where the others go. The next
tile is on its way meanwhile, and nothing is read from global memory again.
"""

from __future__ import annotations

from typing import NamedTuple

import triton
import triton.language as tl

from triton_tle.language._methods.keys import to_keys
from triton_tle.language._methods.select.candidates import Candidates, keep_best
from triton_tle.language._methods.select.listing import Marked, count_marks, list_marked
from triton_tle.language._methods.select.marks import population
from triton_tle.language._methods.select.row import Row
from triton_tle.language._methods.select.sample import Threshold
from triton_tle.language._methods.select.tiles import fill_tile, mark, new_tile, read_tile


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
        marked = count_marks(mark(tile, done, size, Threshold(low, cut - offset), PLAN, ORDER))
        marks, slots, numbers, found, words = marked
        # If the list fills up, it takes the words that fit. The rest are marked again, by a higher threshold.
        full = count + found > ROOM
        if full:
            fits = count + slots + population(marks) <= ROOM
            marks, done = tl.where(fits, marks, 0), tl.sum(fits.to(tl.int32)) * PLAN.word
            found, words = tl.sum(population(marks)), tl.sum((marks != 0).to(tl.int32))
        if found > 0:
            rest = Candidates(listed.keys + count, listed.indices + count)
            list_marked(rest, Marked(marks, slots, numbers, found, words), tile, first, PLAN, ORDER)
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
