"""Guesses a threshold from a sample of the row.

The body is cut into equal strata, and one *piece* of adjacent elements is read from each. Its place in the
stratum follows the golden ratio, so that no period of the row skews the sample. A short row is read whole.
"""

from __future__ import annotations

from typing import NamedTuple

import triton
import triton.language as tl
from triton.language import core

from triton_tle.language._core import cumsum
from triton_tle.language._methods.keys import (
    best_along,
    from_keys,
    from_scores,
    to_keys,
    to_scores,
    worst_bits,
)
from triton_tle.language._methods.narrowing import Bounds, is_crowded, narrow, narrow_roughly, widest
from triton_tle.language._methods.select.row import Row, body_from

_GOLDEN = tl.constexpr(0x9E37_79B9)


class Threshold(NamedTuple):
    """An element passes if its key is above `low`, or equals it at an offset before `cut`."""

    low: tl.tensor
    cut: tl.tensor


@triton.jit
def rank_of(row: Row, wanted: tl.tensor, PLAN: tl.constexpr) -> tl.tensor:
    """The place in the sample of an element that very probably `wanted` of the row reach. That is a float."""
    SAMPLE: tl.constexpr = PLAN.sample
    share = tl.minimum(wanted * (SAMPLE.pieces * SAMPLE.piece) / row.body.to(tl.float32), wanted)
    root = tl.sqrt(share)
    independent = share + SAMPLE.independent[0] * root + SAMPLE.independent[1]
    smooth = share / SAMPLE.neighbours + SAMPLE.smooth[0] * root + SAMPLE.smooth[1]
    return tl.minimum(tl.maximum(independent, smooth), wanted).to(tl.int32)


@triton.jit
def read_sample(row: Row, PLAN: tl.constexpr, ORDER: tl.constexpr) -> tl.tensor:
    """A piece in each row of a matrix. What lies past the end has the worst value."""
    PIECES: tl.constexpr = PLAN.sample.pieces
    strata = tl.arange(0, PIECES).to(tl.uint32)
    fractions = strata * ((1 << 32) // PIECES) + core.mul(strata, _GOLDEN, sanitize_overflow=False) // PIECES
    offsets = _offsets(row, fractions, PLAN)[:, None] + tl.arange(0, PLAN.sample.piece)[None, :]
    # Triton 3.6 garbles a negative constant `other` in vectors of 8 or 16 bits, so it must not see one.
    worst = worst_bits(ORDER) | (row.body < 0).to(ORDER.bits)
    inside = offsets < row.body // PLAN.vector * PLAN.vector
    return tl.load(body_from(row, 0, PLAN, ORDER) + offsets * row.stride, mask=inside, other=worst)


@triton.jit
def _offsets(row: Row, fractions: tl.tensor, PLAN: tl.constexpr) -> tl.tensor:
    """Those of the pieces that lie so far into the body, where 2^32 is all of it."""
    pieces = tl.maximum(row.body // PLAN.sample.piece, PLAN.sample.pieces)
    if pieces.dtype == tl.int32:
        numbers = tl.umulhi(fractions, pieces.to(tl.uint32))
    else:
        numbers = tl.umulhi(fractions.to(tl.uint64) << 32, pieces.to(tl.uint64))
    return numbers.to(pieces.dtype) * PLAN.sample.piece


@triton.jit
def guess(row: Row, sample: tl.tensor, rank: tl.tensor, PLAN: tl.constexpr, ORDER: tl.constexpr) -> Threshold:
    """One that `rank` elements of the sample pass, or else all of the row."""
    SAMPLE: tl.constexpr = PLAN.sample
    shape: tl.constexpr = [
        sample.numel // SAMPLE.columns // SAMPLE.neighbours,
        SAMPLE.columns,
        SAMPLE.neighbours,
    ]
    maxima = best_along(best_along(tl.reshape(to_scores(sample, ORDER), shape), 2, ORDER), 0, ORDER)
    maxima = tl.reshape(maxima, 1, SAMPLE.columns)
    groups = best_along(tl.reshape(maxima, SAMPLE.groups, SAMPLE.columns // SAMPLE.groups), 1, ORDER)
    best = _keys_of(groups, ORDER)
    low = tl.where(rank <= SAMPLE.groups, tl.min(best, 0), tl.full([], ORDER.worst_key, ORDER.key))
    bounds, room = Bounds(low, tl.max(best, 0)), rank + rank // SAMPLE.slack + 1
    if ORDER.native is None or ORDER.width > 32:
        narrowed = widest(bounds)
    else:
        narrowed = narrow_roughly(maxima, bounds, rank, SAMPLE.bins, ORDER)
    if is_crowded(narrowed, room):
        narrowed = narrow(_keys_of(maxima, ORDER), narrowed, rank, room, SAMPLE.bins, ORDER)
    cut = row.body
    if narrowed.reached > rank + rank // 3 + 4:
        cut = _enough_ties(row, sample, narrowed.low, rank - narrowed.above, PLAN, ORDER)
    return Threshold(narrowed.low, cut)


@triton.jit
def _keys_of(scores: tl.tensor, ORDER: tl.constexpr) -> tl.tensor:
    keys = to_keys(from_scores(scores, ORDER), ORDER)
    return tl.maximum(keys, ORDER.worst_key) if ORDER.skips_nan else keys


@triton.jit
def _enough_ties(
    row: Row, sample: tl.tensor, low: tl.tensor, wanted: tl.tensor, PLAN: tl.constexpr, ORDER: tl.constexpr
) -> tl.tensor:
    """The offset before which the sample has so many elements with the key `low`."""
    PIECES: tl.constexpr = PLAN.sample.pieces
    ties = to_scores(sample, ORDER) == to_scores(from_keys(low, ORDER), ORDER)
    before, _total = cumsum(tl.sum(ties.to(tl.float32), 1).to(tl.int32))
    needed = tl.sum((before < wanted).to(tl.int32))
    cut = _offsets(row, (needed % PIECES).to(tl.uint32) * ((1 << 32) // PIECES), PLAN)
    return tl.where(needed < PIECES, tl.minimum(cut, row.body), row.body)
