"""Turns a problem into launches, once, and then runs them with fresh workspace on each call."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from tle_ops._device import Device, describe
from tle_ops._launch import Kind, Launch
from tle_ops._sizes import ceil_div, ceil_power
from tle_ops._topk import plan as tuning
from tle_ops._topk.held import select_held
from tle_ops._topk.plan import Stage
from tle_ops._topk.radix import copy_best, count_keys
from tle_ops._topk.rows import Rows
from tle_ops._topk.select import select
from tle_ops._topk.sort import merge_runs, sort_runs
from tle_ops._topk.transpose import TILE, transpose

#: The rows' starts and ends.
Window = tuple[torch.Tensor | None, torch.Tensor | None]
#: Takes the input, its window, and the outputs.
Run = Callable[[torch.Tensor, Window, torch.Tensor, torch.Tensor], None]


@functools.lru_cache(maxsize=1024)
def prepare(
    driver: Any,
    place: torch.device,
    kind: Kind,
    window: tuple[Kind | None, Kind | None],
    given_outputs: object,
    rows: Rows,
    count: int,
    k: int,
    largest: bool,
    sorted: bool,
) -> Run:
    """For `count` rows, and outputs of shape `(outer, k, inner)`."""
    device, itemsize = describe(driver, place), kind.dtype.itemsize
    if tuning.is_transposed(rows, count, itemsize):
        length, inner, outer_stride, stride, _ = rows
        squares = count // inner * ceil_div(inner, TILE.value) * ceil_div(length, TILE.value)
        first = Launch(
            transpose, squares, device.without_tle().warps(256), length, inner, outer_stride, stride
        )
        rows, kind = Rows(length, inner, inner * length, 1, length), Kind(kind.dtype, True, True)
        then = prepare(driver, place, kind, window, given_outputs, rows, count, k, largest, sorted)

        def run(x: torch.Tensor, window: Window, values: torch.Tensor, indices: torch.Tensor) -> None:
            first(x, copy := x.new_empty(count * length))
            then(copy, window, values, indices)

        return run
    held = tuning.plan_held(rows, count, k, itemsize, kind.aligned, device)
    sorted |= k <= tuning.ALWAYS_SORTED and (held is not None or itemsize <= 2)
    if held:
        lines, size, vector, line, threads = held
        constants = ceil_power(k), lines, size, vector, line, largest, sorted
        launch = Launch(
            select_held, ceil_div(count, lines), device.warps(threads), *rows, count, k, *constants
        )
        return lambda x, window, values, indices: launch(x, *window, values, indices)
    stages = tuning.plan_stages(count, rows.length, k, itemsize, device)
    if stages and (not sorted or tuning.sorts_itself(k, itemsize, device)):
        return _Select(rows, count, k, largest, sorted, rows.inner, device, stages)
    unsorted: Run
    if stages:
        unsorted = _Select(rows, count, k, largest, False, 1, device, stages)
    else:
        unsorted = _Radix(rows, count, k, largest, device, itemsize)
    return _Arrange(unsorted, _sorts(count, k, largest, device) if sorted else [], k, rows.inner)


class _Select:
    def __init__(
        self,
        rows: Rows,
        count: int,
        k: int,
        largest: bool,
        sorted: bool,
        inner: int,
        device: Device,
        stages: list[Stage],
    ) -> None:
        """`inner` is that of the outputs."""
        self._sizes = [count * stage.parts * k for stage in stages[:-1]]
        self._launches = []
        for parts, part, expected, programs, threads, options in stages:
            last = parts == 1
            shape = (inner, k, None, None) if last else (1, k, part, parts)
            constants = ceil_power(k), expected, programs, largest, sorted and last
            self._launches.append(
                Launch(select, count * parts, device.warps(threads), *rows, *shape, *constants, **options)
            )
            rows = Rows(parts * k, 1, parts * k, 1, 0)

    def __call__(self, x: torch.Tensor, window: Window, values: torch.Tensor, indices: torch.Tensor) -> None:
        inputs: tuple[torch.Tensor | None, ...] = (x, *window, None)
        for launch, size in zip(self._launches, self._sizes, strict=False):
            best, sources = values.new_empty(size), indices.new_empty(size)
            launch(*inputs, best, sources)
            inputs = best, None, None, sources
        self._launches[-1](*inputs, values, indices)


class _Radix:
    """Its outputs have the shape `(rows, k)`."""

    def __init__(self, rows: Rows, count: int, k: int, largest: bool, device: Device, itemsize: int) -> None:
        digit, tile = tuning.RADIX_BITS, tuning.TILE
        steps, warps = ceil_div(8 * itemsize, digit), device.warps(tile // 8)
        # A program's own counts have 32 bits.
        parts = max(
            min(ceil_div(4 * device.processors, count), ceil_div(rows.length, tile)), rows.length >> 29
        )
        common = (rows, k, parts, steps, digit, tile, largest)
        self._workspace = count * ((steps << digit) + parts)
        self._counts = [Launch(count_keys, count * parts, warps, step, *common) for step in range(steps + 1)]
        self._copy = Launch(copy_best, count * parts, warps, *common)

    def __call__(self, x: torch.Tensor, window: Window, values: torch.Tensor, indices: torch.Tensor) -> None:
        workspace = x.new_zeros(self._workspace, dtype=torch.int64)
        for launch in self._counts:
            launch(x, *window, workspace)
        self._copy(x, *window, workspace, values, indices)


class _Arrange:
    """Sorts results of shape `(rows, k)`, if at all, and gives them the outputs' shape."""

    def __init__(self, unsorted: Run, sorts: list[Launch], k: int, inner: int) -> None:
        self._unsorted, self._sorts, self._k, self._inner = unsorted, sorts, k, inner

    def __call__(self, x: torch.Tensor, window: Window, values: torch.Tensor, indices: torch.Tensor) -> None:
        outputs = values, indices
        results = _like(outputs) if self._inner > 1 else outputs
        spare = _like(outputs) if self._sorts else results
        if len(self._sorts) % 2:
            results, spare = spare, results
        self._unsorted(x, window, *results)
        for launch in self._sorts:
            launch(*results, *spare)
            results, spare = spare, results
        if results is not outputs:
            for output, result in zip(outputs, results, strict=True):
                output.view(-1, self._k, self._inner).copy_(result.view(-1, self._inner, self._k).mT)


def _like(pair: tuple[torch.Tensor, torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
    return torch.empty_like(pair[0]), torch.empty_like(pair[1])


def _sorts(count: int, k: int, largest: bool, device: Device) -> list[Launch]:
    """Launches that each read one pair of values and indices, and write another."""
    run, tile = tuning.run_length(device), tuning.TILE // 8
    runs, tiles = ceil_div(k, run), ceil_div(k, tile)
    launches = [Launch(sort_runs, count * runs, device.warps(run // 4), k, runs, run, largest)]
    warps = device.warps(tile // 2)
    while run < k:
        launches.append(Launch(merge_runs, count * tiles, warps, k, tiles, run, tile, largest))
        run *= 2
    return launches
