"""Barriers between partitions, and the pipes that are built from them.

A barrier is a *cell* of 8 bytes in a buffer of the arena. An op names it by a pointer, and once accesses are
raised by an `i32` address.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from xdsl.ir import SSAValue
from xdsl.irdl import operand_def, result_def, var_operand_def

from triton_tle._ir.effects import Trait
from triton_tle._ir.ops.tle import ConcurrentOp, Ints, TleOp, assigned, define, optional, require, required
from triton_tle._ir.types import I32, Type

CELL_BYTES = 8

_TRAITS = TleOp.TRAITS | Trait.DEREFERENCES


class SignalOp(ConcurrentOp):
    """An op on one cell."""

    if TYPE_CHECKING:
        cell: SSAValue

    #: The buffers that the cell may lie in.
    buffers = assigned(Ints)
    #: The cell's index in an array of barriers, if that is a constant.
    slot = optional(int)
    #: The builtin that made it and, for a pipe, the name of the end. The writer's is empty.
    call = optional(str)
    end = optional(str)
    #: What the hardware counts for one arrival of a partition. Each thread adds its share, and so waits for
    #: no other.
    weight = assigned(int)

    def touched_buffers(self) -> Ints:
        return self.buffers


@define(traits=_TRAITS)
class InitBarriersOp(SignalOp):
    """Sets up `count` cells, each of whose phases takes `arrivals`. If those are 0, a pass fills them in."""

    name = "tle.init_barriers"

    cell = operand_def(Type)
    count = required(int)
    arrivals = required(int)
    #: "barrier", or a pipe's "full", "empty" or "drained".
    role = required(str)
    #: 1 if the first round of waits is meant to pass with no arrival. Only the emulator's reports need it.
    ready = optional(int)


@define(traits=_TRAITS)
class WaitOp(SignalOp):
    """Blocks while the number of the cell's current phase has this parity."""

    name = "tle.wait"

    cell = operand_def(Type)
    parity = operand_def(Type)

    def verify_(self) -> None:
        require(self.parity.type == I32, "the parity must be one i32")


class ArrivingOp(SignalOp):
    """Other partitions may go on once it has run, and then see its partition's earlier accesses."""


@define(traits=_TRAITS)
class ArriveOp(ArrivingOp):
    name = "tle.arrive"

    cell = operand_def(Type)
    count = required(int)
    #: Set if the phase must also wait for the `CopyOp`s that the partition has started.
    after_copies = optional(int)
    #: Set if one lane may arrive for its warp.
    by_warp = optional(int)


@define(traits=_TRAITS)
class MeetOp(ArrivingOp):
    """Arrives, and waits for the other partitions that do."""

    name = "tle.meet"

    cell = operand_def(Type)
    parties = assigned(int)


@define(traits=_TRAITS)
class NamedBarrierOp(ArrivingOp):
    """One of the hardware's numbered barriers. The cell only says which."""

    name = "tle.named_barrier"

    cell = operand_def(Type)
    waits = required(int)
    threads = required(int)
    number = assigned(int)


@define(traits=_TRAITS)
class PipeOp(ConcurrentOp):
    """Says which buffers make up a pipe. It does nothing.

    The cells are those that say a stage is full, those that say it is empty, and one for `MeetOp`.
    """

    name = "tle.pipe"

    cells = operand_def(Type)
    #: For each stage, whether it is closed.
    flags = operand_def(Type)
    payload = var_operand_def(Type)
    title = required(str)
    capacity = required(int)
    #: Names, between commas.
    readers = required(str)
    fields = required(str)
    one_shot = required(int)


@define(forwards=(0,), traits=_TRAITS)
class HeldOp(SignalOp):
    """`pointer`, which leads into a stage that a pipe's end holds. `cell` says when that stage is full."""

    name = "tle.held"

    pointer = operand_def(Type)
    cell = operand_def(Type)
    result = result_def(Type)
    #: "writer" or "reader".
    side = required(str)
    id = assigned(int)
