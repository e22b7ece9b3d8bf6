"""Kernels that each call one builtin of the language, or the nearest one of plain Triton."""

from __future__ import annotations

import torch
import triton
import triton.language as tl

import triton_tle.language as tle

Pair = tuple[torch.Tensor, torch.Tensor]


@triton.jit
def _block(ROWS: tl.constexpr, LENGTH: tl.constexpr) -> tl.tensor:
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    return rows[:, None] * LENGTH + tl.arange(0, LENGTH)[None, :]


@triton.jit
def _sort(
    keys: tl.tensor, values: tl.tensor, sorted_keys: tl.tensor, sorted_values: tl.tensor, LENGTH: tl.constexpr
) -> None:
    at = _block(1, LENGTH)
    new_keys, new_values = tle.sort(tl.load(keys + at), tl.load(values + at))
    tl.store(sorted_keys + at, new_keys)
    tl.store(sorted_values + at, new_values)


def sort(keys: torch.Tensor, values: torch.Tensor, warps: int) -> Pair:
    results = torch.empty_like(keys), torch.empty_like(values)
    _sort[(len(keys),)](keys, values, *results, keys.shape[1], num_warps=warps)
    return results


@triton.jit
def _plain_topk(x: tl.tensor, K: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """`tl.topk` gives no indices, so each float32 is packed with its own into an int64 of the same order."""
    bits = x.to(tl.int32, bitcast=True)
    keys = (bits ^ (bits >> 31) & 0x7FFF_FFFF).to(tl.int64) << 32
    best = tl.topk(keys | (x.shape[1] - 1 - tl.arange(0, x.shape[1]))[None, :], K)
    bits = (best >> 32).to(tl.int32)
    return (bits ^ (bits >> 31) & 0x7FFF_FFFF).to(tl.float32, bitcast=True), x.shape[1] - 1 - best.to(
        tl.int32
    )


@triton.jit
def _topk(
    x: tl.tensor,
    values: tl.tensor,
    indices: tl.tensor,
    ROWS: tl.constexpr,
    LENGTH: tl.constexpr,
    K: tl.constexpr,
    PLAIN: tl.constexpr,
) -> None:
    block = tl.load(x + _block(ROWS, LENGTH))
    best, chosen = _plain_topk(block, K) if PLAIN else tle.topk(block, K)
    tl.store(values + _block(ROWS, K), best)
    tl.store(indices + _block(ROWS, K), chosen)


def topk(x: torch.Tensor, k: int, plain: bool, rows: int, warps: int) -> Pair:
    results = x.new_empty(len(x), k), x.new_empty(len(x), k, dtype=torch.int32)
    _topk[(len(x) // rows,)](x, *results, rows, x.shape[1], k, plain, num_warps=warps)
    return results


@triton.jit
def _histogram(
    x: tl.tensor, counts: tl.tensor, LENGTH: tl.constexpr, BINS: tl.constexpr, PLAIN: tl.constexpr
) -> None:
    keys = tl.load(x + tl.program_id(0) * LENGTH + tl.arange(0, LENGTH))
    found = tl.histogram(keys.to(tl.int32), BINS) if PLAIN else tle.histogram(keys, BINS)
    tl.store(counts + tl.program_id(0) * BINS + tl.arange(0, BINS), found)


def histogram(x: torch.Tensor, bins: int, plain: bool, warps: int) -> torch.Tensor:
    counts = x.new_empty(len(x), bins, dtype=torch.int32)
    _histogram[(len(x),)](x, counts, x.shape[1], bins, plain, num_warps=warps)
    return counts


@triton.jit
def _rank(x: tl.tensor, places: tl.tensor, LENGTH: tl.constexpr, BINS: tl.constexpr) -> None:
    at = tl.program_id(0) * LENGTH + tl.arange(0, LENGTH)
    tl.store(places + at, tle.rank(tl.load(x + at), BINS)[0])


def rank(x: torch.Tensor, bins: int, warps: int) -> torch.Tensor:
    places = torch.empty_like(x)
    _rank[(len(x),)](x, places, x.shape[1], bins, num_warps=warps)
    return places
