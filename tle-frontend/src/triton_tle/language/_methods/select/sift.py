"""Lists the elements of a row that pass a threshold.

Most elements fail, and cost only a comparison. One scan of a tile's marks tells where the others go. The next
tile is on its way meanwhile, and nothing is read from global memory again.
"""

from __future__ import annotations

from typing import NamedTuple

import triton
import triton.language as tl

from triton_tle.language._core import cumsum
from triton_tle.language._methods.keys import floor_log2, population, to_keys, wrapping_sub
from triton_tle.language._methods.select.candidates import Candidates, keep_best
from triton_tle.language._methods.select.row import Row
from triton_tle.language._methods.select.sample import Threshold
from triton_tle.language._methods.select.tiles import element_of, fill_tile, mark, new_tile, read_tile
from triton_tle.language.gpu import alloc, local_ptr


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
            upcoming = read_tile(row, offset + size, part.end, PLAN, ORDER)
        marks = mark(tile, done, size, Threshold(low, cut - offset), PLAN, ORDER)
        slots, found = cumsum(population(marks))
        # If the list fills up, it takes the words that fit. The rest are marked again, by a higher threshold.
        full = count + found > ROOM
        if full:
            fits = count + slots + population(marks) <= ROOM
            marks, done = tl.where(fits, marks, 0), tl.sum(fits.to(tl.int32)) * PLAN.word
            found = tl.sum(population(marks))
        if found > 0:
            rest = Candidates(listed.keys + count, listed.indices + count)
            _list_marked(rest.indices, marks, slots, found, first, PLAN)
            _add_keys(rest, found, tile, first, PLAN, ORDER)
        count, passed = count + found, tl.minimum(passed + found, k)
        if full:
            count, low = keep_best(listed, count, low, k, k, PLAN, ORDER)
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
def _add_keys(
    listed: Candidates,
    count: tl.tensor,
    tile: tl.tensor,
    first: tl.tensor,
    PLAN: tl.constexpr,
    ORDER: tl.constexpr,
) -> None:
    for begin in range(0, count, PLAN.threads):
        slots = begin + tl.arange(0, PLAN.threads)
        places = (tl.load(listed.indices + slots, mask=slots < count, other=first) - first).to(tl.int32)
        tl.store(
            listed.keys + slots, to_keys(tl.load(element_of(tile, places, PLAN)), ORDER), mask=slots < count
        )


@triton.jit
def _list_marked(
    indices: tl.tensor,
    marks: tl.tensor,
    slots: tl.tensor,
    found: tl.tensor,
    first: tl.tensor,
    PLAN: tl.constexpr,
) -> None:
    """Each word's marked elements go to its slot and those after. The tile starts at the index `first`."""
    most = tl.max(population(marks))
    if most > PLAN.dense:
        marks = _list_dense(indices, marks, slots, found, first, PLAN)
        most = tl.max(population(marks))
    # A turn takes the lowest mark and the highest, whose steps do not wait for each other.
    starts, front = first + tl.arange(0, marks.shape[0]) * PLAN.word, indices + slots
    back = front + population(marks) - 1
    for _ in range(0, most, 2):
        lowest = marks & ~wrapping_sub(marks, 1)
        highest = floor_log2(marks & ~(marks >> 1))
        tl.store(front, starts + floor_log2(lowest), mask=marks != 0)
        tl.store(back, starts + highest, mask=marks != lowest)
        marks &= ~lowest & ~(1 << (highest & 31).to(tl.uint32))
        front, back = front + 1, back - 1


@triton.jit
def _list_dense(
    indices: tl.tensor,
    marks: tl.tensor,
    slots: tl.tensor,
    found: tl.tensor,
    first: tl.tensor,
    PLAN: tl.constexpr,
) -> tl.tensor:
    """List the blocks from the first dense word to the last with a thread for each element. Return the rest.

    In a smooth row, a few threads would have all the marks, and their slots would lie in one bank.
    """
    words = local_ptr(alloc(marks.shape, tl.uint32, init_value=marks), (0,))
    starts = local_ptr(alloc(slots.shape, tl.int32, init_value=slots), (0,))
    blocks, dense = tl.arange(0, marks.shape[0]) * PLAN.word // PLAN.block, population(marks) > PLAN.dense
    least, most = tl.min(tl.where(dense, blocks, PLAN.tile)), tl.max(tl.where(dense, blocks, 0))
    for begin in range(least * PLAN.block, (most + 1) * PLAN.block, PLAN.block):
        end = begin + PLAN.block
        if tl.load(starts + end // PLAN.word, mask=end < PLAN.tile, other=found) > tl.load(
            starts + begin // PLAN.word
        ):
            places = begin + tl.arange(0, PLAN.block)
            word, bit = tl.load(words + places // PLAN.word), (1 << places % PLAN.word).to(tl.uint32)
            targets = indices + tl.load(starts + places // PLAN.word) + population(word & (bit - 1))
            tl.store(targets, first + places, mask=(word & bit) != 0)
    return tl.where((blocks < least) | (blocks > most), marks, 0)
