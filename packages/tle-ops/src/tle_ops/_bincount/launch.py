"""The tuning rules: from a problem's size and a device's limits to a launch."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from tle_ops._bincount.count import count_in_shared, count_runs
from tle_ops._device import describe
from tle_ops._launch import Kind, Launch
from tle_ops._library import allocator
from tle_ops._sizes import ceil_div, ceil_power, floor_power, vector_of

#: A program's threads, and the loads that each has in flight.
THREADS = 1024
UNROLL = 4
PROGRAMS_PER_PROCESSOR = 2
#: Bins beyond shared memory are split into slices, each of which reads all of the input, up to this many.
MAX_SLICES = 8
#: The threads and elements of a program that adds straight to the result.
RUN_THREADS = 256
RUN_TILE = 1024
#: A lone such program zeroes up to this many bins, which costs less than a launch.
RUN_ZEROES = 16 * 1024


def result_dtype(weights: torch.dtype | None) -> torch.dtype:
    """That of `torch.bincount`."""
    return torch.int64 if weights is None else weights if weights == torch.float32 else torch.float64


@functools.lru_cache(maxsize=1024)
def prepare(
    driver: Any,
    place: torch.device,
    kind: Kind,
    length: int,
    stride: int,
    num_bins: int,
    weights: Kind | None = None,
    weights_stride: int = 0,
) -> Callable[[torch.Tensor, torch.Tensor | None], torch.Tensor]:
    """A function of the keys and the weights, which returns the counts."""
    device, dtype = describe(driver, place), result_dtype(weights and weights.dtype)
    bins, width = min(num_bins, torch.iinfo(kind.dtype).max + 1), dtype.itemsize if weights else 4
    room = min(max(ceil_power(bins), 256), floor_power(device.shared_bytes // width - 1))
    slices, sizes = ceil_div(bins, room), (length, stride, weights_stride, bins)
    if slices > MAX_SLICES or length < bins:
        programs, warps = ceil_div(length, RUN_TILE), device.without_tle().warps(RUN_THREADS)
        writes_all = programs == 1 and num_bins <= RUN_ZEROES
        launch = Launch(count_runs, programs, warps, *sizes, num_bins if writes_all else 0, RUN_TILE)
    else:
        warps = device.warps(THREADS)
        tile = warps * device.lanes * UNROLL * (1 if weights else min(vector_of(kind.dtype.itemsize), 4))
        resident = (
            min(PROGRAMS_PER_PROCESSOR, device.shared_bytes // (width * (room + 1))) * device.processors
        )
        # A program's own counts have 32 bits.
        parts = max(min(resident // slices, ceil_div(length, max(tile, room))), ceil_div(length, 1 << 30))
        writes_all = parts == 1 and bins == num_bins
        launch = Launch(count_in_shared, parts * slices, warps, *sizes, slices, parts, room, tile)
    allocate = allocator((num_bins,), dtype, place)

    def run(x: torch.Tensor, weights: torch.Tensor | None) -> torch.Tensor:
        counts = allocate() if writes_all else allocate().zero_()
        launch(x, weights, counts)
        return counts

    return run
