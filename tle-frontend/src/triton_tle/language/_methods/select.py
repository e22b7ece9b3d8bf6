"""The best k of a row in global memory, which is read about once.

The row is cut into *chunks*. Its k best elements lie in the k chunks with the best maxima, so only those are
read again. A row with more chunks than the registers hold is taken in *segments*, whose results are merged.

Offsets count from an *origin* at or before the row's start, where aligned vectors begin.
"""

from __future__ import annotations

from typing import NamedTuple

import triton
import triton.language as tl

from triton_tle.language._methods.keys import better, from_scores, to_scores, worst_bits
from triton_tle.language._methods.topk import best_of
from triton_tle.language.gpu import alloc, local_ptr


class Segment(NamedTuple):
    origin: tl.tensor
    stride: tl.tensor
    #: The offsets of its first element, and past its last. Nothing else may be read.
    begin: tl.tensor
    end: tl.tensor


@triton.jit
def select(
    pointer: tl.tensor,
    length: tl.tensor,
    stride: tl.tensor,
    k: tl.tensor,
    PLAN: tl.constexpr,
    ORDER: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    SEGMENT: tl.constexpr = PLAN.chunks * PLAN.chunk
    skip = (pointer.to(tl.int64) // (ORDER.width // 8)).to(tl.int32) & (PLAN.vector - 1)
    extent = length.to(tl.int64) + skip
    best = tl.full([1, PLAN.room], ORDER.worst_bits, ORDER.bits)
    indices = tl.full([1, PLAN.room], -1, length.dtype)
    first = tl.zeros_like(extent)
    while first < extent:
        origin = pointer + (first - skip) * stride
        if PLAN.vector > 1:
            origin = tl.multiple_of(origin, PLAN.vector * ORDER.width // 8)
        end = tl.minimum(extent - first, SEGMENT).to(tl.int32)
        segment = Segment(origin, stride, tl.where(first == 0, skip, 0), end)
        bits, offsets = _best_of_segment(segment, k, PLAN, ORDER)
        found = tl.where(offsets >= 0, (first - skip).to(length.dtype) + offsets, -1)
        if first > 0:
            both, labels = _side_by_side(best, bits), _side_by_side(indices, found)
            best, indices = best_of(both, labels, labels >= 0, k, tl.constexpr(PLAN.merge), ORDER)
        else:
            best, indices = bits, found
        first += SEGMENT
    return best, indices


@triton.jit
def _side_by_side(left: tl.tensor, right: tl.tensor) -> tl.tensor:
    return tl.reshape(tl.permute(tl.join(left, right), 0, 2, 1), 1, 2 * left.shape[1])


@triton.jit
def _best_of_segment(
    segment: Segment, k: tl.tensor, PLAN: tl.constexpr, ORDER: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    if PLAN.coarse is None:
        offsets = tl.arange(0, PLAN.chunk)[None, :]
    else:
        offsets = _offsets(_best_chunks(segment, k, PLAN, ORDER), PLAN)
    bits = _read_vectors(segment, offsets, PLAN, ORDER)
    if _is_ragged(segment, PLAN):
        rest = _holds(segment, offsets) & ~_in_whole_vector(segment, offsets, PLAN)
        bits = tl.load(segment.origin + offsets, mask=rest, other=bits)
    bits, offsets = tl.reshape(bits, 1, bits.numel), tl.reshape(offsets, 1, bits.numel)
    return best_of(bits, offsets, _holds(segment, offsets), k, tl.constexpr(PLAN.fine), ORDER)


@triton.jit
def _best_chunks(segment: Segment, k: tl.tensor, PLAN: tl.constexpr, ORDER: tl.constexpr) -> tl.tensor:
    """Their numbers in rising order, and then -1."""
    maxima = local_ptr(alloc([PLAN.chunks], ORDER.bits), (0,))
    steps, step = tl.cdiv(segment.end, PLAN.step * PLAN.chunk), tl.arange(0, PLAN.step)
    upcoming = _read_vectors(segment, _offsets(step, PLAN), PLAN, ORDER)
    if PLAN.step == PLAN.chunks:
        tl.store(maxima + step, _maxima(upcoming, ORDER))
    else:
        for number in range(steps):
            bits = upcoming
            upcoming = _read_vectors(segment, _offsets((number + 1) * PLAN.step + step, PLAN), PLAN, ORDER)
            tl.store(maxima + number * PLAN.step + step, _maxima(bits, ORDER))
    if _is_ragged(segment, PLAN):
        outer = tl.arange(0, 2) * ((segment.end - 1) // PLAN.chunk)
        offsets = _offsets(outer, PLAN)
        tl.store(maxima + outer, _maxima(_read(segment, offsets, _holds(segment, offsets), ORDER), ORDER))
    numbers = tl.arange(0, PLAN.chunks)[None, :]
    coarse = tl.load(maxima + numbers, mask=numbers < steps * PLAN.step, other=worst_bits(ORDER))
    return tl.reshape(best_of(coarse, numbers, None, k, tl.constexpr(PLAN.coarse), ORDER)[1], PLAN.room)


@triton.jit
def _offsets(chunks: tl.tensor, PLAN: tl.constexpr) -> tl.tensor:
    return chunks[:, None] * PLAN.chunk + tl.arange(0, PLAN.chunk)[None, :]


@triton.jit
def _maxima(chunks: tl.tensor, ORDER: tl.constexpr) -> tl.tensor:
    return from_scores(tl.reduce(to_scores(chunks, ORDER), 1, better), ORDER)


@triton.jit
def _holds(segment: Segment, offsets: tl.tensor) -> tl.tensor:
    return (offsets >= segment.begin) & (offsets < segment.end)


@triton.jit
def _is_ragged(segment: Segment, PLAN: tl.constexpr) -> tl.tensor:
    """Whether it begins or ends inside a vector."""
    return ((segment.begin | segment.end) & (PLAN.vector - 1)) != 0


@triton.jit
def _in_whole_vector(segment: Segment, offsets: tl.tensor, PLAN: tl.constexpr) -> tl.tensor:
    begin, end = tl.cdiv(segment.begin, PLAN.vector) * PLAN.vector, segment.end // PLAN.vector * PLAN.vector
    return (offsets >= begin) & (offsets < end)


@triton.jit
def _read_vectors(segment: Segment, offsets: tl.tensor, PLAN: tl.constexpr, ORDER: tl.constexpr) -> tl.tensor:
    return _read(segment, offsets, _in_whole_vector(segment, offsets, PLAN), ORDER)


@triton.jit
def _read(segment: Segment, offsets: tl.tensor, mask: tl.tensor, ORDER: tl.constexpr) -> tl.tensor:
    # Triton 3.6 garbles a negative constant `other` in vectors of 8 or 16 bits, so it must not see one.
    worst = worst_bits(ORDER) | (segment.end < 0).to(ORDER.bits)
    return tl.load(segment.origin + offsets * segment.stride, mask=mask, other=worst)
