"""Control flow: MLIR's `scf` and `cf` dialects."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from xdsl.ir import SSAValue

from triton_tle._ir.effects import Effect, Trait
from triton_tle._ir.ops.base import OpaqueOp, declare, view
from triton_tle._ir.regions import Edge, Regions

CONTROL_FLOW = Trait.CONTROL | Trait.NO_SCRATCH

declare("builtin.module", regions=Regions.SEQUENTIAL)


class Control(OpaqueOp):
    EFFECTS, TRAITS = Effect.NONE, CONTROL_FLOW


@view
class Yield(Control):
    name = "scf.yield"


@view
class Condition(Control):
    name = "scf.condition"


@view
class If(Control):
    name, REGIONS = "scf.if", Regions.BRANCHING

    def edges(self) -> list[Edge]:
        return [Edge(self.terminator(side), 0, self.results) for side in (0, 1) if self.regions[side].blocks]


@view
class Execute(Control):
    """Runs its blocks where only one op may stand."""

    name, REGIONS = "scf.execute_region", Regions.SEQUENTIAL

    def edges(self) -> list[Edge]:
        ends = (block.last_op for block in self.regions[0].blocks)
        return [Edge(end, 0, self.results) for end in ends if isinstance(end, Yield)]


class Loop(Control):
    REGIONS = Regions.LOOPING
    #: The region in which the loop finds that it is over. `None` if it does so between iterations.
    LAST_REGION: ClassVar[int | None] = None


@view
class For(Loop):
    name = "scf.for"

    #: The lower bound, the upper bound and the step come before the loop-carried values.
    BOUNDS = 3

    @property
    def bounds(self) -> Sequence[SSAValue]:
        return self.operands[: self.BOUNDS]

    def edges(self) -> list[Edge]:
        starts = (self, self.BOUNDS), (self.terminator(), 0)
        return [Edge(*start, targets) for start in starts for targets in (self.body().args[1:], self.results)]


@view
class While(Loop):
    name, LAST_REGION = "scf.while", 0

    def edges(self) -> list[Edge]:
        return [
            *(Edge(start, 0, self.body().args) for start in (self, self.terminator(1))),
            *(Edge(self.terminator(), 1, targets) for targets in (self.body(1).args, self.results)),
        ]


@view
class Branch(Control):
    name = "cf.br"

    def edges(self) -> list[Edge]:
        return [Edge(self, 0, self.successors[0].args)]


@view
class ConditionalBranch(Control):
    name = "cf.cond_br"

    def edges(self) -> list[Edge]:
        then, otherwise = (block.args for block in self.successors)
        return [Edge(self, 1, then), Edge(self, 1 + len(then), otherwise)]
