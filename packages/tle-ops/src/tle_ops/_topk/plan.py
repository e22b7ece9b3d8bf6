"""The tuning rules: from a problem's size and a device's limits to the kernels' constants."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import triton.language as tl

from tle_ops._device import Device

#: Each level of maxima is padded to a multiple of this, so that it is made of whole, aligned vectors.
LEVEL_PADDING = 16
#: The largest k that one program selects, if shared memory allows.
MAX_K = 4096
#: Rows up to this size are read twice, the second time from cache, instead of through chunk maxima.
DIRECT_BYTES = 64 * 1024
#: Smaller chunks would waste memory traffic, and their maxima would exceed a tenth of the input.
MIN_CHUNK = 16
#: One program reads up to this many values of a level before another level pays for itself.
LEVEL_VALUES = 64 * 1024
#: The threads in a program that takes chunk maxima, and the vectors that each of them loads.
MAXIMA_THREADS = 256
MAXIMA_LOADS = 4
#: The elements that a program of the many-program kernels takes at a time. Below 2^15.
TILE = 4096
#: The bins of the histograms that programs share.
RADIX_BITS = 11
#: From this length on, indices and the sums made of them need 64 bits.
WIDE_LENGTH = 1 << 30


@dataclass(frozen=True)
class Plan:
    """The compile-time constants of `select`. All sizes are powers of two."""

    threads: int
    #: The elements that a thread loads at once, and how many such loads it has in flight.
    vector: int
    unroll: int
    #: Room for results, and for candidates.
    k: int
    capacity: int
    #: The columns whose maxima give the bound, and whether histograms of `bins` bins tighten it.
    columns: int
    tighten: bool
    bins: int
    #: The elements under each maximum, or 1 if rows are read directly.
    chunk: int
    wide: bool

    @property
    def index(self) -> tl.dtype:
        return tl.int64 if self.wide else tl.int32

    @property
    def chunks(self) -> int:
        """The most chunks that a level hands on. Reading a few too many is cheaper than ranking them."""
        return self.k if self.chunk == 1 else max(self.capacity // 2, self.k + self.k // 4)

    @property
    def folds(self) -> int:
        """How often a thread halves its vector of maxima to get its share of the columns."""
        return (self.threads * self.vector // self.columns or 1).bit_length() - 1

    @property
    def chunk_bits(self) -> int:
        return self.chunk.bit_length() - 1

    @property
    def vector_bits(self) -> int:
        return self.vector.bit_length() - 1


def ceil_power(number: int) -> int:
    return 1 << max(number - 1, 0).bit_length()


def ceil_div(number: int, divisor: int) -> int:
    return -(-number // divisor)


def vector_of(itemsize: int) -> int:
    return min(16 // itemsize, 8)


def _levels(length: int, k: int, itemsize: int) -> tuple[int, int]:
    """The chunk size and the number of levels that leave one program the least to read."""
    if length * itemsize <= DIRECT_BYTES or length < 2 * k * MIN_CHUNK:
        return 1, 0
    levels = 1
    while True:
        chunk = MIN_CHUNK
        while chunk < TILE // 16 and length // chunk**levels > 2 * k * chunk:
            chunk *= 2
        coarsest = length // chunk**levels
        if max(coarsest, k * chunk) <= LEVEL_VALUES or length // MIN_CHUNK ** (levels + 1) < 2 * k:
            return chunk, levels
        levels += 1


@functools.lru_cache(maxsize=1024)
def plan_select(
    rows: int, length: int, k: int, itemsize: int, aligned: bool, device: Device
) -> tuple[Plan, int] | None:
    """The plan and the number of levels of maxima, or `None` if k is too large for one program."""
    room, vector, wide = ceil_power(k), vector_of(itemsize) if aligned else 1, length >= WIDE_LENGTH
    results, candidates = itemsize + (8 if wide else 4), 2 * (4 + max(itemsize, 4)) + 2
    if k > MAX_K or room * (results + candidates) + 8192 > device.shared_bytes:
        return None
    chunk, levels = _levels(length, k, itemsize)
    vectors = ceil_power(ceil_div(max(length // chunk**levels, k * chunk), vector))
    threads = min(ceil_power(device.processors * 512 // rows), vectors // 2)
    threads = min(max(threads, room // 4, vectors // 32, device.lanes), device.threads)
    capacity = max(2 * room, threads, 64)
    plan = Plan(
        threads=threads,
        vector=vector,
        unroll=min(max(vectors // threads, 1), 4 if aligned else 8),
        k=room,
        capacity=capacity,
        columns=max(2 * threads, 4 * room),
        tighten=capacity < room * (room.bit_length() + 4),
        bins=max(threads, 128),
        chunk=chunk,
        wide=wide,
    )
    return plan, levels
