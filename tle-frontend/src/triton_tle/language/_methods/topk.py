"""The best k of each row of a tensor in registers.

A cheap lower bound on the k-th best lets little more than k *candidates* through, and only those are ranked.
Each element has a *label*, which the results give as its index. The labels of equal keys rise along a row.
"""

from __future__ import annotations

import triton
import triton.language as tl

from triton_tle.language._core import cumsum
from triton_tle.language._methods.buckets import places
from triton_tle.language._methods.keys import (
    better,
    exceeds,
    from_keys,
    from_scores,
    to_keys,
    to_scores,
    worst_bits,
)
from triton_tle.language._methods.narrowing import list_best, narrow
from triton_tle.language._methods.rows import cells, columns, in_any_row, per_row
from triton_tle.language.gpu import alloc


@triton.jit
def topk(
    bits: tl.tensor, mask: tl.tensor, k: tl.tensor, PLAN: tl.constexpr, ORDER: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    if mask is not None:
        bits = tl.where(mask, bits, worst_bits(ORDER))
    return best_of(bits, columns(bits), mask, k, PLAN, ORDER)


@triton.jit
def best_of(
    bits: tl.tensor, labels: tl.tensor, live: tl.tensor, k: tl.tensor, PLAN: tl.constexpr, ORDER: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """Return the bits and the labels. What is not `live`, which may be `None`, must be the worst value."""
    if PLAN.one_by_one:
        return _one_by_one(bits, labels, live, k, PLAN, ORDER)
    elif PLAN.capacity < bits.shape[1]:
        low, high = _bound(bits, k, PLAN, ORDER)
        bits, labels, listed = _candidates(bits, labels, live, low, high, k, PLAN, ORDER)
        return _arrange(bits, labels, listed, low, high, k, PLAN, ORDER)
    else:
        keys = to_keys(bits, ORDER)
        high = per_row(tl.max(keys, 1))
        low = per_row(tl.min(keys if live is None else tl.where(live, keys, high), 1))
        everyone = tl.full(bits.shape, 1, tl.int1) if live is None else live
        return _arrange(bits, labels, everyone, low, high, k, PLAN, ORDER)


@triton.jit
def _one_by_one(
    bits: tl.tensor, labels: tl.tensor, live: tl.tensor, k: tl.tensor, PLAN: tl.constexpr, ORDER: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """Take out the best that is left, `room` times. It has the label -1 once nothing is."""
    keys = to_keys(bits, ORDER)
    best = tl.full([bits.shape[0], PLAN.room], ORDER.worst_bits, ORDER.bits)
    chosen = tl.full(best.shape, -1, labels.dtype)
    UNSIGNED: tl.constexpr = tl.uint64 if labels.dtype.is_int64() else tl.uint32
    left = labels if live is None else tl.where(live, labels, -1)
    for place in tl.static_range(best.shape[1]):
        is_best = keys == per_row(tl.max(keys, 1))
        label = per_row(tl.min(tl.where(is_best, left, -1).to(UNSIGNED), 1)).to(labels.dtype)
        taken = left == label
        value = per_row(tl.sum(tl.where(taken, bits, 0).to(ORDER.key), 1)).to(ORDER.bits)
        here = (columns(best) == place) & (label >= 0) & (place < k)
        best, chosen = tl.where(here, value, best), tl.where(here, label, chosen)
        keys, left = tl.where(taken, ORDER.worst_key, keys), tl.where(taken, -1, left)
    return best, chosen


@triton.jit
def _bound(
    bits: tl.tensor, k: tl.tensor, PLAN: tl.constexpr, ORDER: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """A key that at least k elements of a row reach, and its best key.

    Wrapped into columns, a row has at least k elements that reach the k-th best of the columns' maxima.
    """
    ROWS: tl.constexpr = bits.shape[0]
    shape: tl.constexpr = [ROWS, bits.shape[1] // PLAN.wrap, PLAN.wrap]
    scores = tl.reduce(tl.reshape(to_scores(bits, ORDER), shape), 1, better)
    scores = tl.reduce(tl.reshape(scores, ROWS, PLAN.columns, PLAN.wrap // PLAN.columns), 2, better)
    maxima = to_keys(from_scores(scores, ORDER), ORDER)
    groups = tl.max(tl.reshape(maxima, ROWS, PLAN.room, PLAN.columns // PLAN.room), 2)
    low, high = per_row(tl.min(groups, 1)), per_row(tl.max(groups, 1))
    if PLAN.tighten:
        low, _high, _above = narrow(maxima, low, high, k, k + (PLAN.capacity - k) // 8, PLAN.bins, ORDER)
    return low, high


@triton.jit
def _candidates(
    bits: tl.tensor,
    labels: tl.tensor,
    live: tl.tensor,
    low: tl.tensor,
    high: tl.tensor,
    k: tl.tensor,
    PLAN: tl.constexpr,
    ORDER: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """The bits and labels of those that reach `low`, in their order, and which slots are taken."""
    listed = alloc([bits.shape[0], PLAN.capacity], bits.dtype)
    names = alloc([bits.shape[0], PLAN.capacity], labels.dtype)
    # The worst value never passes here, so `live` does not matter yet.
    floor = to_scores(from_keys(low - (low > ORDER.worst_key).to(low.dtype), ORDER), ORDER)
    passes = exceeds(to_scores(bits, ORDER), floor)
    slots, total = cumsum(passes.to(tl.int32), 1)
    count = per_row(total)
    if in_any_row((count < k) | (count > PLAN.capacity)):
        keys = to_keys(bits, ORDER)
        exact, chosen, count = list_best(keys, live, low, high, k, PLAN.capacity, PLAN.bins, ORDER)
        tl.store(cells(listed, exact), bits, mask=chosen)
        tl.store(cells(names, exact), labels, mask=chosen)
    else:
        tl.store(cells(listed, slots), bits, mask=passes)
        tl.store(cells(names, slots), labels, mask=passes)
    slot = tl.broadcast_to(tl.arange(0, PLAN.capacity)[None, :], listed.shape)
    taken = slot < count
    return (
        tl.load(cells(listed, slot), taken, worst_bits(ORDER)),
        tl.load(cells(names, slot), taken, 0),
        taken,
    )


@triton.jit
def _arrange(
    bits: tl.tensor,
    labels: tl.tensor,
    live: tl.tensor,
    low: tl.tensor,
    high: tl.tensor,
    k: tl.tensor,
    PLAN: tl.constexpr,
    ORDER: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """The results, from all that is `live`, with keys from `low` to `high`."""
    best = alloc([bits.shape[0], PLAN.room], bits.dtype, init_value=worst_bits(ORDER))
    chosen = alloc([bits.shape[0], PLAN.room], labels.dtype, init_value=-1)
    keys = to_keys(bits, ORDER)
    if PLAN.sorted:
        slots, wanted = places(keys, live, low, high, k, ORDER)
    else:
        slots, wanted, _count = list_best(keys, live, low, high, k, k, PLAN.bins, ORDER)
    tl.store(cells(best, slots), bits, mask=wanted)
    tl.store(cells(chosen, slots), labels, mask=wanted)
    return best.load(), chosen.load()
