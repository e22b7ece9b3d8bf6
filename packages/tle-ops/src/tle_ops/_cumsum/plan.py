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
#: Short lines that have none only because they must be stable get half the threads too.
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
#: Up to this many rows that each fit a tile take no longer than a launch does. So they share few kernels,
#: whose tiles have one of these lengths and ignore the number of rows.
FEW = 256
FEW_LENGTHS = (16, 64, 256, 1024)


class Columns(NamedTuple):
    """Lines that lie side by side, in a tensor of shape `(batches, length, lines)`."""

    lines: int
    #: The input's strides.
    batch_stride: int
    line_stride: int


class Problem(NamedTuple):
    batches: int
    lines: int
    length: int
    #: Whether sums run along the last dimension, and then the input's stride from row to row.
    are_rows: bool
    pitch: int
    #: Whether both tensors are aligned, and the input's lines have no gaps.
    dense: bool
    source: torch.dtype
    target: torch.dtype
    stable: bool
    in_place: bool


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
    #: Whether sums of values that are not negative must never fall, and the lanes that `scan_tree` expects.
    monotone: bool
    lanes: int
    #: Whether the bits of the sums must not depend on a layout, and whether a chain must give those that
    #: one program would.
    stable: bool
    in_order: bool
    in_place: bool

    @property
    def sum(self) -> tl.dtype:
        return tl.dtype(self.sum_name)

    @property
    def words(self) -> int:
        """The 32-bit words in a sum."""
        return 1 if self.sum_name == "fp32" else 2


decode_plan = decoder(Plan)


def plan_scan(problem: Problem, device: Device, interpreted: bool = False) -> Plan:
    """For a stable problem, the length and the types alone decide where tiles start."""
    batches, lines, length = problem[:3]
    itemsize, target = problem.source.itemsize, problem.target
    sum_name = "int64" if not target.is_floating_point else "fp64" if target == torch.float64 else "fp32"
    monotone = problem.are_rows and target.is_floating_point
    stable, few = monotone and problem.stable, problem.are_rows and lines <= FEW
    vector = vector_of(itemsize)
    ragged = length % vector != 0
    in_step = problem.are_rows and problem.dense and (lines == 1 or (problem.pitch - length) % vector == 0)
    # Where a row's whole vectors start depends on the rows before it.
    if not in_step or (ragged and (stable or length < 4 * vector)):
        vector = 1
    words, body = WORDS // (1 if sum_name == "fp32" else 2), length // vector * vector
    if monotone and itemsize == 2 and not ragged:
        words *= 2  # The scan's many steps need more bytes in flight.
    if body < length and 2 * body <= THREADS * words and itemsize == 4 and not few:
        words //= 2  # The ends of many short lines take registers too.
    tiny = body < length and body <= TINY and sum_name == "fp32" and not few
    if tiny:
        words //= 2

    # Adding in order takes too long beyond one window, so longer stable rows are always chains.
    in_order = stable and body < WINDOW * THREADS * words

    def tiled(threads: int, width_bytes: int, steps: int) -> Plan:
        """The plan for a chain with up to `steps` tiles in a link, or for whole lines if that is 0."""
        threads = device.warps(threads) * device.lanes
        narrowest = 1 if problem.are_rows else min(ceil_power(lines), width_bytes // max(itemsize, 2))
        wanted = min((size for size in FEW_LENGTHS if size >= body), default=threads * words)
        along = min(wanted if few else ceil_power(body), max(threads * words // narrowest, 1))
        if few:
            across = max(threads * min(vector, words) // along, 1)
        else:
            across = min(threads * words // along, ceil_power(lines))
        while steps > 1 and 2 * steps * along * across * itemsize > device.shared_bytes:
            steps //= 2
        reach = 1 if stable else ceil_power(REACH // (batches * ceil_div(lines, across)))
        return Plan(
            threads=threads,
            lines=across,
            length=along,
            vector=vector,
            edge=1 if length == body else vector if across > 1 else LINE_BYTES // itemsize,
            run=min(max(words // vector_of(itemsize), 1), along) if narrowest > 1 else 1,
            # With fewer words than threads, copies of one word could disagree on whether it has arrived.
            window=max(max(WINDOW, threads) // across, reach, 8) if steps else 0,
            steps=steps or int(body <= along),
            sum_name=sum_name,
            coherent_volatile=device.coherent_volatile,
            monotone=monotone,
            # The interpreter has no lanes, and takes `xor_sum` one element at a time.
            lanes=1 if interpreted else device.lanes,
            stable=stable,
            in_order=in_order and steps > 0,
            in_place=problem.in_place,
        )

    wave, short = RESIDENT * device.processors, body <= STEPS * THREADS * words
    for width_bytes in (LINE_BYTES, LINE_BYTES // 2):
        whole = tiled(THREADS // 2 if tiny or (stable and ragged and short) else THREADS, width_bytes, 0)
        programs = batches * ceil_div(lines, whole.lines)
        fills = programs >= FILL * wave * ceil_div(programs, wave)
        if (short or (fills and in_order)) if stable else (fills or body <= STEPS * whole.length):
            return whole
    if in_order:
        return tiled(THREADS, LINE_BYTES, 1)
    return tiled(THREADS // 2, LINE_BYTES, STEPS if problem.are_rows else 2 * STEPS)
