"""The tuning rules: from a problem's size and a device's limits to the kernels' constants."""

from __future__ import annotations

from dataclasses import dataclass, replace

import triton.language as tl

from tle_ops._constants import decoder
from tle_ops._device import Device
from tle_ops._sizes import ceil_power, vector_of

#: Each level of maxima is padded to a multiple of this, so that it is made of whole, aligned vectors.
LEVEL_PADDING = 16
#: The largest k that one program selects, if shared memory allows.
MAX_K = 4096
#: Chunk maxima pay only in rows above this size (half of it, if unaligned), and above this multiple of k.
DIRECT_BYTES = 128 * 1024
DIRECT_RATIO = 128
#: Above this size, a row's bound comes from a sample that holds at least `MIN_SHARE` of its k best.
SAMPLE_BYTES = 64 * 1024
MIN_SHARE = 64
MAX_SPREAD = 8
#: Unsorted, a row is held in registers if it is at most this many times k, from this k on, and takes at
#: most this many words of each thread.
HELD_RATIO = 8
HELD_K = 256
HELD_WORDS = 16
#: With no more rows than processors, so is one of up to this length and this many times k, for any k.
FEW_LENGTH = 4096
FEW_RATIO = 32
#: Smaller chunks would waste memory traffic, and their maxima would exceed a tenth of the input.
MIN_CHUNK = 16
MAX_CHUNK = 256
#: One program reads up to this many values of a level before another level pays for itself.
LEVEL_VALUES = 64 * 1024
#: From this many rows for each processor, a program takes the maxima of its own row, if neither is larger
#: than this. With longer rows, the last programs would run alone for too long.
OWN_ROWS = 1
OWN_ROW_BYTES = 1024 * 1024
OWN_MAXIMA_BYTES = 32 * 1024
#: Such a program has this many loads in flight. Its other steps are fastest with few threads.
OWN_LOADS = 2048
OWN_THREADS = 128
#: The threads in a program that takes chunk maxima.
MAXIMA_THREADS = 256
#: The elements that a program of the kernels for large k takes at a time. Below 2^15.
TILE = 4096
#: The bins of the histograms that programs share.
RADIX_BITS = 11
#: From this length on, indices and the sums made of them need 64 bits.
WIDE_LENGTH = 1 << 30


@dataclass(frozen=True)
class Plan:
    """The compile-time constants of `select` and `select_held`. All sizes are powers of two."""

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
    #: Whether rows have starts or ends of their own.
    windowed: bool
    #: The plan that guesses a bound, if any. It reads one element in `spread`.
    sample: Plan | None = None
    spread: int = 1
    #: If the program takes the maxima itself: room for them, and each thread's loads in flight meanwhile.
    maxima: int = 0
    stream: int = 0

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


decode_plan = decoder(Plan)


def run_length(device: Device) -> int:
    """How many results one program sorts. Each takes up to 16 bytes of shared memory."""
    return TILE if device.shared_bytes > 16 * TILE else TILE // 2


def _levels(length: int, k: int, itemsize: int, aligned: bool) -> tuple[int, int]:
    """The chunk size and the number of levels that leave one program the least to read."""
    if length * itemsize * (1 if aligned else 2) <= DIRECT_BYTES or length <= DIRECT_RATIO * k:
        return 1, 0
    levels = 1
    while True:
        chunk = MIN_CHUNK
        while chunk < MAX_CHUNK and length // chunk**levels > 2 * k * chunk:
            chunk *= 2
        coarsest = length // chunk**levels
        if max(coarsest, k * chunk) <= LEVEL_VALUES or length // MIN_CHUNK ** (levels + 1) < 2 * k:
            return chunk, levels
        levels += 1


def _threads(loads: int, room: int, device: Device) -> int:
    """Four loads a thread; in large programs, whose every other step costs more, eight or more."""
    wanted = loads // 4 if loads <= 1024 else min(loads // 8, max(room, 512))
    return min(max(wanted, room // 2, device.lanes), device.threads)


def _with_sample(plan: Plan, k: int) -> Plan:
    spread = min(1 << (k // MIN_SHARE).bit_length() - 1, MAX_SPREAD)
    sample = replace(
        plan,
        k=2 * plan.k // spread,
        capacity=plan.capacity // spread,
        columns=plan.threads * max(plan.vector, 4),
        spread=spread,
    )
    return replace(plan, sample=sample)


def plan_held(
    rows: int, length: int, k: int, itemsize: int, aligned: bool, device: Device, windowed: bool
) -> Plan | None:
    """The plan for `select_held`, if that suits."""
    size, room, vector = ceil_power(length), ceil_power(k), vector_of(itemsize) if aligned else 1
    dense = room >= HELD_K and size <= HELD_RATIO * room
    few = rows <= device.processors and device.lanes * vector <= size <= min(FEW_LENGTH, FEW_RATIO * room)
    if not (dense or few) or size * max(itemsize // 4, 1) > HELD_WORDS * device.threads:
        return None
    threads = device.warps(size // 8) * device.lanes
    # Many wide keys take more bins, so that two histograms tell them apart.
    bins = max(threads, 2048 if itemsize > 2 and size >= 4096 else 256)
    if room * (itemsize + 4) + 4 * bins + 4096 > device.shared_bytes:
        return None
    unroll = max(size // vector // threads, 1)
    return Plan(
        threads, vector, unroll, room, size, size, False, bins, chunk=1, wide=False, windowed=windowed
    )


def plan_select(
    rows: int, length: int, k: int, itemsize: int, aligned: bool, device: Device, windowed: bool = False
) -> tuple[Plan, int] | None:
    """The plan and the levels of maxima to take beforehand, or `None` if k is too large for one program."""
    room, vector, wide = ceil_power(k), vector_of(itemsize) if aligned else 1, length >= WIDE_LENGTH
    results, candidates = itemsize + (10 if wide else 5), 2 * (4 + max(itemsize, 4))
    spare_bytes = device.shared_bytes - room * (results + candidates) - 8192
    if k > MAX_K or spare_bytes < 0:
        return None
    chunk, levels = _levels(length, k, itemsize, aligned)
    values, maxima = ceil_power(max(length // chunk**levels, k * chunk)), ceil_power(length) // chunk
    threads = _threads(values // max(vector, 4), room, device)
    own = (
        levels == 1
        and aligned
        and rows >= OWN_ROWS * device.processors
        and OWN_LOADS * vector <= length <= OWN_ROW_BYTES // itemsize
        and maxima * itemsize <= min(OWN_MAXIMA_BYTES, spare_bytes // 2)
    )
    if own:
        threads = device.warps(max(OWN_THREADS, room // 2)) * device.lanes
    plan = Plan(
        threads=threads,
        vector=vector,
        unroll=min(max(values // vector // threads, 1), 32 // vector, 16),
        k=room,
        capacity=max(2 * room, threads, 64),
        columns=max(2 * threads, 4 * room),
        tighten=room > 8 or chunk > 1,
        bins=max(threads, 128),
        chunk=chunk,
        wide=wide,
        windowed=windowed,
    )
    if own:
        return replace(plan, maxima=maxima, stream=OWN_LOADS // threads), 0
    if chunk == 1 and length * itemsize > SAMPLE_BYTES and k >= 4 * MIN_SHARE:
        plan = _with_sample(plan, k)
    return plan, levels
