"""The best few of rows that each lie in one warp, taken out one by one.

What is not `live` must be the worst value. `live` is `None` if all is.
"""

from __future__ import annotations

import triton
import triton.language as tl

from triton_tle.language import gpu
from triton_tle.language._methods.keys import below_best, to_keys, worst_bits, wrapping_sub
from triton_tle.language._methods.rows import cells, columns, in_any_row, per_row


@triton.jit
def by_words(
    bits: tl.tensor, live: tl.tensor, k: tl.tensor, PLAN: tl.constexpr, ORDER: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """The results, and whether they may be wrong.

    An element's *word* has its key above its column, in 32 bits. No two are equal, so a step costs one
    subtraction and one minimum for each. A key of 32 bits loses its last ones to the column, which matters
    only if two of the best then have the same key.
    """
    LENGTH: tl.constexpr = bits.shape[1]
    NONE: tl.constexpr = (1 << 32) - 1
    last = tl.full([], (1 << 32) - LENGTH, tl.uint32)
    words = below_best(bits, ORDER) & last if ORDER.width == 32 else below_best(bits, ORDER) * LENGTH
    words = (words if live is None else tl.where(live, words, last)) | columns(bits).to(tl.uint32)
    taken = tl.full([bits.shape[0], PLAN.room], NONE, tl.uint32)
    word = per_row(tl.min(words, 1))
    # The first word whose key may equal the next one's, if any.
    close = tl.zeros_like(word) + NONE
    for place in tl.static_range(taken.shape[1] if taken.shape[1] < LENGTH else LENGTH):
        taken = tl.where(columns(taken) == place, word, taken)
        if place + 1 < LENGTH:
            # Those that are taken wrap round, to above all others.
            step = per_row(tl.min(wrapping_sub(words, word + 1), 1)) + 1
            close = tl.where(word + step ^ word < LENGTH, tl.minimum(close, word), close)
            word += step
    used = (taken < last) & (columns(taken) < k)
    indices = tl.where(used, (taken % LENGTH).to(tl.int32), -1)
    held = gpu.alloc(bits.shape, bits.dtype, init_value=bits)
    best = tl.load(cells(held, indices), mask=used, other=worst_bits(ORDER))
    doubtful = tl.full([], 0, tl.int1)
    if ORDER.width == 32:
        doubtful = in_any_row(close != NONE)
        if doubtful:
            # Equal values, such as a mask's, and floats that were widened all lose the same bits.
            lost, tied = (
                below_best(bits, ORDER) % LENGTH,
                (words >= close & last) & (words & last <= word) & (close != NONE),
            )
            doubtful = tl.max(tl.where(tied, lost, 0)) > tl.min(tl.where(tied, lost, LENGTH))
        if ORDER.greatest == 0:  # The worst integers look like elements that are not live.
            doubtful |= in_any_row(word >= last)
    return best, indices, doubtful


@triton.jit
def one_by_one(
    bits: tl.tensor, live: tl.tensor, k: tl.tensor, PLAN: tl.constexpr, ORDER: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """Take out the best that is left, `room` times, with no buffer. What is not left has the index -1."""
    keys = to_keys(bits, ORDER)
    best = tl.full([bits.shape[0], PLAN.room], ORDER.worst_bits, ORDER.bits)
    indices = tl.full(best.shape, -1, tl.int32)
    left = columns(bits) if live is None else tl.where(live, columns(bits), -1)
    for place in tl.static_range(best.shape[1]):
        is_best = keys == per_row(tl.max(keys, 1))
        index = per_row(tl.min(tl.where(is_best, left, -1).to(tl.uint32), 1)).to(tl.int32)
        taken = left == index
        value = per_row(tl.sum(tl.where(taken, bits, 0).to(ORDER.distance), 1)).to(ORDER.bits)
        here = (columns(best) == place) & (index >= 0) & (place < k)
        best, indices = tl.where(here, value, best), tl.where(here, index, indices)
        keys, left = tl.where(taken, ORDER.worst_key, keys), tl.where(taken, -1, left)
    return best, indices
