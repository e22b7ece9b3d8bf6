"""Buffers in shared memory, and the accesses to them by address."""

from __future__ import annotations

from enum import IntEnum
from typing import get_args

from xdsl.irdl import operand_def, result_def, var_operand_def

from triton_tle._ir.effects import WRITES, AtomicKind, Carrier, Effect, Trait
from triton_tle._ir.ops.tle import ExchangingOp, Ints, TleOp, assigned, define, optional, require, required
from triton_tle._ir.types import Type, type_of
from triton_tle._shapes import is_power_of_two


class Observed(IntEnum):
    """What a kernel can learn of a buffer's addresses."""

    #: How they compare with each other, or with a null pointer.
    RELATIVE = 1
    #: Their values, and so whether another buffer has the same.
    ABSOLUTE = 2


@define()
class AllocOp(TleOp):
    """`size` bytes of shared memory. Every execution of one op gives the same bytes."""

    name = "tle.alloc"

    pointer = result_def(Type)
    size = required(int)
    alignment = required(int)
    sync = required(str)
    #: The number by which accesses name the buffer.
    id = assigned(int)
    #: What reports call it.
    label = assigned(str)
    #: How the shape that the kernel asked for was rounded up, in words.
    rounding = optional(str)
    #: An `Observed`, if the kernel does more with its addresses than access them.
    observed = optional(int)
    #: Its place in the arena.
    offset = assigned(int)
    #: A `Swizzle`, if engines use it. Its addresses then count from 0, and each access translates them.
    swizzle = optional(Ints)
    #: Set if no other buffer may take its bytes, since a copy into it may still be in flight.
    exclusive = optional(int)
    #: Set if other programs of the cluster may reach it.
    remote = optional(int)

    def verify_(self) -> None:
        result = type_of(self.pointer)
        require(result.pointee and not result.shape, "the result must be one pointer")
        require(self.size > 0, "size must be positive")
        require(is_power_of_two(self.alignment), "alignment must be a power of two")
        require((self["offset"] or 0) % self.alignment == 0, "offset must be a multiple of alignment")
        require(self.sync in ("auto", "manual"), "sync must be auto or manual")


@define(forwards=(0,))
class ExpectLocalOp(TleOp):
    """A cast to address space 3: the user's claim that a pointer leads into a buffer."""

    name = "tle.expect_local"

    pointer = operand_def(Type)
    result = result_def(Type)

    def verify_(self) -> None:
        require(type_of(self.pointer).pointee, "the operand must be a pointer")
        require(self.pointer.type == self.result.type, "the result must have the operand's type")


@define(forwards=(0,))
class RoundedOp(TleOp):
    """`pointer`, as `local_ptr` gave it, into a buffer whose rows `rounding` has moved apart."""

    name = "tle.rounded"

    pointer = operand_def(Type)
    result = result_def(Type)
    rounding = required(str)


