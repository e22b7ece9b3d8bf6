"""Work that runs on while the threads do: dots on shared memory, and copies between it and global memory.

The language has only synchronous dots, loads and stores, with `StartedOp` and `WaitDotsOp` as notes. The
passes in `triton_tle._passes.engines` turn those into the other ops here, where they can prove it right.
"""

from __future__ import annotations

from typing import ClassVar

from xdsl.irdl import operand_def, result_def, var_operand_def, var_result_def

from triton_tle._ir.effects import Carrier, Effect, Trait
from triton_tle._ir.ops.shared import AccessOp
from triton_tle._ir.ops.tle import ConcurrentOp, Ints, TleOp, define, optional, require, required
from triton_tle._ir.types import Type, type_of

_FILLS = Effect.READS_GLOBAL | Effect.WRITES_LOCAL | Effect.ASYNCHRONOUS


@define()
class StartedOp(ConcurrentOp):
    """The result of a `tt.dot`, which the kernel promises to wait for before it uses it."""

    name = "tle.started"

    sums = operand_def(Type)
    result = result_def(Type)


class WholeBufferOp(TleOp):
    """An access that has no address for each element."""

    #: Two accesses of one kind need no barrier between them, unless that is "write".
    KIND: ClassVar[str] = "read"
    #: Whether it only waits for earlier accesses. These last until it has run, in each warp.
    ENDS: ClassVar[bool] = False

    buffers = optional(Ints)
    #: As for an `AccessOp`.
    known = optional(Ints)
    held = optional(int)

    def touched_buffers(self) -> Ints:
        return self.buffers or ()


@define()
class WaitDotsOp(WholeBufferOp, ConcurrentOp):
    """Waits until at most `pendings` dots are running. As a marker, it may pass on the sums of one."""

    name = "tle.wait_dots"
    ENDS: ClassVar[bool] = True

    sums = var_operand_def(Type)
    passed = var_result_def(Type)
    pendings = required(int)


@define()
class ReadyOp(TleOp):
    """The sums of a dot that has been waited for. It keeps their users behind that wait."""

    name = "tle.ready"

    sums = operand_def(Type)
    result = result_def(Type)


@define(carrier=Carrier.SINK)
class FactorOp(TleOp):
    """Hands a left factor in registers to the `DotOp` that follows, whose tensors have another shape."""

    name = "tle.factor"

    value = operand_def(Type)


# It counts as a write so that it stays, used or not: a wait counts the dots that were started.
@define(
    Effect.READS_LOCAL | Effect.WRITES_LOCAL | Effect.ASYNCHRONOUS, traits=Trait.NO_SCRATCH | Trait.MATRIX
)
class DotOp(WholeBufferOp):
    """Starts `left @ right + sums`. The factors are the addresses of rectangles in swizzled buffers.

    With one buffer, the left factor is in registers: those of a `FactorOp`, and then of a fourth operand.
    """

    name = "tle.dot"

    left = operand_def(Type)
    right = operand_def(Type)
    sums = operand_def(Type)
    registers = var_operand_def(Type)
    result = result_def(Type)
    #: For each buffer, whether its rows run along the dimension that is summed over.
    along_depth = required(Ints)
    depth = required(int)
    left_element = required(str)
    right_element = required(str)
    #: Set if `sums` is all zeros.
    from_zero = optional(int)

    def verify_(self) -> None:
        require(self.sums.type == self.result.type, "the result must have the type of the sums")
        require(len(self.along_depth) == len(self.touched_buffers()), "each buffer needs its direction")


class BulkOp(WholeBufferOp):
    """One thread starts a copy between the rectangle at `address` and a block of a tensor descriptor.

    The operands are that address, the `i64` address of the descriptor, and the block's coordinates.
    """

    #: Of the block: its rows, the bytes in each, and those of an element.
    rows = required(int)
    row_bytes = required(int)
    element_bytes = required(int)

    @property
    def buffer(self) -> int:
        return self.touched_buffers()[0]


@define(_FILLS)
class BulkLoadOp(BulkOp):
    """The current phase of `cell` cannot end before the block has landed."""

    name = "tle.bulk_load"
    KIND: ClassVar[str] = "bulk"

    address = operand_def(Type)
    descriptor = operand_def(Type)
    cell = operand_def(Type)
    at = var_operand_def(Type)
    #: The buffers that the cell may lie in.
    cells = required(Ints)

    def touched_buffers(self) -> Ints:
        return super().touched_buffers() + self.cells


@define(Effect.READS_LOCAL | Effect.WRITES_GLOBAL | Effect.ASYNCHRONOUS)
class BulkStoreOp(BulkOp):
    name = "tle.bulk_store"

    address = operand_def(Type)
    descriptor = operand_def(Type)
    at = var_operand_def(Type)


@define()
class DrainOp(WholeBufferOp):
    """Waits until the scope's `BulkStoreOp`s have read their buffers."""

    name = "tle.drain"
    ENDS: ClassVar[bool] = True


@define(_FILLS)
class CopyOp(AccessOp):
    """A store of what a load would give, started by each thread for its own elements.

    Its data are the `i64` addresses in global memory, and the load's mask, where that gives zeros.
    """

    name = "tle.copy"

    @property
    def data_type(self) -> Type:
        return type_of(self.address).of(self.element)


@define()
class FinishCopiesOp(TleOp):
    """Waits until the `CopyOp`s of all the scope's threads have read global memory."""

    name = "tle.finish_copies"


@define(Effect.WRITES_LOCAL)
class ClearOp(WholeBufferOp):
    """Fills its buffer with zeros."""

    name = "tle.clear"
    KIND: ClassVar[str] = "write"


@define()
class FenceOp(TleOp):
    """Engines see the stores that the thread has made or seen before it."""

    name = "tle.fence"


@define(Effect.WRITES_GLOBAL)
class DirectStoreOp(TleOp):
    """A `tt.store` that takes its value's layout, where Triton would change that through shared memory."""

    name = "tle.direct_store"

    arguments = var_operand_def(Type)
    #: The store's own properties.
    text = required(str)
