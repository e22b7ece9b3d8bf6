"""The tuning rules of `select`: from a row's size and the threads that read it to the method's constants."""

from __future__ import annotations

from dataclasses import dataclass

from triton_tle._order import Choice, Source
from triton_tle._shapes import BUFFER_ALIGNMENT, ceil_power
from triton_tle.language._methods.select.sample_plan import Sample, plan_sample, sample_size

#: What `select` is tuned for unless it is told: a large vocabulary.
_USUAL_LENGTH = 1 << 18
#: The vectors that a thread loads for a tile, or half as many if it has fewer registers than these.
_TILE_LOADS = 8
_FEW_REGISTERS = 112
#: Up to this length, each thread of a cluster takes only one word at a time.
_SHORT_ROW = 1 << 17
#: The most elements that it takes of the sample.
_SAMPLED = 32
#: The candidates that each thread handles at a time.
_BLOCK = 4
_MOST_BINS = 512
#: Up to so many candidates, sorting all costs less than narrowing them first.
_RANKED = 1024
_MOST_SLOTS = 1 << 14
#: The most marks in a word.
_WORD = 32


@dataclass(frozen=True)
class Select:
    """All sizes but `programs` and `capacity` are powers of two."""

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
    size = sample_size(
        length, room, vector, itemsize, threads, threads * min(loads * max(vector, 2), _SAMPLED)
    )
    sample, candidates = plan_sample(length, room, size, vector, threads, source.programs > 1)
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
