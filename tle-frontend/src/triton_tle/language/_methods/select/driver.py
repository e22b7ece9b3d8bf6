"""The steps of `select`, in order."""

from __future__ import annotations

import triton
import triton.language as tl

from triton_tle.language._methods.select.candidates import new_list
from triton_tle.language._methods.select.cluster import collect, part_of
from triton_tle.language._methods.select.results import results
from triton_tle.language._methods.select.row import row_at
from triton_tle.language._methods.select.sample import guess, rank_of, read_sample
from triton_tle.language._methods.select.sift import sift
from triton_tle.language._methods.select.tiles import read_tile


@triton.jit
def select(
    pointer: tl.tensor,
    length: tl.tensor,
    stride: tl.tensor,
    k: tl.tensor,
    PLAN: tl.constexpr,
    ORDER: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    row = row_at(pointer, length, stride, PLAN, ORDER)
    part = part_of(row, PLAN)
    listed, wanted = new_list(row, PLAN, ORDER), k.to(tl.float32)
    count, low, short = tl.zeros_like(k), tl.zeros([], ORDER.key), k > 0
    while short:
        sample = read_sample(row, PLAN, ORDER)
        upcoming = read_tile(row, part.begin, part.end, PLAN, ORDER)
        tl.debug_barrier()  # Or else `ptxas` waits for the sample before it starts to load the tile.
        threshold = guess(row, sample, rank_of(row, wanted, PLAN), PLAN, ORDER)
        sifted = sift(row, part, upcoming, threshold, listed, k, PLAN, ORDER)
        if PLAN.programs > 1:
            sifted = collect(listed, sifted, k, PLAN, ORDER)
        all_passed = (threshold.low == ORDER.worst_key) & (threshold.cut == row.body)
        count, low, short, wanted = sifted.count, sifted.low, (sifted.passed < k) & ~all_passed, 8 * wanted
    return results(row, listed, count, low, k, PLAN, ORDER)
