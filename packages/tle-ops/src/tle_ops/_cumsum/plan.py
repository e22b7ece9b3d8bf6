"""The tuning rules: from a problem's size and a device's limits to the kernel's constants."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import torch
import triton.language as tl

from tle_ops._constants import decoder
from tle_ops._device import Device
from tle_ops._sizes import ceil_div, ceil_power, vector_of

#: A program's threads, and the 32-bit words of sums that each holds for one tile.
THREADS = 256
WORDS = 16
#: Lines with ends and up to this many elements between them get half the threads, with half the words.
TINY = 64
#: The tiles in a link of a chain, which has half the threads, and the sums that it reads from those before.
STEPS = 2
WINDOW = 256
#: The windows of all chains together span this many links, or else waiting takes longer than loading.
REACH = 128
#: The programs that a processor runs at a time. Lines are split into chains unless, without, the programs
#: fill this share of their waves.
RESIDENT = 2
FILL = 0.75
#: A cache line. Where lines lie side by side, a tile is this wide, or half if that spares chains.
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
    #: How many links a program looks back, or 0 if it scans whole lines.
    window: int
    #: The tiles that a program scans, or 0 for any number, each loaded while the one before is scanned.
    steps: int
    sum_name: str
    #: Whether a link may wait with a volatile load, which is cheaper than an atomic.
    coherent_volatile: bool

    @property
    def sum(self) -> tl.dtype:
        return tl.dtype(self.sum_name)

    @property
    def words(self) -> int:
        """The 32-bit words in a sum."""
        return 1 if self.sum_name == "fp32" else 2


decode_plan = decoder(Plan)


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
    in_step &= lines == 1 or (source.line_stride - length) % vector == 0
    if not in_step or (length % vector and length < 4 * vector):
        vector = 1
    words, body = WORDS // (1 if sum_name == "fp32" else 2), length // vector * vector
    if body < length and 2 * body <= THREADS * words and dtype.itemsize == 4:
        words //= 2  # The ends of many short lines take registers too.
    tiny = body < length and body <= TINY and sum_name == "fp32"
    if tiny:
        words //= 2

    def tiled(threads: int, width_bytes: int, steps: int) -> Plan:
        """The plan for a chain with up to `steps` tiles in a link, or for whole lines if that is 0."""
        threads = device.warps(threads) * device.lanes
        narrowest = min(ceil_power(lines), width_bytes // max(dtype.itemsize, 2)) if target.stride > 1 else 1
        along = min(ceil_power(body), max(threads * words // narrowest, 1))
        across = min(threads * words // along, ceil_power(lines))
        while steps > 1 and 2 * steps * along * across * dtype.itemsize > device.shared_bytes:
            steps //= 2
        reach = ceil_power(REACH // (batches * ceil_div(lines, across)))
        return Plan(
            threads=threads,
            lines=across,
            length=along,
            vector=vector,
            edge=1 if length == body else vector if across > 1 else LINE_BYTES // dtype.itemsize,
            run=min(max(words // vector_of(dtype.itemsize), 1), along) if narrowest > 1 else 1,
            # With fewer words than threads, copies of one word could disagree on whether it has arrived.
            window=max(max(WINDOW, threads) // across, reach, 8) if steps else 0,
            steps=steps or int(body <= along),
            sum_name=sum_name,
            coherent_volatile=device.coherent_volatile,
        )

    wave = RESIDENT * device.processors
    for width_bytes in (LINE_BYTES, LINE_BYTES // 2):
        whole = tiled(THREADS // 2 if tiny else THREADS, width_bytes, 0)
        programs = batches * ceil_div(lines, whole.lines)
        if body <= STEPS * whole.length or programs >= FILL * wave * ceil_div(programs, wave):
            return whole
    return tiled(THREADS // 2, LINE_BYTES, 2 * STEPS if target.stride > 1 else STEPS)
