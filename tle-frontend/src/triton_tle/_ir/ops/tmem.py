"""Tensor memory. An `i32` handle names a buffer or a slot; it is no address until it is lowered."""

from __future__ import annotations

from xdsl.irdl import operand_def, result_def, var_operand_def, var_result_def

from triton_tle._ir.effects import Effect
from triton_tle._ir.ops.tle import ExchangingOp, Ints, TleOp, assigned, define, require, required
from triton_tle._ir.types import Type, type_of


class TmemOp(TleOp):
    pass


@define()
class TmemAllocOp(TmemOp):
    """`elements` of `bytes` each. Every execution of one op gives the same memory."""

    name = "tle.tmem_alloc"

    #: Once it is placed: its block...
    block = var_operand_def(Type)
    handle = result_def(Type)
    elements = required(int)
    bytes = required(int)
    label = assigned(str)
    #: ...of which each thread on each of `lanes` has `words`, and the buffer those from `offset` on.
    lanes = assigned(int)
    words = assigned(int)
    offset = assigned(int)

    def verify_(self) -> None:
        require(self.elements > 0, "elements must be positive")
        require(self.bytes in (1, 2, 4, 8), "an element must have 1, 2, 4 or 8 bytes")


@define(forwards=(0,))
class TmemSlotOp(TmemOp):
    """The view that starts `index * elements` further on."""

    name = "tle.tmem_slot"

    handle = operand_def(Type)
    index = operand_def(Type)
    result = result_def(Type)
    elements = required(int)
    #: What a slot takes in each thread.
    words = assigned(int)

    def verify_(self) -> None:
        require(type_of(self.index).data == "i32", "the index must be one i32")


class TmemAccessOp(TmemOp):
    """Moves a whole view. Until layouts are final, the handle is repeated in the data's shape."""

    #: How many elements in a row a thread packs into whole words.
    share = assigned(int)

    @property
    def data_type(self) -> Type:
        return type_of((*self.operands, *self.results)[-1])

    def verify_(self) -> None:
        require(self.data_type.shape and not self.data_type.pointee, "data must be a tensor of numbers")


@define(Effect.READS_LOCAL)
class TmemLoadOp(TmemAccessOp):
    name = "tle.tmem_load"

    handle = operand_def(Type)
    result = result_def(Type)


@define(Effect.WRITES_LOCAL)
class TmemStoreOp(TmemAccessOp):
    name = "tle.tmem_store"

    handle = operand_def(Type)
    value = operand_def(Type)


@define()
class TmemFreeOp(TmemOp):
    """Ends a buffer's life."""

    name = "tle.tmem_free"

    handle = operand_def(Type)


@define()
class TmemReserveOp(ExchangingOp, TmemOp):
    """Takes all of the kernel's blocks, each of so many `columns`.

    One warp allocates, and passes the addresses on through `scratch`. Without that, the blocks are part of
    Triton's own allocation.
    """

    name = "tle.tmem_reserve"

    blocks = var_result_def(Type)
    columns = required(Ints)

    def verify_(self) -> None:
        require(list(self.columns) == sorted(self.columns, reverse=True), "blocks must not grow")


@define()
class TmemReleaseOp(TmemOp):
    """Waits for every thread, and returns blocks to the hardware or, if they are `borrowed`, to Triton."""

    name = "tle.tmem_release"

    blocks = var_operand_def(Type)
    columns = required(Ints)
    borrowed = required(int)

    def verify_(self) -> None:
        require(len(self.blocks) == len(self.columns), "columns needs an entry a block")
