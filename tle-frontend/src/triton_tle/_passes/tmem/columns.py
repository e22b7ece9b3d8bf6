"""Where each buffer lies in tensor memory.

A thread reaches only its own lane, so each keeps its share of a buffer there, as it would in registers.
Threads beyond the last lane start again at the first, in columns of their own. Since no two threads
share a word, accesses need no barriers.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from triton_tle._interface import TensorMemory
from triton_tle._ir.ops.tmem import TmemAccessOp, TmemAllocOp, TmemOp, TmemSlotOp
from triton_tle._passes.tmem.liveness import Liveness

WORD_BYTES = 4


@dataclass(eq=False)
class Family:
    """Buffers that meet in one op, and so must be spread over the threads in one way."""

    buffers: list[TmemAllocOp]
    ops: list[TmemOp]
    threads: int
    #: The number of elements after which the spread repeats. It divides each slot and each access.
    period: int = field(init=False)

    def __post_init__(self) -> None:
        sizes = math.gcd(
            *(op.data_type.size for op in self.ops if isinstance(op, TmemAccessOp)),
            *(op.elements for op in self.ops if isinstance(op, (TmemAllocOp, TmemSlotOp))),
        )
        self.period = sizes & -sizes

    @property
    def share(self) -> int:
        """How many elements of each period a thread holds."""
        return max(self.period // self.threads, 1)

    def words(self, elements: int) -> int:
        """What a thread needs for this many elements of a buffer."""
        return elements // self.period * -(-self.share * self.buffers[0].bytes // WORD_BYTES)


@dataclass(eq=False)
class ColumnBlock:
    """One allocation by the hardware."""

    columns: int
    #: The words that each buffer takes of a thread's part of the block.
    places: dict[TmemAllocOp, range] = field(default_factory=dict)


def families(liveness: Liveness, threads: int) -> list[Family]:
    groups = {buffer: frozenset([buffer]) for buffer in liveness.buffers}
    for op in liveness.ops:
        joined = frozenset().union(*(groups[buffer] for buffer in liveness.named_by(op)))
        groups.update(dict.fromkeys(joined, joined))
    return [
        Family(
            [buffer for buffer in liveness.buffers if buffer in group],
            [op for op in liveness.ops if liveness.named_by(op) & group],
            threads,
        )
        for group in dict.fromkeys(groups.values())
    ]


def sharers(threads: int, memory: TensorMemory) -> int:
    """How many threads there are to a lane."""
    return -(-threads // memory.lanes)


def column_blocks(liveness: Liveness, threads: int, memory: TensorMemory) -> list[ColumnBlock]:
    """The largest comes first. A buffer goes into the first gap that those alive with it leave."""
    words = {b: family.words(b.elements) for family in families(liveness, threads) for b in family.buffers}
    per_lane = sharers(threads, memory)
    found: list[ColumnBlock] = []
    for buffer in sorted(liveness.buffers, key=lambda buffer: -words[buffer]):
        fresh = ColumnBlock(max(1 << (words[buffer] * per_lane - 1).bit_length(), memory.least_columns))
        for block in (*found, fresh):
            taken = [place for other, place in block.places.items() if other in liveness.conflicts[buffer]]
            start = 0
            for place in sorted(taken, key=lambda place: place.start):
                start = start if start + words[buffer] <= place.start else max(start, place.stop)
            if (start + words[buffer]) * per_lane <= block.columns:
                block.places[buffer] = range(start, start + words[buffer])
                break
        if fresh.places:
            found.append(fresh)
    return found
