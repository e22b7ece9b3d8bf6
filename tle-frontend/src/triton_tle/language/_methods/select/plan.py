"""The tuning rules of `select`: from a row's size and the threads that read it to the method's constants."""

from __future__ import annotations

import math
from dataclasses import dataclass

from triton_tle._order import Choice, Source
from triton_tle._shapes import BUFFER_ALIGNMENT, ceil_power

#: What `select` is tuned for unless it is told: a large vocabulary.
_USUAL_LENGTH = 1 << 18
#: The vectors that a thread loads for a tile, or half as many if it has fewer registers than these.
_TILE_LOADS = 8
_FEW_REGISTERS = 112
#: Up to this length, each thread of a cluster takes only one word at a time.
_SHORT_ROW = 1 << 17
#: The most elements that it takes of the sample.
_SAMPLED = 32
#: A piece is this many vectors, about what memory gives for one access.
_PIECE = 4
#: In a cluster, and for so large a k of up to so many times k elements, the candidates cost more than the
#: sample. That is then *fine*: its pieces are half as long, and neighbours are folded only if they must.
_FINE_K, _FINE_LENGTH = 2048, 32
#: A scattered access costs as much as a cache line. So beyond `_PIECES`, a row has one for so many bytes.
_PIECES = 256
_BYTES_PER_PIECE = 4096
#: A sample is large enough if it lets so many times k through, or so few in all.
_SURPLUS = 1.6
_FEW = 768
#: The margin on a sample's share of the k best: so many of its deviations, and so many more. One holds for
#: independent elements. The other counts whole pieces, as in a smooth row, whose strata vary less.
_INDEPENDENT = 3.3, 4.0
_SMOOTH = 1.0, 0.8
#: The second may raise the rank by this factor, before neighbours are folded instead.
_LEEWAY = 1.2
#: The maxima that each thread takes from the sample, and the candidates that it handles at a time.
_COLUMNS = 4
_BLOCK = 4
_MOST_BINS = 512
_SAMPLE_BINS = 512
#: About so many more candidates cost less than one more step towards the threshold.
_SLACK = 192
#: Up to so many candidates, sorting all costs less than narrowing them first.
_RANKED = 1024
#: A list has room for a smooth row's candidates up to this many.
_SPARE_SLOTS = 3072
_CLUSTER_SPARE_SLOTS = 6144
_MOST_SLOTS = 1 << 14
#: The most marks in a word.
_WORD = 32


@dataclass(frozen=True)
class Sample:
    """All sizes are powers of two."""

    pieces: int
    piece: int
    #: Its elements are folded to the maxima of so many `columns`, and those to `groups` for a first bound.
    columns: int
    groups: int
    #: How many adjacent elements share a column. With more, a piece of a smooth row counts less often.
    neighbours: int
    bins: int
    #: A threshold may let one in so many more of the sample through than it must.
    slack: int
    #: The factor of the root of the share, and the constant, in each of the two margins.
    independent: tuple[float, float]
    smooth: tuple[float, float]


@dataclass(frozen=True)
class Select:
    """All sizes but `capacity` are powers of two."""

    room: int
    #: The programs that share the row, and the threads of each.
    programs: int
    threads: int
    #: The elements in a load from global memory, in 32 bits of it, and in a load from shared memory.
    vector: int
    packed: int
    run: int
    tile: int
    word: int
    sample: Sample
    #: The candidates that the list holds, and that are handled at a time.
    capacity: int
    block: int
    #: The most blocks that are picked from at a time.
    vectors: int
    #: For narrowing them, and how many of them are then sorted. That is 0 for unsorted results.
    bins: int
    ranked: int

    @property
    def peers(self) -> int:
        return ceil_power(self.programs)


def _with_margin(share: float, margin: tuple[float, float]) -> float:
    return share + margin[0] * math.sqrt(share) + margin[1]


