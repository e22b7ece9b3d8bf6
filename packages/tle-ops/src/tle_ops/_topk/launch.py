"""Allocates outputs and workspace, and launches the kernels."""

from __future__ import annotations

import torch

from tle_ops._device import Device
from tle_ops._topk import plan as tuning
from tle_ops._topk.maxima import chunk_maxima
from tle_ops._topk.order import Order
from tle_ops._topk.plan import Plan, ceil_div
from tle_ops._topk.radix import copy_best, count_keys
from tle_ops._topk.rows import Rows, is_aligned, rows_of
from tle_ops._topk.select import select
from tle_ops._topk.sort import merge_runs, sort_runs


def launch(
    x: torch.Tensor,
    values: torch.Tensor,
    indices: torch.Tensor,
    k: int,
    order: Order,
    sorted: bool,
    device: Device,
) -> None:
    """`x` has shape `(outer, length, inner)` and is not empty; the outputs have k for `length`."""
    rows = rows_of(x)
    count = x.shape[0] * rows.inner
    aligned = is_aligned(rows, tuning.vector_of(x.itemsize))
    if planned := tuning.plan_select(count, rows.length, k, x.itemsize, aligned, device):
        plan, levels = planned
        maxima = _maxima(rows, count, levels, plan, order, device) if levels else None
        pitch = 0 if maxima is None else maxima.shape[1]
        warps = plan.threads // device.lanes
        select[(count,)](
            rows, maxima, values, indices, k, levels, pitch, sorted, plan, order, num_warps=warps
        )
        return
    results = _select_by_radix(rows, count, k, order, device)
    if sorted:
        results = _sort(results, order, device)
    for output, result in zip((values, indices), results, strict=True):
        output.view(-1, k, rows.inner).copy_(result.view(-1, rows.inner, k).transpose(1, 2))


def _warps(device: Device, elements_per_thread: int) -> int:
    return max(min(tuning.TILE // elements_per_thread, device.threads) // device.lanes, 1)


def _maxima(rows: Rows, count: int, levels: int, plan: Plan, order: Order, device: Device) -> torch.Tensor:
    padding = tuning.LEVEL_PADDING
    sizes = [ceil_div(rows.length, plan.chunk**level * padding) * padding for level in range(1, levels + 1)]
    pitch = offset = sum(sizes)
    maxima = rows.data.new_empty((count, pitch))
    tile = tuning.MAXIMA_THREADS * tuning.MAXIMA_LOADS * max(plan.vector, 4)
    chunks, warps = tile // plan.chunk, tuning.MAXIMA_THREADS // device.lanes
    for size in sizes:
        offset -= size
        level, tiles = maxima[:, offset:] if offset else maxima, ceil_div(size, chunks)
        chunk_maxima[(count * tiles,)](
            rows, level, pitch, size, tiles, chunks, plan, order, num_warps=warps
        )
        rows = Rows(level, size, 1, pitch, 1, 0)
    return maxima


def _select_by_radix(
    rows: Rows, count: int, k: int, order: Order, device: Device
) -> tuple[torch.Tensor, torch.Tensor]:
    x, bins, tile, warps = rows.data, 1 << tuning.RADIX_BITS, tuning.TILE, _warps(device, 8)
    steps = ceil_div(8 * x.itemsize, tuning.RADIX_BITS)
    # A program's own histogram has 32-bit counts.
    parts = max(min(ceil_div(4 * device.processors, count), ceil_div(rows.length, tile)), rows.length >> 29)
    workspace = x.new_zeros(count * (steps * bins + 2), dtype=torch.int64)
    counters = workspace[count * steps * bins :]
    values, indices = x.new_empty((count, k)), x.new_empty((count, k), dtype=torch.int64)
    for step in range(steps):
        count_keys[(count * parts,)](
            rows, workspace, k, parts, step, steps, bins, tile, order, num_warps=warps
        )
    copy_best[(count * parts,)](
        rows, workspace, counters, values, indices, k, parts, steps, bins, tile, order, num_warps=warps
    )
    return values, indices


def _sort(
    results: tuple[torch.Tensor, torch.Tensor], order: Order, device: Device
) -> tuple[torch.Tensor, torch.Tensor]:
    (count, k), run = results[0].shape, tuning.TILE
    spare = torch.empty_like(results[0]), torch.empty_like(results[1])
    tiles = ceil_div(k, run)
    sort_runs[(count * tiles,)](*results, *spare, k, tiles, run, order, num_warps=_warps(device, 4))
    tile = run // 8
    tiles = ceil_div(k, tile)
    while run < k:
        results, spare = spare, results
        merge_runs[(count * tiles,)](
            *results, *spare, k, tiles, run, tile, order, num_warps=_warps(device, 16)
        )
        run *= 2
    return spare
