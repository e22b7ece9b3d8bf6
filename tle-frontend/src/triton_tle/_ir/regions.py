"""How control enters an op's regions, and how values pass through them."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue


class Regions(Enum):
    """An op with regions that declares none of these is unknown, and no `tle` op may lie inside it."""

    #: Each runs once, from its first block on.
    SEQUENTIAL = auto()
    #: At most one of them runs.
    BRANCHING = auto()
    #: They run in turn, any number of times.
    LOOPING = auto()
    #: Different warps run them at the same time. All meet at a barrier before and after.
    CONCURRENT = auto()
    #: A function of single elements, such as the combiner of a reduction.
    SCALAR = auto()


class Edge(NamedTuple):
    """The operands of `op` from position `first` on become `targets`, which are arguments or results."""

    op: Operation
    first: int
    targets: Sequence[SSAValue]

    @property
    def sources(self) -> Sequence[SSAValue]:
        return self.op.operands[self.first : self.first + len(self.targets)]
