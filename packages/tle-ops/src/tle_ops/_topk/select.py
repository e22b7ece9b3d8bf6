"""Top-k of a row in one program, for a k that fits shared memory.

A cheap lower bound on the k-th best value lets little more than k candidates through, and only those
are ranked. A long row has levels of chunk maxima, taken beforehand or by the program itself. The program
selects in the coarsest level, then in each finer one reads only the chunks that it has just chosen.

A window with fewer than k values acts as if filled up with the worst value, which is never listed.
"""

from __future__ import annotations

import triton
import triton.language as tl

import triton_tle.language as tle
from tle_ops._topk.bounds import bound, guess_bound
from tle_ops._topk.candidates import list_best, list_reaching, listed_indices, new_list
from tle_ops._topk.level import Level, whole_row
from tle_ops._topk.maxima import own_maxima
from tle_ops._topk.order import as_bits, decode_order, to_keys
from tle_ops._topk.plan import LEVEL_PADDING, decode_plan
from tle_ops._topk.rank import rank
from tle_ops._topk.results import write_results
from tle_ops._topk.rows import Rows

_PADDING = tl.constexpr(LEVEL_PADDING)


@triton.jit(do_not_specialize=["k", "levels"])
def select(
    x: tl.tensor,
    starts: tl.tensor,
    ends: tl.tensor,
    maxima: tl.tensor,
    values: tl.tensor,
    indices: tl.tensor,
    rows: Rows,
    k: tl.tensor,
    levels: tl.tensor,
    pitch: tl.tensor,
    SORTED: tl.constexpr,
    PLAN_JSON: tl.constexpr,
    ORDER_JSON: tl.constexpr,
) -> None:
    """A row of `maxima` holds its levels, coarsest first."""
    PLAN: tl.constexpr = decode_plan(PLAN_JSON)
    ORDER: tl.constexpr = decode_order(ORDER_JSON)
    rows = Rows(*rows)
    row = tl.program_id(0)
    best = tle.gpu.local_ptr(tle.gpu.alloc([PLAN.k], ORDER.bits), (0,))
    chosen = tle.gpu.local_ptr(tle.gpu.alloc([PLAN.chunks], PLAN.index, nv_mma_shared_layout=False), (0,))
    origin, whole = whole_row(x, starts, ends, rows, row, chosen, PLAN, ORDER)
    first = tl.zeros_like(k) if SORTED else k
    if PLAN.chunk == 1:
        _select_directly(whole, best, first, k, PLAN, ORDER)
    elif PLAN.maxima:
        _select_by_own_maxima(whole, best, first, k, PLAN, ORDER)
    else:
        coarse = as_bits(maxima, ORDER) + row.to(tl.int64) * pitch
        _select_by_levels(
            whole, coarse, tl.cast(rows.length, PLAN.index), levels, best, first, k, PLAN, ORDER
        )
    write_results(values, indices, rows, origin, whole, best, k, PLAN, ORDER)


@triton.jit
def _select_directly(
    row: Level, best: tl.tensor, first: tl.tensor, k: tl.tensor, PLAN: tl.constexpr, ORDER: tl.constexpr
) -> None:
    candidates = new_list(PLAN)
    count, low = tl.zeros_like(k), tl.full([], ORDER.worst_key, ORDER.key)
    top = low
    if PLAN.sample is not None:
        low = guess_bound(row, k, PLAN, ORDER)
        count = list_reaching(row, candidates, low, PLAN, ORDER)
        tl.debug_barrier()
    if (count < k) | (count > PLAN.capacity):
        low, top = bound(row, k, PLAN, ORDER)
        count, low = list_best(row, candidates, low, top, k, PLAN, ORDER)
    indices = listed_indices(row, candidates, count, PLAN)
    _keep_best(row, best, indices, count, low, top, first, k, PLAN, ORDER)


