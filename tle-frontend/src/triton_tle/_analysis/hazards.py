"""Which shared-memory accesses need a barrier between them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from xdsl.ir import Operation

from triton_tle._analysis.known_bits import are_apart
from triton_tle._ir.effects import WRITES
from triton_tle._ir.layout import Layout
from triton_tle._ir.ops.shared import AccessOp, AllocOp

READ, WRITE = "read", "write"


@dataclass(frozen=True)
class Access:
    #: One of the ops that make it.
    op: Operation = field(compare=False)
    #: Accesses of one kind commute with each other, unless they are writes.
    kind: str
    #: The bytes that may be touched, as placed.
    start: int
    stop: int
    #: Accesses with the same owner, if they have one, reach each address from one and the same thread.
    owner: Hashable = None
    #: The buffer's number, and the bits of the offsets in it that are known.
    buffer: int | None = None
    known: tuple[int, ...] | None = None

    def overlaps(self, other: Access) -> bool:
        apart = self.buffer == other.buffer and are_apart(self.known, other.known)
        return self.start < other.stop and other.start < self.stop and not apart


def whole(op: Operation, buffer: AllocOp, kind: str, known: tuple[int, ...] | None = None) -> Access:
    return Access(op, kind, buffer.offset, buffer.offset + buffer.size, None, buffer.id, known)


def accesses(op: AccessOp, buffers: Mapping[int, AllocOp], layout: Layout) -> Iterator[Access]:
    kind = op.commutes_as() or WRITE
    for number in op.buffers:
        buffer = buffers[number]
        if buffer.sync == "auto":
            start, stop = op.extent or (0, buffer.size)
            start, stop = buffer.offset + max(start, 0), buffer.offset + min(stop, buffer.size)
            if buffer.swizzle:  # Its bytes are not in the order of their offsets.
                start, stop = buffer.offset, buffer.offset + buffer.size
            yield Access(op, kind, start, stop, _owner(op, number, layout), number, op.known)


def _owner(op: AccessOp, buffer: int, layout: Layout) -> Hashable:
    # Every replica of an element loads it, but only the first stores or updates it.
    if not op.distinct or (not op.effects & WRITES and layout.replica_threads):
        return None
    if op.block is None and layout.shape:
        return op.address
    # In an aligned block, each bit of the thread's index is one bit of the address.
    return buffer, tuple(sum(map(int.__mul__, basis, op.block or ())) for basis in layout.threads)


class Accesses:
    """A set of accesses, grouped by kind so that a long run of reads costs little."""

    def __init__(self, accesses: Iterable[Access] = ()) -> None:
        self._by_kind: dict[str, set[Access]] = defaultdict(set)
        self.update(accesses)

    def __iter__(self) -> Iterator[Access]:
        return (access for group in self._by_kind.values() for access in group)

    def update(self, accesses: Iterable[Access]) -> None:
        for access in accesses:
            self._by_kind[access.kind].add(access)

    def conflict(self, later: Iterable[Access]) -> tuple[Access, Access] | None:
        """One of these and one of `later` that need a barrier between them."""
        pairs = (
            (old, new)
            for new in later
            for kind, group in self._by_kind.items()
            if kind != new.kind or kind == WRITE
            for old in group
            if new.overlaps(old) and (new.owner is None or new.owner != old.owner)
        )
        return next(pairs, None)
