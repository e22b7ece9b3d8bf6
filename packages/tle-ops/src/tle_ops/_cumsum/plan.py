"""The tuning rules: from a problem's size and a device's limits to the kernel's constants."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import torch
import triton.language as tl

from tle_ops._device import Device
from tle_ops._sizes import ceil_div, ceil_power, vector_of

#: A program's threads, and the 32-bit words of sums that each holds for one tile.
THREADS = 256
WORDS = 16
#: The tiles in a link of a chain, and the sums that a link reads from those before it.
STEPS = 2
WINDOW = 256
#: Lines are split into chains unless there are this many programs for each processor without.
ENOUGH_PROGRAMS = 8
#: Where neighbouring lines lie side by side, a tile is this wide.
WIDTH_BYTES = 256
#: A cache line.
LINE_BYTES = 128


class Lines(NamedTuple):
    """Where the elements of a tensor of shape `(batches, lines, length)` lie. Sums run along the last."""

    batch_stride: int
    line_stride: int
    stride: int


@dataclass(frozen=True)
class Plan:
    """The compile-time constants of `scan`. All sizes are powers of two."""

    threads: int
    #: A tile's shape.
    lines: int
    length: int
    #: The elements of a line that are loaded at once.
    vector: int
    #: If lines start or end within such a vector, the multiple at which their tiles start; otherwise 1.
    edge: int
    #: Where lines lie side by side, how many neighbours along a line one thread holds.
    run: int
    #: How many links a program looks back, or 0 if it scans whole lines; and the tiles in a link.
    window: int
    steps: int
    sum_name: str
    uncached: str

    @property
    def sum(self) -> tl.dtype:
        return tl.dtype(self.sum_name)

    @property
    def words(self) -> int:
        """The 32-bit words in a sum."""
        return 1 if self.sum_name == "fp32" else 2


def plan_scan(
    shape: tuple[int, int, int],
    source: Lines,
    target: Lines,
    dtype: torch.dtype,
    aligned: bool,
    device: Device,
) -> Plan:
    batches, lines, length = shape
    sum_name = "int64" if not dtype.is_floating_point else "fp64" if dtype == torch.float64 else "fp32"
    vector = vector_of(dtype.itemsize)
    in_step = aligned and source.stride == target.stride == 1 and batches == 1
    if not in_step or length < 4 * vector or (lines > 1 and (source.line_stride - length) % vector):
        vector = 1
    narrowest = min(ceil_power(lines), WIDTH_BYTES // max(dtype.itemsize, 2)) if target.stride > 1 else 1
    threads = device.warps(THREADS) * device.lanes
    words = WORDS // (1 if sum_name == "fp32" else 2)
    along = min(ceil_power(length), max(threads * words // narrowest, 1))
    across = min(threads * words // along, ceil_power(lines))
    steps = STEPS
    while steps > 1 and 2 * steps * along * across * dtype.itemsize > device.shared_bytes:
        steps //= 2
    chained = (
        batches * ceil_div(lines, across) < ENOUGH_PROGRAMS * device.processors and length > steps * along
    )
    return Plan(
        threads=threads,
        lines=across,
        length=along,
        vector=vector,
        edge=1 if length % vector == 0 else vector if across > 1 else LINE_BYTES // dtype.itemsize,
        run=min(max(words // vector_of(dtype.itemsize), 1), along) if narrowest > 1 else 1,
        # With fewer words than threads, copies of one word could disagree on whether it has arrived.
        window=max(max(WINDOW, threads) // across, 8) if chained else 0,
        steps=steps if chained else 1,
        sum_name=sum_name,
        uncached=device.uncached,
    )
