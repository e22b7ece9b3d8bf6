"""Unsorted top-k for any k, by many programs a row.

Each step counts one digit of the keys that agree with the k-th best in all higher digits. A last launch
copies out what comes before it, and enough of its ties.
"""

from __future__ import annotations

import triton
import triton.language as tl

import triton_tle.language as tle
from tle_ops._topk.order import last_value
from tle_ops._topk.rows import Rows, row_offset, window_of


@triton.jit(do_not_specialize=["k", "parts", "step"])
def count_keys(
    x: tl.tensor,
    starts: tl.tensor,
    ends: tl.tensor,
    workspace: tl.tensor,
    step: tl.tensor,
    rows: Rows,
    k: tl.tensor,
    parts: tl.tensor,
    STEPS: tl.constexpr,
    DIGIT: tl.constexpr,
    TILE: tl.constexpr,
    LARGEST: tl.constexpr,
) -> None:
    """Add to the row's histogram of this step. After the last step, count the part's own beats and ties."""
    rows = Rows(*rows)
    row, part = tl.program_id(0) // parts, tl.program_id(0) % parts
    start, length = window_of(starts, ends, tl.cast(rows.length, tl.int64), row)
    source, histograms = (
        x + row_offset(rows, row) + start * rows.stride,
        _space(workspace, row, parts, STEPS, DIGIT),
    )
    prefix, _before = _replay(histograms, step, k, DIGIT)
    begin, end = _part(length, part, parts, TILE)
    if step < STEPS:
        bins = tle.gpu.alloc([1 << DIGIT], tl.int32, init_value=0)
        for first in range(begin, end, TILE):
            _values, keys, inside = _read(source, rows.stride, first, end, TILE, LARGEST)
            digits = keys >> ((STEPS - 1 - step) * DIGIT).to(keys.dtype)
            counters = tle.gpu.local_ptr(bins, ((digits % (1 << DIGIT)).to(tl.int32),))
            agrees = inside & (digits >> DIGIT == prefix.to(keys.dtype))
            tl.atomic_add(counters, 1, mask=agrees, sem="relaxed", scope="cta")
        counts = bins.load().to(tl.int64)
        tl.atomic_add(histograms + (step << DIGIT) + tl.arange(0, 1 << DIGIT), counts, counts > 0, "relaxed")
    else:
        beats, ties = tl.zeros([TILE], tl.int32), tl.zeros([TILE], tl.int32)
        for first in range(begin, end, TILE):
            _values, keys, inside = _read(source, rows.stride, first, end, TILE, LARGEST)
            beats += (inside & (keys < prefix.to(keys.dtype))).to(tl.int32)
            ties += (inside & (keys == prefix.to(keys.dtype))).to(tl.int32)
        tl.store(histograms + (STEPS << DIGIT) + part, tl.sum(beats).to(tl.int64) << 32 | tl.sum(ties))


@triton.jit(do_not_specialize=["k", "parts"])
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
    STEPS: tl.constexpr,
    DIGIT: tl.constexpr,
    TILE: tl.constexpr,
    LARGEST: tl.constexpr,
) -> None:
    """Fill outputs of shape `(rows, k)` in the order of the indices, with ties to the lower, then padding."""
    rows = Rows(*rows)
    row, part = tl.program_id(0) // parts, tl.program_id(0) % parts
    start, length = window_of(starts, ends, tl.cast(rows.length, tl.int64), row)
    source, histograms = (
        x + row_offset(rows, row) + start * rows.stride,
        _space(workspace, row, parts, STEPS, DIGIT),
    )
    kth, before = _replay(histograms, STEPS, k, DIGIT)
    beaten, tied, quota = tl.zeros_like(before), tl.zeros_like(before), k - before
    for first in range(0, part, TILE):
        others = first + tl.arange(0, TILE)
        counts = tl.load(histograms + (STEPS << DIGIT) + others, mask=others < part, other=0)
        beaten, tied = beaten + tl.sum(counts >> 32), tied + tl.sum(counts & 0xFFFF_FFFF)
    values, indices = values + row.to(tl.int64) * k, indices + row.to(tl.int64) * k
    begin, end = _part(length, part, parts, TILE)
    for first in range(begin, end, TILE):
        loaded, keys, inside = _read(source, rows.stride, first, end, TILE, LARGEST)
        beats, ties = inside & (keys < kth.to(keys.dtype)), inside & (keys == kth.to(keys.dtype))
        offsets, totals = tle.cumsum(beats.to(tl.int32) | ties.to(tl.int32) << 16)
        slots = beaten + (offsets & 0xFFFF) + tl.minimum(tied + (offsets >> 16), quota)
        wanted = beats | (ties & (tied + (offsets >> 16) < quota))
        tl.store(values + slots, loaded, mask=wanted)
        tl.store(indices + slots, start + first + tl.arange(0, TILE), mask=wanted)
        beaten, tied = beaten + (totals & 0xFFFF), tied + (totals >> 16)
    if starts is not None or ends is not None:
        for first in range(length + part.to(tl.int64) * TILE, k, parts * TILE):
            unused = first + tl.arange(0, TILE)
            tl.store(values + unused, last_value(x, LARGEST), mask=unused < k)
            tl.store(indices + unused, -1, mask=unused < k)


@triton.jit
def _space(
    workspace: tl.tensor, row: tl.tensor, parts: tl.tensor, STEPS: tl.constexpr, DIGIT: tl.constexpr
) -> tl.tensor:
    """A row's workspace is a histogram for each step, then a word for each part."""
    return workspace + row.to(tl.int64) * ((STEPS << DIGIT) + parts)


@triton.jit
def _part(
    length: tl.tensor, part: tl.tensor, parts: tl.tensor, TILE: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    size = tl.cdiv(length, parts * TILE) * TILE
    return part * size, tl.minimum((part + 1) * size, length)


@triton.jit
def _read(
    source: tl.tensor,
    stride: tl.tensor,
    first: tl.tensor,
    end: tl.tensor,
    TILE: tl.constexpr,
    LARGEST: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """The values, their keys in 32 bits or more, and which exist."""
    places = first + tl.arange(0, TILE)
    values = tl.load(source + places * stride, mask=places < end, other=0)
    keys = tle.sort_key(values, LARGEST)
    return values, keys if keys.dtype == tl.uint64 else keys.to(tl.uint32), places < end


@triton.jit
def _replay(
    histograms: tl.tensor, steps: tl.tensor, k: tl.tensor, DIGIT: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """The digits of the k-th key that so many steps have found, and how many keys come before those.

    If there are fewer than k keys, it is the last of them.
    """
    prefix, before, digits = tl.zeros([], tl.uint64), tl.zeros([], tl.int64), tl.arange(0, 1 << DIGIT)
    for step in range(steps):
        counts = tl.load(histograms + (step << DIGIT) + digits)
        earlier, _total = tle.cumsum(counts)
        digit = tl.max(tl.where((counts > 0) & (before + earlier < k), digits, 0))
        prefix, before = (
            prefix << DIGIT | digit.to(tl.uint64),
            before + tl.sum(tl.where(digits < digit, counts, 0)),
        )
    return prefix, before
