"""Partitions, until they become the regions of Triton's own op."""

from __future__ import annotations

from xdsl.irdl import result_def

from triton_tle._ir.effects import Trait
from triton_tle._ir.ops.tle import ConcurrentOp, Ints, TleOp, define, require, required
from triton_tle._ir.types import Type


@define()
class ForkOp(ConcurrentOp):
    """The workers' calls come right before it. What follows, up to a join, is the default partition."""

    name = "tle.fork"

    #: Of each worker.
    warps = required(Ints)
    registers = required(Ints)
    #: The functions of all partitions, between commas.
    names = required(str)

    def verify_(self) -> None:
        require(len(self.warps) == len(self.registers), "each worker needs its warps and its registers")


@define()
class JoinOp(ConcurrentOp):
    name = "tle.join"


@define(traits=TleOp.TRAITS | Trait.ERASABLE)
class BaseOp(TleOp):
    """The pointer that a buffer's `tle.alloc` gave. A worker makes its own, which saves a register."""

    name = "tle.base"

    pointer = result_def(Type)
    buffer = required(int)
