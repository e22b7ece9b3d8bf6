"""From the list of candidates to the results."""

from __future__ import annotations

import triton
import triton.language as tl

from triton_tle.language._methods.buckets import places
from triton_tle.language._methods.keys import from_keys, is_shared, worst_bits
from triton_tle.language._methods.select.candidates import Candidates, pick_best
from triton_tle.language._methods.select.row import Row
from triton_tle.language.gpu import alloc, local_ptr


@triton.jit
def results(
    row: Row,
    listed: Candidates,
    count: tl.tensor,
    low: tl.tensor,
    k: tl.tensor,
    PLAN: tl.constexpr,
    ORDER: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """The bits and the indices of the best k of those that reach `low`, and unused places after them."""
    # Keys are fetched through these only if the kernel uses the values.
    picks, crowded = local_ptr(alloc([PLAN.ranked or PLAN.room], tl.int32), (0,)), count > PLAN.ranked
    if crowded:
        count, low = pick_best(picks, listed, count, low, k, tl.maximum(k, PLAN.ranked), PLAN, ORDER)
    if PLAN.ranked:
        if count > 0:
            count = _sort_picks(picks, crowded, listed, count, low, k, PLAN, ORDER)
    used = tl.arange(0, PLAN.room) < count
    slots = tl.load(picks + tl.arange(0, PLAN.room), used)
    keys, indices = tl.load(listed.keys + slots, used), tl.load(listed.indices + slots, used, -1)
    bits = tl.where(used, from_keys(keys, ORDER), worst_bits(ORDER))
    if ORDER.greatest != 0:
        bits = tl.load(row.pointer + indices * row.stride, mask=used & is_shared(keys, ORDER), other=bits)
    return bits, indices


@triton.jit
def _sort_picks(
    picks: tl.tensor,
    picked: tl.tensor,
    listed: Candidates,
    count: tl.tensor,
    low: tl.tensor,
    k: tl.tensor,
    PLAN: tl.constexpr,
    ORDER: tl.constexpr,
) -> tl.tensor:
    """Leave the best k picked, best first, and return their number. Unless `picked`, all slots take part."""
    every = tl.arange(0, PLAN.ranked)[None, :]
    slots = tl.load(picks + every, (every < count) & picked, every)
    keys = tl.load(listed.keys + slots, every < count, low)
    live = (every < count) & (keys >= low)
    targets, wanted = places(keys, live, low, tl.max(tl.maximum(keys, low)), k, ORDER)
    tl.store(picks + targets, slots, mask=wanted)
    return tl.sum(wanted.to(tl.int32)) if ORDER.skips_nan else tl.minimum(count, k)
