"""Unsorted top-k for any k: many programs a row build each histogram, then copy out what passes."""

from __future__ import annotations

import triton
import triton.language as tl

import triton_tle.language as tle
from tle_ops._topk.histogram import narrow, tally
from tle_ops._topk.order import as_bits, to_keys
from tle_ops._topk.rows import Rows, row_start


@triton.jit(do_not_specialize=["k", "parts", "step", "steps"])
def count_keys(
    x: tl.tensor,
    workspace: tl.tensor,
    step: tl.tensor,
    rows: Rows,
    k: tl.tensor,
    parts: tl.tensor,
    steps: tl.tensor,
    BINS: tl.constexpr,
    TILE: tl.constexpr,
    ORDER: tl.constexpr,
) -> None:
    """Add to the row's histogram of this step, over the range that the earlier steps leave."""
    row = tl.program_id(0) // parts
    histograms = _histograms(workspace, row, steps, BINS)
    low, high, _above = _replay(histograms, step, k, BINS, ORDER)
    if low < high:
        bins = tle.gpu.alloc([BINS], tl.int32, init_value=0)
        for tile in range(tl.program_id(0) % parts, tl.cdiv(tl.cast(rows.length, tl.int64), TILE), parts):
            bits, indices = _read(x, rows, row, tile, TILE, ORDER)
            tally(bins, to_keys(bits, ORDER), indices < rows.length, low, high, ORDER)
        counts = bins.load().to(tl.int64)
        tl.atomic_add(histograms + step * BINS + tl.arange(0, BINS), counts, mask=counts > 0, sem="relaxed")


@triton.jit(do_not_specialize=["k", "parts", "steps"])
def copy_best(
    x: tl.tensor,
    workspace: tl.tensor,
    values: tl.tensor,
    indices: tl.tensor,
    rows: Rows,
    k: tl.tensor,
    parts: tl.tensor,
    steps: tl.tensor,
    BINS: tl.constexpr,
    TILE: tl.constexpr,
    ORDER: tl.constexpr,
) -> None:
    """Fill outputs of shape `(rows, k)`: first what beats the k-th value, then its ties."""
    row = tl.program_id(0) // parts
    histograms = _histograms(workspace, row, steps, BINS)
    kth, _high, above = _replay(histograms, steps, k, BINS, ORDER)
    counters = histograms + steps * BINS
    start = row.to(tl.int64) * k
    for tile in range(tl.program_id(0) % parts, tl.cdiv(tl.cast(rows.length, tl.int64), TILE), parts):
        bits, places = _read(x, rows, row, tile, TILE, ORDER)
        keys = to_keys(bits, ORDER)
        beats = (places < rows.length) & (keys > kth)
        ties = (places < rows.length) & (keys == kth)
        offsets, totals = tle.cumsum(beats.to(tl.int32) | ties.to(tl.int32) << 16)
        first_beat = tl.atomic_add(counters, (totals & 0xFFFF).to(tl.int64), sem="relaxed")
        first_tie = tl.atomic_add(counters + 1, (totals >> 16).to(tl.int64), sem="relaxed")
        slots = tl.where(beats, first_beat + (offsets & 0xFFFF), above + first_tie + (offsets >> 16))
        wanted = beats | (ties & (slots < k))
        tl.store(as_bits(values, ORDER) + start + slots, bits, mask=wanted)
        tl.store(indices + start + slots, places, mask=wanted)


@triton.jit
def _histograms(workspace: tl.tensor, row: tl.tensor, steps: tl.tensor, BINS: tl.constexpr) -> tl.tensor:
    """A row's workspace is a histogram for each step, then two counters of the slots taken."""
    return workspace + row.to(tl.int64) * (steps * BINS + 2)


@triton.jit
def _read(
    x: tl.tensor, rows: Rows, row: tl.tensor, tile: tl.tensor, TILE: tl.constexpr, ORDER: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    indices = tl.cast(tile, tl.int64) * TILE + tl.arange(0, TILE)
    pointers = row_start(x, rows, row, 1, ORDER) + indices * rows.stride
    return tl.load(pointers, mask=indices < rows.length, other=0), indices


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
