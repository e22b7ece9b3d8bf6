"""Puts the marked elements of a tile on the list, in one of two ways."""

from __future__ import annotations

from typing import NamedTuple

import triton
import triton.language as tl

from triton_tle.language._core import cumsum
from triton_tle.language._methods.keys import floor_log2, to_keys, wrapping_sub
from triton_tle.language._methods.select.candidates import Candidates
from triton_tle.language._methods.select.marks import population
from triton_tle.language._methods.select.tiles import element_of
from triton_tle.language.gpu import alloc, local_ptr

#: One scan counts marks in so many low bits, and above those the words that have any.
_SHIFT = tl.constexpr(18)
_LOW = tl.constexpr((1 << 18) - 1)


class Marked(NamedTuple):
    #: For each word: its marks, the slot of the first, and how many earlier words have any.
    marks: tl.tensor
    slots: tl.tensor
    numbers: tl.tensor
    #: All the marks, and the words that have any.
    found: tl.tensor
    words: tl.tensor


@triton.jit
def count_marks(marks: tl.tensor) -> Marked:
    before, total = cumsum(population(marks) + tl.where(marks != 0, 1 << _SHIFT, 0))
    return Marked(marks, before & _LOW, before >> _SHIFT, total & _LOW, total >> _SHIFT)


@triton.jit
def list_marked(
    listed: Candidates,
    marked: Marked,
    tile: tl.tensor,
    first: tl.tensor,
    PLAN: tl.constexpr,
    ORDER: tl.constexpr,
) -> None:
    """The tile starts at the index `first`. In a smooth row, a few words have all the marks."""
    most = tl.max(population(marked.marks))
    # Each side is about the steps that its way takes, of all threads together.
    if marked.words * PLAN.word < marked.found + most * marked.marks.shape[0]:
        _list_words(listed, marked, tile, first, PLAN, ORDER)
    else:
        _list_indices(listed.indices, marked, most, first, PLAN)
        _add_keys(listed, marked.found, tile, first, PLAN, ORDER)


@triton.jit
def _list_words(
    listed: Candidates,
    marked: Marked,
    tile: tl.tensor,
    first: tl.tensor,
    PLAN: tl.constexpr,
    ORDER: tl.constexpr,
) -> None:
    """All threads share the elements of the words that have marks."""
    WORDS: tl.constexpr = marked.marks.shape[0]
    STEP: tl.constexpr = PLAN.block // PLAN.word or 1
    all_marks, all_starts = (
        local_ptr(alloc([WORDS], tl.uint32), (0,)),
        local_ptr(alloc([WORDS], tl.int32), (0,)),
    )
    tl.store(all_marks + marked.numbers, marked.marks, marked.marks != 0)
    tl.store(all_starts + marked.numbers, tl.arange(0, WORDS) << _SHIFT | marked.slots, marked.marks != 0)
    lanes = tl.arange(0, PLAN.word)[None, :]
    for begin in range(0, marked.words, STEP):
        numbers = begin + tl.arange(0, STEP)[:, None]
        marks = tl.load(all_marks + numbers, numbers < marked.words, 0)
        starts = tl.load(all_starts + numbers, numbers < marked.words, 0)
        # An element's mark becomes the sign, with those of the earlier ones after it.
        word, reached = starts >> _SHIFT, marks << (31 - lanes).to(tl.uint32)
        slots, wanted = (starts & _LOW) - 1 + population(reached), reached.to(tl.int32, bitcast=True) < 0
        keys = to_keys(tl.load(tile + word * (PLAN.word + PLAN.run) + lanes), ORDER)
        tl.store(listed.keys + slots, keys, wanted)
        # Without the keys in it, Triton would compute all this again in another layout.
        tl.store(listed.indices + slots, tl.where(wanted, first + word * PLAN.word + lanes, keys), wanted)


@triton.jit
def _list_indices(
    indices: tl.tensor, marked: Marked, most: tl.tensor, first: tl.tensor, PLAN: tl.constexpr
) -> None:
    """Each thread goes through the marks of its own words, of which none has more than `most`."""
    marks, starts = marked.marks, first + tl.arange(0, marked.marks.shape[0]) * PLAN.word
    # A turn takes the lowest mark and the highest, whose steps do not wait for each other.
    front = indices + marked.slots
    back = front + population(marks) - 1
    for _ in range(0, most, 2):
        lowest = marks & ~wrapping_sub(marks, 1)
        highest = floor_log2(marks & ~(marks >> 1))
        tl.store(front, starts + floor_log2(lowest), mask=marks != 0)
        tl.store(back, starts + highest, mask=marks != lowest)
        marks &= ~lowest & ~(1 << (highest & 31).to(tl.uint32))
        front, back = front + 1, back - 1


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
