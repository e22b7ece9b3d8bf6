"""The tuning rules: from a problem's size and a device's limits to a launch."""

from __future__ import annotations

import functools
from typing import Any

import torch

from tle_ops._bincount.count import count_in_shared, count_runs
from tle_ops._device import describe
from tle_ops._launch import Kind, Launch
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


@functools.lru_cache(maxsize=1024)
def prepare(driver: Any, place: torch.device, kind: Kind, length: int, stride: int, bins: int) -> Launch:
    """A function of the input and of the zeroed counts."""
    device = describe(driver, place)
    bins = min(bins, torch.iinfo(kind.dtype).max + 1)
    room = min(max(ceil_power(bins), 256), floor_power(device.shared_bytes // 4 - 1))
    slices = ceil_div(bins, room)
    if slices > MAX_SLICES or length < bins:
        programs, warps = ceil_div(length, RUN_TILE), device.without_tle().warps(RUN_THREADS)
        return Launch(count_runs, programs, warps, length, stride, bins, RUN_TILE)
    warps = device.warps(THREADS)
    tile = warps * device.lanes * UNROLL * min(vector_of(kind.dtype.itemsize), 4)
    resident = min(PROGRAMS_PER_PROCESSOR, device.shared_bytes // (4 * room + 4)) * device.processors
    # A program's own counts have 32 bits.
    parts = max(min(resident // slices, ceil_div(length, max(tile, room))), ceil_div(length, 1 << 30))
    return Launch(count_in_shared, parts * slices, warps, length, stride, bins, slices, parts, room, tile)