def _sample_size(length: int, k: int, vector: int, itemsize: int, threads: int, most: int) -> int:
    """`most` is what the registers hold."""
    size = threads * max(vector, 4)
    if length <= most and k <= threads:
        return max(ceil_power(length), size)
    pieces = max(_PIECES, length * itemsize // _BYTES_PER_PIECE)
    most = min(most, pieces * _PIECE * max(vector, 4), length)
    enough = max(_SURPLUS * k, _FEW)
    while 2 * size <= most and _with_margin(k * size / length, _INDEPENDENT) * length / size > enough:
        size *= 2
    return size


def _plan_sample(
    length: int, k: int, size: int, vector: int, threads: int, clustered: bool
) -> tuple[Sample, float]:
    """Also return a number of candidates that it will seldom exceed."""
    fine, spare = (
        clustered or k >= max(_FINE_K, length // _FINE_LENGTH),
        _CLUSTER_SPARE_SLOTS if clustered else _SPARE_SLOTS,
    )
    vectors = 1 if clustered and length > _USUAL_LENGTH else _PIECE // 2 if fine else _PIECE
    part, piece = min(size / length, 1), vectors * vector if vector > 1 else 1
    rank = min(_with_margin(k * part, _INDEPENDENT), k)
    pieces = _with_margin(k * part / piece, _SMOOTH)
    neighbours = max(vector // _COLUMNS, 1) if 8 * rank <= size and not fine else 1
    while part < 1 and neighbours < piece and piece // neighbours * pieces > _LEEWAY * rank:
        neighbours *= 2
    each = piece // neighbours
    smooth = (_SMOOTH[0] * each / math.sqrt(piece), _SMOOTH[1] * each) if part < 1 else (0, 0)
    rank = min(max(rank, each * pieces), k)
    groups = min(ceil_power(int(rank)), size // neighbours)
    columns = min(max(4 * groups, threads * vector // neighbours), size // neighbours)
    bins = max(threads, _SAMPLE_BINS)
    slack = min(max(k // _SLACK, 3), 8)
    sample = Sample(size // piece, piece, columns, groups, neighbours, bins, slack, _INDEPENDENT, smooth)
    return sample, max(rank + 2.5 * math.sqrt(rank), min(2 * neighbours * rank, spare * part)) / part


def _tile_loads(programs: int, threads: int, registers: int | None) -> int:
    if registers is not None and registers < _FEW_REGISTERS:
        return _TILE_LOADS // 2
    # The programs of so large a cluster have their processors to themselves.
    return 2 * _TILE_LOADS if programs > 8 and threads <= 256 else _TILE_LOADS


def plan_select(source: Source, choice: Choice, threads: int, memory: int, registers: int | None) -> Select:
    """`memory` is the bytes of shared memory, and `registers` each thread's, if the kernel limits them."""
    length, room, itemsize = source.expected_length or _USUAL_LENGTH, choice.room, choice.order.width // 8
    vector = min(BUFFER_ALIGNMENT // itemsize, 8) if source.stride is None else 1
    loads = _tile_loads(source.programs, threads, registers)
    each = min(ceil_power(-(-length // source.programs)) // threads, loads * max(vector, 2))
    if source.programs > 1 and length <= _SHORT_ROW:
        each = min(each, _WORD)  # A row may be shorter than expected, and the rest of a tile takes time too.
    # The tile and the list each take a third of `memory`, unless k needs more.
    each = max(min(each, ceil_power(memory // 3 // itemsize // threads + 1) // 2), 8)
    size = _sample_size(
        length, room, vector, itemsize, threads, threads * min(loads * max(vector, 2), _SAMPLED)
    )
    sample, candidates = _plan_sample(length, room, size, vector, threads, source.programs > 1)
    ranked = room if room > threads else max(2 * room, threads, min(_RANKED, 4 * threads))
    ranked = ranked if choice.sorted else 0
    entry = max(itemsize, 4) + source.length.dtype.primitive_bitwidth // 8
    most = min(memory // 3 // entry, _MOST_SLOTS)
    block = min(ceil_power(int(candidates / 2)), _BLOCK * threads, ceil_power(most) // 4)
    block = max(block, threads)
    # Once a full list is cut to k, it must have room for a word, a head and a tail.
    least = max(ranked, room + room // 4 + 2 * _WORD)
    capacity = max(min(int(candidates), length + 2 * _WORD, most // block * block), least)
    blocks = -(-capacity // block)
    return Select(
        room=room,
        programs=source.programs,
        threads=threads,
        vector=vector,
        packed=max(4 // itemsize, 1) if vector > 1 else 1,
        run=min(BUFFER_ALIGNMENT // itemsize, 8),
        tile=each * threads,
        word=min(each, _WORD),
        sample=sample,
        capacity=blocks * block,
        block=block,
        vectors=min(ceil_power(blocks), _WORD * threads // block),
        bins=max(threads, min(room, _MOST_BINS), 128),
        ranked=ranked,
    )
