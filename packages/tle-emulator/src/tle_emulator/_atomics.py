"""What the sanitiser must know of atomics: which may run with no barrier between, and where results go.

Atomics never race on a GPU. But where TLE orders a buffer's accesses, it promises that one atomic
finishes before the next starts, unless both do the same commutative thing and nobody reads a result.
"""

import itertools
from collections.abc import Hashable, Sequence

from ._llvm.builder import Site
from ._llvm.debug import Position
from ._llvm.ordering import Ordering

#: The family of an access that may mingle with any atomic.
ANY_ORDER = 0
_NOT_COMMUTATIVE = frozenset({"cas", "xchg"})


def families(sites: Sequence[Site], ordered_by_tle: Sequence[bool]) -> list[int]:
    """Number the sites so that atomics with two different numbers, neither `ANY_ORDER`, must be ordered."""
    result = [ANY_ORDER] * len(sites)
    numbers: dict[Hashable, int] = {}
    # The instructions of one tensor atomic follow each other, and share its source position.
    for _, run in itertools.groupby(
        itertools.compress(range(len(sites)), ordered_by_tle), lambda index: sites[index].frames
    ):
        members = [index for index in run if sites[index].atomic and not _is_merged(sites[index])]
        operations = frozenset(sites[index].atomic for index in members)
        commutes = operations.isdisjoint(_NOT_COMMUTATIVE) and not any(sites[i].result_used for i in members)
        for index in members:
            result[index] = numbers.setdefault(operations if commutes else members[0], len(numbers) + 1)
    return result


def broadcasts(sites: Sequence[Site]) -> set[tuple[Position, ...]]:
    """The frames at which Triton may hand an atomic's result to the other threads, through shared memory.

    If a scalar's mask is false, it leaves out the store but not the loads, which then read unwritten bytes.
    """
    found = {site.frames for site in sites if Ordering.ATOMIC in site.ordering}
    # Some backends give the atomic and the store another position than the barrier and the loads after them.
    for atomic, store, barrier in zip(sites, sites[1:], sites[2:], strict=False):
        if Ordering.ATOMIC in atomic.ordering and store.frames == atomic.frames and not store.ordering:
            found.add(barrier.frames)
    return found - {()}


def _is_merged(site: Site) -> bool:
    """Such an instruction may be part of a tensor atomic whose other parts have another position."""
    return bool(site.merged) or not all(frame.line and frame.column for frame in site.frames)
