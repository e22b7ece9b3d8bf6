"""The best k of a row in global memory, which is read about once.

The row is cut into *chunks*. Its k best elements lie in the k chunks with the best maxima, so only those are
read again. A row with too many chunks for that is taken in *segments*, whose results are merged.

Offsets count from an *origin* at or before the row's start, where aligned vectors begin.
"""

from __future__ import annotations

from typing import NamedTuple

import triton
import triton.language as tl

from triton_tle.language import gpu
from triton_tle.language._methods.keys import better, from_scores, to_scores, worst_bits
from triton_tle.language._methods.rows import cells, columns
from triton_tle.language._methods.topk import best_of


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
    # Most rows are one segment, so addresses that were computed ahead of the loop would only fill registers.
    while tl.condition(first < extent, disable_licm=True):
        origin = pointer + (first - skip) * stride
        if PLAN.vector > 1:
            origin = tl.multiple_of(origin, PLAN.vector * ORDER.width // 8)
        end = tl.minimum(extent - first, SEGMENT).to(tl.int32)
        segment = Segment(origin, stride, tl.where(first == 0, skip, 0), end)
        bits, offsets = _best_of_segment(segment, k, PLAN, ORDER)
        found = tl.where(offsets >= 0, (first - skip).to(length.dtype) + offsets, -1)
        if first > 0:
            bits, found = _merged((best, indices), (bits, found), k, PLAN, ORDER)
        best, indices = bits, found
        first += SEGMENT
    return best, indices


@triton.jit
def _merged(
    earlier: tl.tuple, later: tl.tuple, k: tl.tensor, PLAN: tl.constexpr, ORDER: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """Each is the bits and the indices of some results."""
    bits, indices = _side_by_side(earlier[0], later[0]), _side_by_side(earlier[1], later[1])
    found = best_of(bits.load(), indices.load() >= 0, k, tl.constexpr(PLAN.merge), ORDER)
    places = found.indices.load()
    return found.bits.load(), tl.load(cells(indices, places), mask=places >= 0, other=-1)


@triton.jit
def _side_by_side(left: tl.tensor, right: tl.tensor) -> gpu.buffered_tensor:
    both = gpu.alloc([1, 2 * left.shape[1]], left.dtype)
    tl.store(cells(both, columns(left)), left)
    tl.store(cells(both, left.shape[1] + columns(left)), right)
    return both


@triton.jit
def _best_of_segment(
    segment: Segment, k: tl.tensor, PLAN: tl.constexpr, ORDER: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """The bits and the offsets."""
    if PLAN.coarse is None:
        offsets = tl.arange(0, PLAN.chunk)[None, :]
    else:
        chunks = best_of(
            _chunk_maxima(segment, PLAN, ORDER), None, k, tl.constexpr(PLAN.coarse), ORDER
        ).indices
        offsets = _offsets(tl.load(cells(chunks, tl.arange(0, PLAN.room))), PLAN)
    bits = _read(segment, offsets, _in_whole_vector(segment, offsets, PLAN), ORDER)
    if _is_ragged(segment, PLAN):
        rest = _holds(segment, offsets) & ~_in_whole_vector(segment, offsets, PLAN)
        bits = tl.load(segment.origin + offsets, mask=rest, other=bits)
    bits, live = tl.reshape(bits, 1, bits.numel), tl.reshape(_holds(segment, offsets), 1, bits.numel)
    found = best_of(bits, live, k, tl.constexpr(PLAN.fine), ORDER)
    places = found.indices.load()
    if PLAN.coarse is not None:
        chunk = tl.load(cells(chunks, places // PLAN.chunk), mask=places >= 0, other=0)
        places = chunk * PLAN.chunk + places % PLAN.chunk
    return found.bits.load(), places


@triton.jit
def _chunk_maxima(segment: Segment, PLAN: tl.constexpr, ORDER: tl.constexpr) -> tl.tensor:
    maxima = gpu.local_ptr(gpu.alloc([PLAN.chunks], ORDER.bits), (0,))
    steps, step = tl.cdiv(segment.end, PLAN.step * PLAN.chunk), tl.arange(0, PLAN.step)
    upcoming = _read_chunks(segment, step, PLAN, ORDER)
    if PLAN.step == PLAN.chunks:
        tl.store(maxima + step, _maxima(upcoming, ORDER))
    else:
        for number in range(steps):
            bits = upcoming
            upcoming = _read_chunks(segment, (number + 1) * PLAN.step + step, PLAN, ORDER)
            tl.store(maxima + number * PLAN.step + step, _maxima(bits, ORDER))
    if _is_ragged(segment, PLAN):
        outer = tl.arange(0, 2) * ((segment.end - 1) // PLAN.chunk)
        offsets = _offsets(outer, PLAN)
        tl.store(maxima + outer, _maxima(_read(segment, offsets, _holds(segment, offsets), ORDER), ORDER))
    numbers = tl.arange(0, PLAN.chunks)[None, :]
    return tl.load(maxima + numbers, mask=numbers < steps * PLAN.step, other=worst_bits(ORDER))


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
def _read_chunks(segment: Segment, chunks: tl.tensor, PLAN: tl.constexpr, ORDER: tl.constexpr) -> tl.tensor:
    """Only their whole vectors."""
    offsets = _offsets(chunks, PLAN)
    return _read(segment, offsets, _in_whole_vector(segment, offsets, PLAN), ORDER)


@triton.jit
def _read(segment: Segment, offsets: tl.tensor, mask: tl.tensor, ORDER: tl.constexpr) -> tl.tensor:
    # Triton 3.6 garbles a negative constant `other` in vectors of 8 or 16 bits, so it must not see one.
    worst = worst_bits(ORDER) | (segment.end < 0).to(ORDER.bits)
    return tl.load(segment.origin + offsets * segment.stride, mask=mask, other=worst)