@triton.jit
def _select_by_levels(
    row: Level,
    coarse: tl.tensor,
    full_length: tl.tensor,
    levels: tl.tensor,
    best: tl.tensor,
    first: tl.tensor,
    k: tl.tensor,
    PLAN: tl.constexpr,
    ORDER: tl.constexpr,
) -> None:
    size = _level_length(row.length, levels, PLAN)
    vectors = tl.cdiv(size, PLAN.vector).to(tl.int32)
    low, top = bound(Level(coarse, 1, 0, size, vectors, row.sparse, row.chosen), k, PLAN, ORDER)
    for step in range(levels + 1):
        last = step == levels
        size = _level_length(row.length, levels - step, PLAN)
        start, stride = tl.where(last, row.start, coarse), tl.where(last, row.stride, 1)
        level = Level(start, stride, tl.where(last, row.skip, 0), size, vectors, step > 0, row.chosen)
        low, vectors = _choose(level, last, best, low, top, first, k, PLAN, ORDER)
        coarse += tl.cdiv(_level_length(full_length, levels - step, PLAN), _PADDING) * _PADDING


@triton.jit
def _select_by_own_maxima(
    row: Level, best: tl.tensor, first: tl.tensor, k: tl.tensor, PLAN: tl.constexpr, ORDER: tl.constexpr
) -> None:
    no, yes = tl.full([], 0, tl.int1), tl.full([], 1, tl.int1)
    size = _level_length(row.length, 1, PLAN)
    coarse = Level(own_maxima(row, size, PLAN, ORDER), 1, 0, size, tl.cdiv(size, PLAN.vector), no, row.chosen)
    low, top = bound(coarse, k, PLAN, ORDER)
    low, vectors = _choose(coarse, no, best, low, top, first, k, PLAN, ORDER)
    fine = Level(row.start, row.stride, row.skip, row.length, vectors, yes, row.chosen)
    _choose(fine, yes, best, low, top, first, k, PLAN, ORDER)


@triton.jit
def _choose(
    level: Level,
    last: tl.tensor,
    best: tl.tensor,
    low: tl.tensor,
    top: tl.tensor,
    first: tl.tensor,
    k: tl.tensor,
    PLAN: tl.constexpr,
    ORDER: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """Choose the results, or else the next level's chunks. Return its bound, and its number of vectors."""
    candidates = new_list(PLAN)
    count, low = list_best(level, candidates, low, top, k, PLAN, ORDER)
    indices = listed_indices(level, candidates, count, PLAN)
    if last | (count > PLAN.chunks):
        _keep_best(level, best, indices, count, low, top, tl.where(last, first, k - 1), k, PLAN, ORDER)
        low, count = to_keys(tl.load(best + (k - 1), mask=count >= k, other=0), ORDER), k
    else:
        slots = tl.arange(0, PLAN.capacity)
        tl.store(level.chosen + slots, indices, mask=slots < count)
    return low, count * (PLAN.chunk // PLAN.vector)


@triton.jit
def _level_length(length: tl.tensor, level: tl.tensor, PLAN: tl.constexpr) -> tl.tensor:
    return ((length - 1) >> (level * PLAN.chunk_bits)) + 1


@triton.jit
def _keep_best(
    level: Level,
    best: tl.tensor,
    indices: tl.tensor,
    count: tl.tensor,
    low: tl.tensor,
    top: tl.tensor,
    first: tl.tensor,
    k: tl.tensor,
    PLAN: tl.constexpr,
    ORDER: tl.constexpr,
) -> None:
    """Put the k best candidates in `best` and their indices in `level.chosen`, in order from `first` on."""
    live = tl.arange(0, PLAN.capacity) < count
    bits = tl.load(level.start + indices.to(tl.int64) * level.stride, mask=live, other=0)
    keys = to_keys(bits, ORDER)
    if PLAN.sample is not None:  # A sample does not show the best key.
        top = tl.max(tl.where(live, keys, low))
    ranks, wanted = rank(keys, live, low, top, first, k, ORDER)
    tl.store(best + ranks, bits, mask=wanted)
    tl.store(level.chosen + ranks, indices, mask=wanted)
