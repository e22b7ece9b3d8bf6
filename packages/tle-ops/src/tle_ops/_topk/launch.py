"""Turns a problem into launches, once, and then runs them with fresh workspace on each call."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from tle_ops._constants import encode
from tle_ops._device import Device, describe
from tle_ops._launch import Kind, Launch
from tle_ops._sizes import ceil_div, vector_of
from tle_ops._topk import plan as tuning
from tle_ops._topk.held import select_held
from tle_ops._topk.maxima import chunk_maxima
from tle_ops._topk.order import encoded_order
from tle_ops._topk.plan import Plan
from tle_ops._topk.radix import copy_best, count_keys
from tle_ops._topk.rows import Rows
from tle_ops._topk.select import select
from tle_ops._topk.sort import merge_runs, sort_runs

#: The rows' starts and ends.
Window = tuple[torch.Tensor | None, torch.Tensor | None]


@functools.lru_cache(maxsize=1024)
def prepare(
    driver: Any,
    place: torch.device,
    kind: Kind,
    window: tuple[Kind | None, Kind | None],
    rows: Rows,
    count: int,
    k: int,
    largest: bool,
    sorted: bool,
) -> Callable[[torch.Tensor, Window, torch.Tensor, torch.Tensor], None]:
    """A function of the input, with `count` rows, its window, and the outputs, shaped `(outer, k, inner)`."""
    device, order, itemsize = describe(driver, place), encoded_order(kind.dtype, largest), kind.dtype.itemsize
    aligned = kind.aligned and rows.holds_vectors(vector_of(itemsize))
    problem = count, rows.length, k, itemsize, aligned, device, any(window)
    if not sorted and (held := tuning.plan_held(*problem)):
        launch = Launch(select_held, count, device.warps(held.threads), rows, k, encode(held), order)
        return lambda x, window, values, indices: launch(x, *window, values, indices)
    if planned := tuning.plan_select(*problem):
        return _Select(rows, count, k, sorted, order, device, *planned)
    return _Radix(rows, count, k, sorted, order, device, itemsize)


class _Select:
    def __init__(
        self,
        rows: Rows,
        count: int,
        k: int,
        sorted: bool,
        order: str,
        device: Device,
        plan: Plan,
        levels: int,
    ) -> None:
        padding = tuning.LEVEL_PADDING
        sizes = [
            ceil_div(rows.length, plan.chunk ** (1 + level) * padding) * padding for level in range(levels)
        ]
        pitch = offset = sum(sizes)
        self._workspace = count * pitch
        self._select = Launch(
            select, count, device.warps(plan.threads), rows, k, levels, pitch, sorted, encode(plan), order
        )
        self._maxima = []
        chunks = tuning.MAXIMA_THREADS * 4 * max(plan.vector, 4) // plan.chunk
        warps = device.without_tle().warps(tuning.MAXIMA_THREADS)
        for size in sizes:
            offset -= size
            level, tiles = Rows(size, 1, pitch, 1, 0, offset), ceil_div(size, chunks)
            self._maxima.append(
                Launch(chunk_maxima, count * tiles, warps, rows, level, tiles, chunks, encode(plan), order)
            )
            rows = level

    def __call__(self, x: torch.Tensor, window: Window, values: torch.Tensor, indices: torch.Tensor) -> None:
        maxima = x.new_empty(self._workspace) if self._workspace else None
        for level, launch in enumerate(self._maxima):
            launch(*((maxima, None, None) if level else (x, *window)), maxima)
        self._select(x, *window, maxima, values, indices)


class _Radix:
    def __init__(
        self, rows: Rows, count: int, k: int, sorted: bool, order: str, device: Device, itemsize: int
    ) -> None:
        bins, tile = 1 << tuning.RADIX_BITS, tuning.TILE
        steps, warps = ceil_div(8 * itemsize, tuning.RADIX_BITS), device.warps(tile // 8)
        # A program's own histogram has 32-bit counts.
        parts = max(
            min(ceil_div(4 * device.processors, count), ceil_div(rows.length, tile)), rows.length >> 29
        )
        common = (rows, k, parts, steps, bins, tile, order)
        self._k, self._inner, self._workspace = k, rows.inner, count * (steps * bins + 2)
        self._counts = [Launch(count_keys, count * parts, warps, step, *common) for step in range(steps)]
        self._copy = Launch(copy_best, count * parts, warps, *common)
        self._sorts = _sorts(count, k, order, device) if sorted else []

    def __call__(self, x: torch.Tensor, window: Window, values: torch.Tensor, indices: torch.Tensor) -> None:
        workspace = x.new_zeros(self._workspace, dtype=torch.int64)
        for launch in self._counts:
            launch(x, *window, workspace)
        outputs = values, indices
        results = _like(outputs) if self._inner > 1 else outputs
        spare = _like(outputs) if self._sorts else results
        if len(self._sorts) % 2:
            results, spare = spare, results
        self._copy(x, *window, workspace, *results)
        for launch in self._sorts:
            launch(*results, *spare)
            results, spare = spare, results
        if results is not outputs:
            for output, result in zip(outputs, results, strict=True):
                output.view(-1, self._k, self._inner).copy_(result.view(-1, self._inner, self._k).mT)


def _like(pair: tuple[torch.Tensor, torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
    return torch.empty_like(pair[0]), torch.empty_like(pair[1])


def _sorts(count: int, k: int, order: str, device: Device) -> list[Launch]:
    """Launches that each read one pair of values and indices, and write another."""
    run, tile = tuning.run_length(device), tuning.TILE // 8
    runs, tiles = ceil_div(k, run), ceil_div(k, tile)
    launches = [Launch(sort_runs, count * runs, device.warps(run // 4), k, runs, run, order)]
    warps = device.without_tle().warps(tile // 2)
    while run < k:
        launches.append(Launch(merge_runs, count * tiles, warps, k, tiles, run, tile, order))
        run *= 2
    return launches
