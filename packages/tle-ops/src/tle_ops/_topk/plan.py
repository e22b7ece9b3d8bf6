"""The tuning rules: from a problem's size and a device's limits to the launches.

Every constant of a kernel costs a compilation, so sizes fall into few classes.
"""

from __future__ import annotations

from typing import NamedTuple

from tle_ops._device import Device
from tle_ops._sizes import ceil_div, ceil_power, floor_power, vector_of
from tle_ops._topk.rows import Rows

#: The largest k that one program selects, and that it sorts, if shared memory allows.
MAX_K = 16384
MAX_SORTED = 4096
#: Up to this k, sorted results take less time than unsorted ones, if rows are held or have many ties.
ALWAYS_SORTED = 256
#: The longest row that is held in registers. With few rows, the sizes that they are padded to.
HELD_LENGTH = 8192
HELD_SIZES = (1024, 4096)
#: The elements for each warp that holds several rows, and the bytes side by side if rows are strided.
WARP_ELEMENTS = 256
SECTOR_BYTES = 32
#: Up to this k, such a warp takes twice that of longer rows, which spares shuffles. A program then has so
#: many warps, since a GPU starts programs more slowly than they end.
WARP_K = 16
WARPS = 4
#: The lengths that `tle.select` is tuned for.
LENGTHS = (32 * 1024, 128 * 1024, 256 * 1024, 1024 * 1024)
#: With these, a short row takes a cluster. A longer one takes as many programs as there are.
SHORT_CLUSTER = 4
SHORT_BYTES = 64 * 1024
#: The share of the processors that clusters can fill, since each must lie in one group of them.
CLUSTER_FILL = 0.9
#: Rows that lie side by side are copied first from this length on, up to this many bytes in all.
TRANSPOSED_LENGTH = 256
TRANSPOSED_BYTES = 1 << 28
#: Above this k, shared memory holds so few programs that each gets more threads.
LARGE_K = 1024
#: For each thread if programs share a processor, and if they also spend most of their time on candidates.
REGISTERS = 128
FEW_REGISTERS = 80
#: While processors are idle, a row is cut into parts if a program would read more than this.
PROGRAM_BYTES = 256 * 1024
#: A part has at least this many elements, and this many times the bytes of its results.
MIN_PART = 4096
SHRINKAGE = 16
#: The elements that a program of the kernels for large k takes at a time. Below 2^15.
TILE = 4096
#: The bits of a digit in the histograms that programs share.
RADIX_BITS = 11
#: Parts start at multiples of this, so that those of an aligned row are aligned.
_ALIGNMENT = 128


class Held(NamedTuple):
    """The launch of `select_held`."""

    lines: int
    size: int
    vector: int
    #: The elements of a row that a warp loads at once, if each warp has rows of its own. Otherwise `size`.
    line: int
    threads: int


class Stage(NamedTuple):
    """One launch of `select`. The next one chooses among its results."""

    parts: int
    #: The elements in each, and the number that its kernel is tuned for.
    part: int
    expected: int
    #: Those that share a part, and the threads of each.
    programs: int
    threads: int
    #: Triton's options besides the warps.
    options: dict[str, int]


def run_length(device: Device) -> int:
    """How many results one program sorts. Each takes up to 16 bytes of shared memory."""
    return TILE if device.shared_bytes > 16 * TILE else TILE // 2


