"""Top-k of a row in one program, for a k that fits shared memory.

A cheap lower bound on the k-th best value lets little more than k candidates through, and only those
are ranked. A long row comes with levels of chunk maxima. The program selects in the coarsest level,
then in each finer one reads only the chunks that it has just chosen, little more than k.
"""

from __future__ import annotations

from typing import NamedTuple

import triton
import triton.language as tl

import triton_tle.language as tle
from tle_ops._bits import floor_log2, population
from tle_ops._topk.histogram import narrow, tally
from tle_ops._topk.order import (
    as_bits,
    better,
    fold,
    from_keys,
    is_ordinary,
    reaches,
    scores_to_keys,
    to_keys,
    to_scores,
    worst_bits,
)
from tle_ops._topk.plan import LEVEL_PADDING
from tle_ops._topk.rank import rank
from tle_ops._topk.rows import Rows, row_start

_PADDING = tl.constexpr(LEVEL_PADDING)


class _Level(NamedTuple):
    """The values to select from, as a sequence of vectors."""

    start: tl.tensor
    stride: tl.tensor
    length: tl.tensor
    vectors: tl.tensor
    #: Whether only the chunks listed in `chosen` count.
    sparse: tl.tensor
    chosen: tl.tensor


@triton.jit(do_not_specialize=["k", "levels"])
def select(
    rows: Rows,
    maxima: tl.tensor,
    out_values: tl.tensor,
    out_indices: tl.tensor,
    k: tl.tensor,
    levels: tl.tensor,
    pitch: tl.tensor,
    SORTED: tl.constexpr,
    PLAN: tl.constexpr,
    ORDER: tl.constexpr,
) -> None:
    """A row of `maxima` holds its levels, coarsest first. The outputs have shape `(outer, k, inner)`."""
    row = tl.program_id(0)
    source = row_start(rows, row, PLAN.vector, ORDER)
    length = tl.cast(rows.length, PLAN.index)
    stride = tl.cast(rows.stride, tl.int64)
    chosen = tle.gpu.local_ptr(tle.gpu.alloc([PLAN.chunks], PLAN.index, nv_mma_shared_layout=False), (0,))
    best = tle.gpu.local_ptr(tle.gpu.alloc([PLAN.k], ORDER.bits), (0,))
    if SORTED:
        first = tl.zeros_like(k)
    else:
        first = k

    if PLAN.chunk == 1:
        level = _Level(source, stride, length, tl.cdiv(length, PLAN.vector).to(tl.int32), k < 0, chosen)
        low, top = _bounds(level, k, PLAN, ORDER)
        indices, count, low = _candidates(level, low, top, k, PLAN, ORDER)
        _keep_best(level, best, indices, count, low, top, first, k, ORDER)
    else:
        coarse = as_bits(maxima, ORDER) + row.to(tl.int64) * pitch
        size = _level_length(length, levels, PLAN)
        vectors = tl.cdiv(size, PLAN.vector).to(tl.int32)
        low, top = _bounds(_Level(coarse, 1, size, vectors, k < 0, chosen), k, PLAN, ORDER)
        for step in range(levels + 1):
            last = step == levels
            size = _level_length(length, levels - step, PLAN)
            start = tl.where(last, source, coarse)
            finer = _Level(start, tl.where(last, stride, 1), size, vectors, step > 0, chosen)
            indices, count, low = _candidates(finer, low, top, k, PLAN, ORDER)
            if last | (count > PLAN.chunks):
                _keep_best(finer, best, indices, count, low, top, tl.where(last, first, k - 1), k, ORDER)
                low, count = to_keys(tl.load(best + (k - 1)), ORDER), k
            else:
                slots = tl.arange(0, PLAN.capacity)
                tl.store(chosen + slots, indices, mask=slots < count)
            coarse += tl.cdiv(size, _PADDING) * _PADDING
            vectors = count * (PLAN.chunk // PLAN.vector)

    ranks = tl.arange(0, PLAN.k)
    places = ((row // rows.inner).to(tl.int64) * k + ranks) * rows.inner + row % rows.inner
    tl.store(as_bits(out_values, ORDER) + places, tl.load(best + ranks, mask=ranks < k), mask=ranks < k)
    tl.store(out_indices + places, tl.load(chosen + ranks, mask=ranks < k), mask=ranks < k)


@triton.jit
def _level_length(length: tl.tensor, level: tl.tensor, PLAN: tl.constexpr) -> tl.tensor:
    return ((length - 1) >> (level * PLAN.chunk_bits)) + 1


@triton.jit
def _locate(level: _Level, positions: tl.tensor, mask: tl.tensor, PLAN: tl.constexpr) -> tl.tensor:
    """From positions among the values that count, to indices in the level."""
    indices = positions.to(PLAN.index)
    if PLAN.chunk > 1:
        slots = indices >> PLAN.chunk_bits
        chunks = tl.load(level.chosen + slots, mask=mask & level.sparse, other=slots)
        indices = chunks * PLAN.chunk + (indices & (PLAN.chunk - 1))
    return indices


@triton.jit
def _read(
    level: _Level, first: tl.tensor, COUNT: tl.constexpr, PLAN: tl.constexpr, ORDER: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """The bits of `COUNT` vectors, and which of them exist. The others read as the worst value."""
    positions = (first + tl.arange(0, COUNT)) * PLAN.vector
    inside = positions < level.vectors * PLAN.vector
    heads = _locate(level, positions, inside, PLAN)
    if PLAN.chunk > 1:
        heads = (heads >> PLAN.vector_bits) * PLAN.vector  # Shows Triton the alignment.
        inside &= heads < level.length
    lanes = tl.arange(0, PLAN.vector)[None, :]
    pointers = (level.start + heads.to(tl.int64) * level.stride)[:, None] + lanes
    bits = tl.load(pointers, mask=inside[:, None], other=worst_bits(ORDER))
    return bits, inside[:, None] & (heads[:, None] + lanes < level.length)


@triton.jit
def _bounds(
    level: _Level, k: tl.tensor, PLAN: tl.constexpr, ORDER: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """A key that at least k values reach, and the best key.

    Folded into columns, a row has at least k values that reach the k-th best of the columns' maxima.
    """
    VECTORS: tl.constexpr = (PLAN.columns << PLAN.folds) // PLAN.vector
    scores = to_scores(tl.broadcast_to(worst_bits(ORDER), VECTORS, PLAN.vector), ORDER)
    STEPS: tl.constexpr = (PLAN.threads * PLAN.unroll + VECTORS - 1) // VECTORS
    for first in range(0, level.vectors, VECTORS * STEPS):
        for step in tl.static_range(STEPS):
            bits, _valid = _read(level, first + step * VECTORS, VECTORS, PLAN, ORDER)
            scores = better(scores, to_scores(bits, ORDER))
    keys = scores_to_keys(fold(scores, PLAN.folds), ORDER)
    groups = tl.max(tl.reshape(keys, PLAN.k, PLAN.columns // PLAN.k), axis=1)
    low = tl.min(groups)
    top = tl.max(groups)
    if PLAN.tighten:
        high = top
        above = tl.zeros_like(k)
        loose = low < high
        while loose:
            bins = tle.gpu.alloc([PLAN.bins], tl.int32, init_value=0)
            tally(bins, keys, True, low, high, ORDER)
            low, high, above, reached = narrow(bins.load(), low, high, above, k, ORDER)
            loose = (low < high) & (reached > k + (PLAN.capacity - k) // 8)
    return low, top


@triton.jit
def _candidates(
    level: _Level, low: tl.tensor, top: tl.tensor, k: tl.tensor, PLAN: tl.constexpr, ORDER: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Indices that include those of the level's k best values, their number, and a key that all reach."""
    candidates = tle.gpu.local_ptr(tle.gpu.alloc([PLAN.capacity], tl.int32, sync="manual"), (0,))
    count = tl.full([], PLAN.capacity + 1, tl.int32)
    if is_ordinary(low, ORDER):
        count = _collect(level, candidates, 0, PLAN.capacity + 1, low, top, False, PLAN, ORDER)
    if count > PLAN.capacity:
        low = _raise_bound(level, low, top, k, PLAN, ORDER)
        tl.debug_barrier()
        count = tl.zeros_like(k)
        if low < top:
            count = _collect(level, candidates, count, PLAN.capacity, low + 1, top, True, PLAN, ORDER)
        if count < k:
            count = tl.minimum(_collect(level, candidates, count, k, low, low, True, PLAN, ORDER), k)
    tl.debug_barrier()

    slots = tl.arange(0, PLAN.capacity)
    positions = tl.load(candidates + slots, mask=slots < count, other=0)
    return _locate(level, positions, slots < count, PLAN), count, low


@triton.jit
def _keep_best(
    level: _Level,
    best: tl.tensor,
    indices: tl.tensor,
    count: tl.tensor,
    low: tl.tensor,
    top: tl.tensor,
    first: tl.tensor,
    k: tl.tensor,
    ORDER: tl.constexpr,
) -> None:
    """Put the k best candidates in `best` and their indices in `level.chosen`, in order from `first` on."""
    live = tl.arange(0, indices.shape[0]) < count
    bits = tl.load(level.start + indices.to(tl.int64) * level.stride, mask=live, other=0)
    keys = to_keys(bits, ORDER)
    ranks, wanted = rank(keys, live, low, top, first, k, ORDER)
    tl.store(best + ranks, bits, mask=wanted)
    tl.store(level.chosen + ranks, indices, mask=wanted)


@triton.jit
def _raise_bound(
    level: _Level, low: tl.tensor, high: tl.tensor, k: tl.tensor, PLAN: tl.constexpr, ORDER: tl.constexpr
) -> tl.tensor:
    """A key that k values reach, and that no more exceed than there is room for."""
    above = tl.zeros_like(k)
    crowded = low < high
    while crowded:
        bins = tle.gpu.alloc([PLAN.bins], tl.int32, init_value=0)
        for first in range(0, level.vectors, PLAN.threads):
            bits, valid = _read(level, first, PLAN.threads, PLAN, ORDER)
            tally(bins, to_keys(bits, ORDER), valid, low, high, ORDER)
        low, high, above, reached = narrow(bins.load(), low, high, above, k, ORDER)
        crowded = (low < high) & (reached > PLAN.capacity)
    return low


@triton.jit
def _collect(
    level: _Level,
    candidates: tl.tensor,
    start: tl.tensor,
    enough: tl.tensor,
    low: tl.tensor,
    high: tl.tensor,
    EXACT: tl.constexpr,
    PLAN: tl.constexpr,
    ORDER: tl.constexpr,
) -> tl.tensor:
    """List the positions of keys from `low` to `high`, from slot `start` on, until there are `enough`.

    Return the count, which may exceed what was stored. Unless `EXACT`, `high` must be the best key and
    `low` an ordinary one. Each thread marks its finds in one word, so the many values that fail cost
    only a comparison.
    """
    STEPS: tl.constexpr = 1 if EXACT else PLAN.unroll
    bound = to_scores(from_keys(low, ORDER), ORDER)
    count = tl.cast(start, tl.int32)
    first = tl.zeros_like(count)
    while (first < level.vectors) & (count < enough):
        marks = tl.full([PLAN.threads], 0, tl.uint32)
        for step in tl.static_range(STEPS):
            bits, valid = _read(level, first + step * PLAN.threads, PLAN.threads, PLAN, ORDER)
            if EXACT:
                found = valid & (to_keys(bits, ORDER) >= low) & (to_keys(bits, ORDER) <= high)
            else:
                found = reaches(to_scores(bits, ORDER), bound)
            weights = 1 << (step * PLAN.vector + tl.arange(0, PLAN.vector)).to(tl.uint32)
            marks |= tl.sum(tl.where(found, weights[None, :], 0), axis=1)
        finds = population(marks)
        slots, total = tle.cumsum(finds)
        slots += count
        count += total
        if (total > 0) & (EXACT or count <= PLAN.capacity):
            for _ in range(tl.max(finds)):
                rest = marks & (marks - 1)
                mark = floor_log2(marks ^ rest)
                vectors = first + (mark >> PLAN.vector_bits) * PLAN.threads + tl.arange(0, PLAN.threads)
                positions = vectors * PLAN.vector + (mark & (PLAN.vector - 1))
                tl.store(candidates + slots, positions, mask=(marks != 0) & (slots < PLAN.capacity))
                marks = rest
                slots += 1
        first += STEPS * PLAN.threads
    return count
