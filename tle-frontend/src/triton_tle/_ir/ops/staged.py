"""Staged buffers: those that move a whole slot at a time, and so need no addresses."""

from __future__ import annotations

from xdsl.irdl import operand_def, result_def

from triton_tle._ir.effects import Carrier, Effect, Trait
from triton_tle._ir.ops.tle import Ints, TleOp, define, optional, require, required
from triton_tle._ir.types import Type, tensor, type_of


@define(forwards=(0,))
class StageOp(TleOp):
    """`input`, with a request to keep it in shared memory until it is used."""

    name = "tle.stage"

    input = operand_def(Type)
    result = result_def(Type)

    def verify_(self) -> None:
        require(type_of(self.input).shape, "the input must be a tensor")
        require(self.result.type == self.input.type, "the result must have the input's type")


@define()
class AskAsyncOp(TleOp):
    """Stands where a builtin was given `is_async=True`."""

    name = "tle.ask_async"


class SlotOp(TleOp):
    """An access to one slot. A staged buffer has no op of its own, so each access describes it."""

    buffer = required(int)
    slots = required(int)
    #: What reports say of the buffer: its name, the position of its `alloc`, and its rounding.
    label = required(str)
    origin = required(str)
    rounding = required(str)

    @property
    def data_type(self) -> Type:
        return type_of((*self.operands, *self.results)[-1])

    @property
    def slot_type(self) -> Type:
        return tensor(self["whole"] or self.data_type.shape, self.data_type.element)

    def verify_(self) -> None:
        require(type_of(self.operands[0]).data == "i32", "the slot must be one i32")
        require(self.data_type.shape, "a slot must hold a tensor")


@define(Effect.READS_LOCAL, Carrier.LOAD, traits=Trait.NO_SCRATCH)
class ReadSlotOp(SlotOp):
    name = "tle.read_slot"

    slot = operand_def(Type)
    result = result_def(Type)
    #: If it reads only a part: where that starts, and the shape of the slot.
    corner = optional(Ints)
    whole = optional(Ints)


@define(Effect.WRITES_LOCAL, Carrier.SINK)
class WriteSlotOp(SlotOp):
    name = "tle.write_slot"

    slot = operand_def(Type)
    value = operand_def(Type)
    #: If `value` is loaded: how many elements of a row are adjacent, aligned and under one mask. Else 0.
    vector = required(int)
    #: If `value` comes from global memory, its `Pieces`.
    pieces = optional(Ints)