def most_selected(length: int, itemsize: int, device: Device) -> int:
    """The largest k of one program, whose candidates may take half of shared memory."""
    entry = max(itemsize, 4) + (12 if length >> 31 else 4)
    return min(floor_power(2 * device.shared_bytes // 5 // entry), MAX_K)


def sorts_itself(k: int, itemsize: int, device: Device) -> bool:
    """Whether the program that selects k can also sort them."""
    return k <= MAX_SORTED and 8 * ceil_power(k) * max(itemsize, 4) <= device.shared_bytes


def is_transposed(rows: Rows, count: int, itemsize: int) -> bool:
    """Whether a copy that makes each row contiguous costs less than reading the rows as they are."""
    side_by_side = rows.stride > 1 and rows.inner_stride == 1 and rows.inner * itemsize >= SECTOR_BYTES
    return side_by_side and TRANSPOSED_LENGTH <= rows.length <= TRANSPOSED_BYTES // (count * itemsize)


def plan_held(rows: Rows, count: int, k: int, itemsize: int, aligned: bool, device: Device) -> Held | None:
    """`None` if the rows are too long. `aligned` is whether the tensor's first element is."""
    size, room, vector = ceil_power(rows.length), ceil_power(k), vector_of(itemsize)
    few, lines = count <= 2 * device.processors, 1
    vector = vector if aligned and rows.holds_vectors(vector) else 1
    each = WARP_ELEMENTS
    if few:
        size = next((held for held in HELD_SIZES if size <= held), size)
    elif rows.stride > 1 and rows.inner_stride == 1:
        lines = max(SECTOR_BYTES // itemsize, 4 * WARP_ELEMENTS // size)
    else:
        each *= 2 if k <= WARP_K and size > WARP_K else 1
        lines = max(each // size, 1) * (WARPS if size <= each and k <= WARP_K else 1)
    words = max(itemsize // 4, 1)

    def fits(lines: int) -> bool:
        memory = lines * (size * (itemsize + 1) + room * 10 * max(itemsize, 4) + 512) + 8192
        return lines * size * words <= 32 * device.threads and memory <= device.shared_bytes

    while lines > 1 and not fits(lines):
        lines //= 2
    if size * words > HELD_LENGTH or k > MAX_SORTED or not fits(lines):
        return None
    if few and vector == 1 and size > HELD_SIZES[0] and rows.stride == 1:
        return None  # `select` reads any row in vectors.
    threads = min(size // 8, 512) if few else lines * size * words // (32 if 32 * room <= size else 16)
    line = size
    if lines > 1 and (rows.stride == 1 or rows.inner_stride != 1):
        threads = device.warps(lines * size // each * device.lanes) * device.lanes
        line = min(size, max(vector * threads // lines, SECTOR_BYTES // itemsize))
    return Held(lines, size, vector, line, device.warps(threads) * device.lanes)


def _cluster_size(count: int, length: int, k: int, itemsize: int, device: Device) -> int:
    programs = min(floor_power(floor_power(device.processors) // count), device.cluster)
    if length <= LENGTHS[0]:
        worthwhile = length * itemsize > SHORT_BYTES and not _is_tight(count, SHORT_CLUSTER, device)
        return SHORT_CLUSTER if programs >= SHORT_CLUSTER and worthwhile else 1
    if programs > 8 and count > 4:
        programs = 8  # Few of the processors' groups are that large.
    # Large programs cannot share a processor, and small ones have too little of a long row in flight.
    if _is_tight(count, programs, device) and (k > 4 * LARGE_K or length > LENGTHS[1]):
        return programs * 3 // 4
    return programs


def _is_tight(count: int, programs: int, device: Device) -> bool:
    """Whether some programs of these clusters must share a processor."""
    return programs > 2 and count * programs > CLUSTER_FILL * device.processors


def plan_program(count: int, length: int, k: int, itemsize: int, device: Device) -> Stage:
    """For `count` rows that are not cut into parts."""
    expected = next((each for each in LENGTHS if length <= each), LENGTHS[-1])
    programs = _cluster_size(count, length, k, itemsize, device)
    # Many threads shorten a program, but few waste the least, and let a processor take a second.
    waves, tight = ceil_div(count * programs, device.processors), _is_tight(count, programs, device)
    little = length * itemsize <= SHORT_BYTES // 2 or programs > (6 if expected < LENGTHS[-1] else 8)
    little |= programs == 4 and expected == LENGTHS[1]  # One kernel then serves, tight or not.
    threads = 256 if waves > 1 or tight or little else 512
    threads = 128 if waves > 2 and k <= LARGE_K else threads
    crowded = waves > 2 and LARGE_K < k <= 2 * LARGE_K and length <= LENGTHS[0] and itemsize <= 4
    limited = threads < 512 and programs <= 8 and device.limits_registers
    options = {"maxnreg": FEW_REGISTERS if crowded else REGISTERS} if limited else {}
    # A thread takes at least 8 elements of a tile, which with their gaps should leave half of shared memory.
    threads = min(max(threads, ceil_power(k) // 16), floor_power(device.shared_bytes // 24 // itemsize))
    threads = device.warps(threads) * device.lanes
    return Stage(1, length, expected, programs, threads, options)


def plan_stages(count: int, length: int, k: int, itemsize: int, device: Device) -> list[Stage] | None:
    """`None` if k is too large for one program."""
    if k > most_selected(length, itemsize, device):
        return None
    # Only the first stage's results are a workspace of any size.
    stages: list[Stage] = []
    least = max(SHRINKAGE * k * (itemsize + 8) // itemsize, MIN_PART)
    while True:
        whole = plan_program(count, length, k, itemsize, device)
        parts = floor_power(min(2 * device.processors // count, length // least))
        if parts < 4 * whole.programs or length * itemsize <= PROGRAM_BYTES * whole.programs:
            return [*stages, whole]
        parts //= 2 if count * parts > device.processors and k >= LARGE_K else 1  # Fewer results to merge.
        part = ceil_div(length, parts * _ALIGNMENT) * _ALIGNMENT
        parts = ceil_div(length, part)
        stages.append(
            plan_program(count * parts, part, k, itemsize, device._replace(cluster=1))._replace(parts=parts)
        )
        length, least = parts * k, max(SHRINKAGE * k, MIN_PART)
