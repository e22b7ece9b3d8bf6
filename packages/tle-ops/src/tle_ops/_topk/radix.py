"""Unsorted top-k for any k: many programs a row build each histogram, then copy out what passes."""

from __future__ import annotations

import triton
import triton.language as tl

import triton_tle.language as tle
from tle_ops._topk.histogram import narrow, tally
from tle_ops._topk.order import as_bits, decode_order, to_keys, worst_bits
from tle_ops._topk.rows import Rows, row_start, window_of


@triton.jit(do_not_specialize=["k", "parts", "step", "steps"])
def count_keys(
    x: tl.tensor,
    starts: tl.tensor,
    ends: tl.tensor,
    workspace: tl.tensor,
    step: tl.tensor,
    rows: Rows,
    k: tl.tensor,
    parts: tl.tensor,
    steps: tl.tensor,
    BINS: tl.constexpr,
    TILE: tl.constexpr,
    ORDER_JSON: tl.constexpr,
) -> None:
    """Add to the row's histogram of this step, over the range that the earlier steps leave."""
    ORDER: tl.constexpr = decode_order(ORDER_JSON)
    rows = Rows(*rows)
    row = tl.program_id(0) // parts
    origin, _skip, length = window_of(starts, ends, rows, row, 1)
    source = row_start(x, rows, row, 1, ORDER) + origin * rows.stride
    histograms = _histograms(workspace, row, steps, BINS)
    low, high, _above = _replay(histograms, step, k, BINS, ORDER)
    if low < high:
        bins = tle.gpu.alloc([BINS], tl.int32, init_value=0)
        for tile in range(tl.program_id(0) % parts, tl.cdiv(length, TILE), parts):
            bits, indices = _read(source, rows.stride, length, tile, TILE)
            tally(bins, to_keys(bits, ORDER), indices < length, low, high, ORDER)
        counts = bins.load().to(tl.int64)
        tl.atomic_add(histograms + step * BINS + tl.arange(0, BINS), counts, mask=counts > 0, sem="relaxed")


@triton.jit(do_not_specialize=["k", "parts", "steps"])
def copy_best(
    x: tl.tensor,
    starts: tl.tensor,
    ends: tl.tensor,
    workspace: tl.tensor,
    values: tl.tensor,
    indices: tl.tensor,
    rows: Rows,
    k: tl.tensor,
    parts: tl.tensor,
    steps: tl.tensor,
    BINS: tl.constexpr,
    TILE: tl.constexpr,
    ORDER_JSON: tl.constexpr,
) -> None:
    """Fill outputs of shape `(rows, k)`: first what beats the k-th value, then its ties, then padding."""
    ORDER: tl.constexpr = decode_order(ORDER_JSON)
    rows = Rows(*rows)
    row = tl.program_id(0) // parts
    origin, _skip, length = window_of(starts, ends, rows, row, 1)
    source = row_start(x, rows, row, 1, ORDER) + origin * rows.stride
    histograms = _histograms(workspace, row, steps, BINS)
    kth, _high, above = _replay(histograms, steps, k, BINS, ORDER)
    counters = histograms + steps * BINS
    start = row.to(tl.int64) * k
    for tile in range(tl.program_id(0) % parts, tl.cdiv(length, TILE), parts):
        bits, places = _read(source, rows.stride, length, tile, TILE)
        keys = to_keys(bits, ORDER)
        beats = (places < length) & (keys > kth)
        ties = (places < length) & (keys == kth)
        offsets, totals = tle.cumsum(beats.to(tl.int32) | ties.to(tl.int32) << 16)
        first_beat = tl.atomic_add(counters, (totals & 0xFFFF).to(tl.int64), sem="relaxed")
        first_tie = tl.atomic_add(counters + 1, (totals >> 16).to(tl.int64), sem="relaxed")
        slots = tl.where(beats, first_beat + (offsets & 0xFFFF), above + first_tie + (offsets >> 16))
        wanted = beats | (ties & (slots < k))
        tl.store(as_bits(values, ORDER) + start + slots, bits, mask=wanted)
        tl.store(indices + start + slots, origin + places, mask=wanted)
    if starts is not None or ends is not None:
        for tile in range(tl.program_id(0) % parts, tl.cdiv(k - length, TILE), parts):
            unused = length + tl.cast(tile, tl.int64) * TILE + tl.arange(0, TILE)
            tl.store(as_bits(values, ORDER) + start + unused, worst_bits(ORDER), mask=unused < k)
            tl.store(indices + start + unused, -1, mask=unused < k)


@triton.jit
def _histograms(workspace: tl.tensor, row: tl.tensor, steps: tl.tensor, BINS: tl.constexpr) -> tl.tensor:
    """A row's workspace is a histogram for each step, then two counters of the slots taken."""
    return workspace + row.to(tl.int64) * (steps * BINS + 2)


@triton.jit
def _read(
    source: tl.tensor, stride: tl.tensor, length: tl.tensor, tile: tl.tensor, TILE: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    indices = tl.cast(tile, tl.int64) * TILE + tl.arange(0, TILE)
    return tl.load(source + indices * stride, mask=indices < length, other=0), indices


@triton.jit
def _replay(
    histograms: tl.tensor, steps: tl.tensor, k: tl.tensor, BINS: tl.constexpr, ORDER: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    low = tl.full([], ORDER.worst_key, ORDER.key)
    high = tl.full([], ORDER.best_key, ORDER.key)
    above = tl.zeros([], tl.int64)
    for step in range(steps):
        counts = tl.load(histograms + step * BINS + tl.arange(0, BINS))
        low, high, above, _reached = narrow(counts, low, high, above, k, ORDER)
    return low, high, above
