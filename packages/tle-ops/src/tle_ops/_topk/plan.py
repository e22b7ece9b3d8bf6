"""The tuning rules: from a problem's size and a device's limits to the launches."""

from __future__ import annotations

from typing import NamedTuple

from tle_ops._device import Device
from tle_ops._sizes import ceil_div, ceil_power

#: The largest k that one program selects, if shared memory allows.
MAX_K = 4096
#: A row is cut into parts only above this size, since that takes another launch.
WHOLE_BYTES = 128 * 1024
#: With longer parts, the last programs would run alone for too long.
PART_BYTES = 1024 * 1024
#: A part has at least this many elements, and this many times the bytes of its results.
MIN_PART = 4096
SHRINKAGE = 16
#: The elements that a program of the kernels for large k takes at a time. Below 2^15.
TILE = 4096
#: The bins of the histograms that programs share.
RADIX_BITS = 11
#: From this length on, a program's indices need 64 bits.
WIDE_LENGTH = 1 << 31
#: Parts start at multiples of this, so that those of an aligned row are aligned.
_ALIGNMENT = 16


class Stage(NamedTuple):
    """One launch of `select`. The next one chooses among its results."""

    parts: int
    #: The elements in each.
    part: int
    threads: int


def run_length(device: Device) -> int:
    """How many results one program sorts. Each takes up to 16 bytes of shared memory."""
    return TILE if device.shared_bytes > 16 * TILE else TILE // 2


def _parts(rows: int, length: int, itemsize: int, least: int, device: Device) -> int:
    if length * itemsize <= WHOLE_BYTES:
        return 1
    busy = 1 if rows >= device.processors else 2 * device.processors // rows
    return max(min(max(busy, length * itemsize // PART_BYTES), length // max(least, MIN_PART)), 1)


def _threads(programs: int, length: int, room: int, device: Device) -> int:
    """With a program for each processor at most, many threads shorten it. Otherwise few waste the least."""
    few = programs <= device.processors
    wanted = min(ceil_power(length) // (8 if few else 32), 512 if few else 256)
    return min(max(wanted, room // 2, device.lanes), device.threads)


def plan_stages(rows: int, length: int, k: int, itemsize: int, device: Device) -> list[Stage] | None:
    """`None` if k is too large for one program."""
    room = ceil_power(k)
    if k > MAX_K or room * (20 + 4 * max(itemsize, 4)) + 8192 > device.shared_bytes:
        return None
    # Only the first stage's results are a workspace of any size.
    stages: list[Stage] = []
    least = SHRINKAGE * k * (itemsize + 8) // itemsize
    while not stages or stages[-1].parts > 1:
        parts = _parts(rows, length, itemsize, least, device)
        part = length if parts == 1 else ceil_div(length, parts * _ALIGNMENT) * _ALIGNMENT
        if parts > 1 and part < 2 * MIN_PART and least <= MIN_PART:
            part, parts = MIN_PART, ceil_div(length, MIN_PART)  # It fills a tile exactly.
        stages.append(Stage(parts, part, _threads(rows * parts, part, room, device)))
        length, least = parts * k, SHRINKAGE * k
    return stages
