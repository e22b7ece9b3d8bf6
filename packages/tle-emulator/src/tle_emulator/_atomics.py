"""Which atomics on TLE's buffers may run with no barrier between them.

Atomics never race on a GPU. But where TLE orders a buffer's accesses, it promises that one atomic
finishes before the next starts, unless both do the same commutative thing and nobody reads a result.
"""

import itertools
from collections.abc import Hashable, Sequence

from ._llvm.builder import Site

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


def _is_merged(site: Site) -> bool:
    """Such an instruction may be part of a tensor atomic whose other parts have another position."""
    return bool(site.merged) or not all(frame.line and frame.column for frame in site.frames)
