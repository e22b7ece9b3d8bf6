"""Unsorted top-k of a row that one program holds in registers, for a k that is a large part of it.

No bound would rule out much of such a row, so histograms of all of it find the k-th best.
"""

from __future__ import annotations

import triton
import triton.language as tl

import triton_tle.language as tle
from tle_ops._topk.histogram import narrow, tally
from tle_ops._topk.level import read, whole_row
from tle_ops._topk.order import decode_order, to_keys
from tle_ops._topk.plan import decode_plan
from tle_ops._topk.results import write_results
from tle_ops._topk.rows import Rows


@triton.jit(do_not_specialize=["k"])
def select_held(
    x: tl.tensor,
    starts: tl.tensor,
    ends: tl.tensor,
    values: tl.tensor,
    indices: tl.tensor,
    rows: Rows,
    k: tl.tensor,
    PLAN_JSON: tl.constexpr,
    ORDER_JSON: tl.constexpr,
) -> None:
    PLAN: tl.constexpr = decode_plan(PLAN_JSON)
    ORDER: tl.constexpr = decode_order(ORDER_JSON)
    rows = Rows(*rows)
    SIZE: tl.constexpr = PLAN.threads * PLAN.unroll * PLAN.vector
    best = tle.gpu.local_ptr(tle.gpu.alloc([PLAN.k], ORDER.bits), (0,))
    chosen = tle.gpu.local_ptr(tle.gpu.alloc([PLAN.k], tl.int32), (0,))
    origin, level = whole_row(x, starts, ends, rows, tl.program_id(0), chosen, PLAN, ORDER)
    bits, valid = read(level, 0, PLAN.threads * PLAN.unroll, PLAN, ORDER)
    bits, valid = tl.reshape(bits, SIZE), tl.reshape(valid, SIZE)
    keys = to_keys(bits, ORDER)

    low, high = tl.full([], ORDER.worst_key, ORDER.key), tl.full([], ORDER.best_key, ORDER.key)
    above, reached = tl.zeros_like(k), tl.zeros_like(k)
    while (low < high) & (reached != k):
        bins = tle.gpu.alloc([PLAN.bins], tl.int32, init_value=0)
        tally(bins, keys, True, low, high, ORDER)
        low, high, above, reached = narrow(bins.load(), low, high, above, k, ORDER)

    beats, passes = keys > high, valid & (keys >= low)
    offsets, _totals = tle.cumsum(tl.where(beats, 1, tl.where(passes, 1 << 16, 0)))
    slots = tl.where(beats, offsets & 0xFFFF, above + (offsets >> 16))
    wanted = passes & (slots < k)
    tl.store(best + slots, bits, mask=wanted)
    tl.store(chosen + slots, tl.arange(0, SIZE), mask=wanted)
    write_results(values, indices, rows, origin, level, best, k, PLAN, ORDER)
