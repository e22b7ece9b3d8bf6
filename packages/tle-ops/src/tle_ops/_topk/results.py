"""A row's results, which gather in shared memory and leave it together."""

from __future__ import annotations

import triton
import triton.language as tl

from tle_ops._topk.level import Level
from tle_ops._topk.order import as_bits, worst_bits
from tle_ops._topk.rows import Rows


@triton.jit
def write_results(
    values: tl.tensor,
    indices: tl.tensor,
    rows: Rows,
    origin: tl.tensor,
    whole: Level,
    best: tl.tensor,
    k: tl.tensor,
    PLAN: tl.constexpr,
    ORDER: tl.constexpr,
) -> None:
    """From `best` and `whole.chosen` to this program's row of outputs of shape `(outer, k, inner)`."""
    row, ranks = tl.program_id(0), tl.arange(0, PLAN.k)
    places = ((row // rows.inner).to(tl.int64) * k + ranks) * rows.inner + row % rows.inner
    found = ranks < (tl.minimum(k, whole.length - whole.skip) if PLAN.windowed else k)
    bits, positions = tl.load(best + ranks, mask=found), origin + tl.load(whole.chosen + ranks, mask=found)
    if PLAN.windowed:
        bits, positions = tl.where(found, bits, worst_bits(ORDER)), tl.where(found, positions, -1)
    tl.store(as_bits(values, ORDER) + places, bits, mask=ranks < k)
    tl.store(indices + places, positions, mask=ranks < k)