class AccessOp(TleOp):
    """An access to shared memory at `i32` addresses, where `mask` is set. Data moves as integers."""

    address = operand_def(Type)
    mask = operand_def(Type)
    #: The value for masked-off lanes, the value to store, or an atomic's operands.
    data = var_operand_def(Type)

    #: The buffers that the addresses may lie in.
    buffers = required(Ints)
    #: The bytes of a buffer that may be touched: the first, and the one past the last.
    extent = optional(Ints)
    #: For each dimension, how many elements in a row form an aligned vector...
    vector = optional(Ints)
    #: ...and how many share their mask.
    uniform = optional(Ints)
    #: Set if no two elements share an address.
    distinct = optional(int)
    #: The strides, if the elements fill an aligned block, so that an address determines its index.
    block = optional(Ints)
    #: Of the offsets of all its elements: which bits are known, and their values.
    known = optional(Ints)
    #: If it goes through a pipe's slot, the `id` of that slot's `HeldOp`.
    held = optional(int)
    volatile = optional(int)
    #: Set if the addresses may be a peer's.
    remote = optional(int)
    #: The type of what the memory holds.
    element = assigned(str)
    #: The user's `tl.multiple_of` and its kin on the result, as Triton's attributes.
    hints = optional(str)

    @property
    def data_type(self) -> Type:
        return type_of(self.data[0])

    def touched_buffers(self) -> Ints:
        return self.buffers

    def preferred_vector(self, vector_bytes: int) -> Ints | None:
        return self.vector

    def result_attributes(self) -> str:
        return self.hints or ""

    def commutes_as(self) -> str | None:
        """Two accesses that give the same name may overlap in time, with no barrier between them."""
        return None if self.effects & WRITES else "read"

    def verify_access(self, operands: int) -> None:
        require(len(self.data) == operands, f"expected {operands} data operands")
        data = self.data_type
        require(data.is_integer and data.bits in (8, 16, 32, 64), "data must be integers of 8 to 64 bits")
        require(self.address.type == data.of("i32"), "the address must be i32, shaped like the data")
        require(self.mask.type == data.of("i1"), "the mask must be i1, shaped like the data")
        require(
            all(v.type == data for v in (*self.data, *self.results)), "data and result must have one type"
        )
        require(self.buffers, "an access must name a buffer")
        for key in ("vector", "uniform", "block"):
            require(len(self[key] or data.shape) == len(data.shape), f"{key} needs an entry a dimension")


@define(Effect.READS_LOCAL, Carrier.REPEATABLE, traits=TleOp.TRAITS | Trait.ERASABLE)
class LoadOp(AccessOp):
    name = "tle.load"

    result = result_def(Type)

    def verify_(self) -> None:
        self.verify_access(1)


@define(Effect.WRITES_LOCAL)
class StoreOp(AccessOp):
    name = "tle.store"

    #: If it may become a `CopyOp`: how many elements of a row are adjacent and aligned in global memory, and
    #: the buffer of the barriers of the pipe that would wait for it.
    ahead = optional(Ints)

    def verify_(self) -> None:
        self.verify_access(1)


_ATOMIC_KINDS = get_args(AtomicKind)


@define(Effect.READS_LOCAL | Effect.WRITES_LOCAL)
class AtomicOp(ExchangingOp, AccessOp):
    """Acts once for each element, however many threads hold it, and gives all of them the old value."""

    name = "tle.atomic"

    result = result_def(Type)
    kind = required(str)
    ordering = required(str)
    #: Set to the `bits` of an `InOrderOp`.
    in_order = optional(int)

    @property
    def returns(self) -> bool:
        return self.result.first_use is not None

    def preferred_vector(self, vector_bytes: int) -> None:
        return None

    def commutes_as(self) -> str | None:
        return None if self.returns or self.kind in ("xchg", "cas") else f"{self.kind} {self.element}"

    def verify_(self) -> None:
        require(self.kind in _ATOMIC_KINDS, f"kind must be one of {_ATOMIC_KINDS}")
        require(self["element"], "an atomic must name its element type")
        self.verify_access(2 if self.kind == "cas" else 1)
        require(self.data_type.bits >= 16, "atomics need 16 bits or more")


@define(forwards=(0,))
class InOrderOp(TleOp):
    """Asks that the atomic which gave `old` take effect along each row in order. It must add 1 to an `i32`.

    The matrix has a row for each warp, and the addresses in a row lie among 2 to the power `bits` words.
    """

    name = "tle.in_order"

    old = operand_def(Type)
    result = result_def(Type)
    bits = required(int)


@define(Effect.SYNCHRONISES)
class BarrierOp(TleOp):
    """Every thread of its scope waits for all others, and then sees their shared-memory writes."""

    name = "tle.barrier"

    #: The source positions of two accesses that it separates.
    after = optional(str)
    before = optional(str)

    @property
    def orders_shared_memory(self) -> bool:
        return True
