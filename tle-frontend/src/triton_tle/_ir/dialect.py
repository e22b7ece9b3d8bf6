"""The `tle` dialect."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any, TypeVar, get_args, get_type_hints

from xdsl.dialects.builtin import ArrayAttr, IntAttr, StringAttr
from xdsl.ir import Attribute, Dialect, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    var_operand_def,
    var_result_def,
)
from xdsl.utils.exceptions import VerifyException

from triton_tle._ir.host import Type, type_of
from triton_tle.plugin import Atomic

Op = TypeVar("Op", bound="TleOp")


def _attribute(value: Any) -> Attribute:
    if isinstance(value, (list, tuple)):
        return ArrayAttr(map(_attribute, value))
    return StringAttr(value) if isinstance(value, str) else IntAttr(int(value))


def _value(attribute: Any) -> Any:
    return tuple(map(_value, attribute.data)) if isinstance(attribute, ArrayAttr) else attribute.data


class TleOp(IRDLOperation):
    """Properties are integers, strings and arrays of them: `op["size"]` reads one, or gives `None`."""

    @classmethod
    def make(
        cls: type[Op], operands: Sequence[SSAValue], types: Sequence[Type], values: Mapping[str, Any]
    ) -> Op:
        properties = {key: _attribute(value) for key, value in values.items() if value is not None}
        return cls.create(operands=operands, result_types=types, properties=properties)

    def __getitem__(self, key: str) -> Any:
        return _value(self.properties[key]) if key in self.properties else None

    def __setitem__(self, key: str, value: Any) -> None:
        self.properties[key] = _attribute(value)

    def values(self) -> dict[str, Any]:
        return {key: self[key] for key in self.properties}


def _require(condition: object, rule: str) -> None:
    if not condition:
        raise VerifyException(rule)


class Observed(IntEnum):
    """What a kernel can learn of a buffer's addresses."""

    #: How they compare with each other, or with a null pointer.
    RELATIVE = 1
    #: Their values, and so whether another buffer has the same.
    ABSOLUTE = 2


@irdl_op_definition
class AllocOp(TleOp):
    """`size` bytes of shared memory. Every execution of one op gives the same bytes."""

    name = "tle.alloc"

    pointer = result_def(Type)
    size = prop_def(IntAttr)
    alignment = prop_def(IntAttr)
    sync = prop_def(StringAttr)
    #: The number by which accesses name the buffer.
    id = opt_prop_def(IntAttr)
    #: What reports call it.
    label = opt_prop_def(StringAttr)
    #: How the shape that the kernel asked for was rounded up, in words.
    rounding = opt_prop_def(StringAttr)
    #: An `Observed`, if the kernel does more with its addresses than access them.
    observed = opt_prop_def(IntAttr)
    #: Its place in TLE's part of shared memory.
    offset = opt_prop_def(IntAttr)

    def verify_(self) -> None:
        result = type_of(self.pointer)
        _require(result.pointee and not result.shape, "the result must be one pointer")
        _require(self["size"] > 0, "size must be positive")
        _require(self["alignment"].bit_count() == 1, "alignment must be a power of two")
        _require((self["offset"] or 0) % self["alignment"] == 0, "offset must be a multiple of alignment")
        _require(self["sync"] in ("auto", "manual"), "sync must be auto or manual")


@irdl_op_definition
class ExpectLocalOp(TleOp):
    """A cast to address space 3: the user's claim that a pointer leads into a buffer."""

    name = "tle.expect_local"

    pointer = operand_def(Type)
    result = result_def(Type)

    def verify_(self) -> None:
        _require(type_of(self.pointer).pointee, "the operand must be a pointer")
        _require(self.pointer.type == self.result.type, "the result must have the operand's type")


@irdl_op_definition
class RoundedOp(TleOp):
    """`pointer`, as `local_ptr` gave it, into a buffer whose rows `rounding` has moved apart."""

    name = "tle.rounded"

    pointer = operand_def(Type)
    result = result_def(Type)
    rounding = prop_def(StringAttr)


class AccessOp(TleOp):
    """An access to shared memory at `i32` addresses, where `mask` is set. Data moves as integers."""

    address = operand_def(Type)
    mask = operand_def(Type)
    #: The value for masked-off lanes, the value to store, or an atomic's operands.
    data = var_operand_def(Type)

    #: The buffers that the addresses may lie in.
    buffers = prop_def(ArrayAttr[IntAttr])
    #: The bytes of a buffer that may be touched: the first, and the one past the last.
    extent = opt_prop_def(ArrayAttr[IntAttr])
    #: For each dimension, how many elements in a row form an aligned vector...
    vector = opt_prop_def(ArrayAttr[IntAttr])
    #: ...and how many share their mask.
    uniform = opt_prop_def(ArrayAttr[IntAttr])
    #: Set if no two elements share an address.
    distinct = opt_prop_def(IntAttr)
    #: The strides, if the elements fill an aligned block, so that an address determines its index.
    block = opt_prop_def(ArrayAttr[IntAttr])
    volatile = opt_prop_def(IntAttr)
    #: The type of what the memory holds.
    element = opt_prop_def(StringAttr)
    #: The user's `tl.multiple_of` and its kin on the result, as Triton's attributes.
    hints = opt_prop_def(StringAttr)

    @property
    def data_type(self) -> Type:
        return type_of(self.data[0])

    def verify_access(self, operands: int) -> None:
        _require(len(self.data) == operands, f"expected {operands} data operands")
        data = self.data_type
        _require(data.is_integer and data.bits in (8, 16, 32, 64), "data must be integers of 8 to 64 bits")
        _require(self.address.type == data.of("i32"), "the address must be i32, shaped like the data")
        _require(self.mask.type == data.of("i1"), "the mask must be i1, shaped like the data")
        _require(
            all(v.type == data for v in (*self.data, *self.results)), "data and result must have one type"
        )
        _require(self["buffers"], "an access must name a buffer")
        for key in ("vector", "uniform", "block"):
            _require(len(self[key] or data.shape) == len(data.shape), f"{key} needs an entry a dimension")


@irdl_op_definition
class LoadOp(AccessOp):
    name = "tle.load"

    result = result_def(Type)

    def verify_(self) -> None:
        self.verify_access(1)


@irdl_op_definition
class StoreOp(AccessOp):
    name = "tle.store"

    def verify_(self) -> None:
        self.verify_access(1)


_ATOMIC_KINDS = get_args(get_type_hints(Atomic)["kind"])


@irdl_op_definition
class AtomicOp(AccessOp):
    """Acts once for each element, however many threads hold it, and gives all of them the old value."""

    name = "tle.atomic"

    result = result_def(Type)
    kind = prop_def(StringAttr)
    ordering = prop_def(StringAttr)
    #: The buffer through which the result reaches other warps.
    scratch = opt_prop_def(IntAttr)

    def verify_(self) -> None:
        _require(self["kind"] in _ATOMIC_KINDS, f"kind must be one of {_ATOMIC_KINDS}")
        _require(self["element"], "an atomic must name its element type")
        self.verify_access(2 if self["kind"] == "cas" else 1)
        _require(self.data_type.bits >= 16, "atomics need 16 bits or more")


@irdl_op_definition
class CumsumOp(TleOp):
    name = "tle.cumsum"

    input = operand_def(Type)
    exclusive = result_def(Type)
    total = result_def(Type)
    axis = prop_def(IntAttr)
    reverse = prop_def(IntAttr)
    #: The buffer through which the warps exchange their sums.
    scratch = opt_prop_def(IntAttr)

    def verify_(self) -> None:
        input, total, axis = type_of(self.input), type_of(self.total), self["axis"]
        _require(input.element in ("i32", "i64", "f16", "f32", "f64"), f"cannot add {input.element}")
        _require(0 <= axis < len(input.shape), "axis must be a dimension of the input")
        _require(self.exclusive.type == input, "the scan must have the input's type")
        rest = input.shape[:axis] + input.shape[axis + 1 :]
        _require((total.shape, total.element) == (rest, input.element), "the total must lack just the axis")


def tile_grid(source: Type, tile: Type) -> tuple[int, ...]:
    return tuple(size // part for size, part in zip(source.shape, tile.shape, strict=True))


def verify_tile(source: Type, tile: Type, index: Type) -> None:
    _require(source.element == tile.element, "tile and source must have one element type")
    _require(source.shape and len(source.shape) == len(tile.shape), "tile and source must have one rank")
    _require(math.prod(tile_grid(source, tile)) * tile.size == source.size, "the tile must divide the source")
    _require(index.data == "i32", "the index must be one i32")


@irdl_op_definition
class ExtractTileOp(TleOp):
    """The tile with the row-major number `index`, or zeros if that is -1."""

    name = "tle.extract_tile"

    input = operand_def(Type)
    index = operand_def(Type)
    tile = result_def(Type)

    def verify_(self) -> None:
        verify_tile(type_of(self.input), type_of(self.tile), type_of(self.index))


@irdl_op_definition
class InsertTileOp(TleOp):
    """`input` with the tile numbered `index` replaced, or unchanged if that is -1."""

    name = "tle.insert_tile"

    input = operand_def(Type)
    tile = operand_def(Type)
    index = operand_def(Type)
    result = result_def(Type)

    def verify_(self) -> None:
        verify_tile(type_of(self.input), type_of(self.tile), type_of(self.index))
        _require(self.result.type == self.input.type, "the result must have the input's type")


@irdl_op_definition
class StageOp(TleOp):
    """`input`, with a request to keep it in shared memory until it is used."""

    name = "tle.stage"

    input = operand_def(Type)
    result = result_def(Type)

    def verify_(self) -> None:
        _require(type_of(self.input).shape, "the input must be a tensor")
        _require(self.result.type == self.input.type, "the result must have the input's type")


@irdl_op_definition
class BarrierOp(TleOp):
    """Every thread of the program waits for all others, and then sees their shared-memory writes."""

    name = "tle.barrier"

    #: The source positions of two accesses that it separates.
    after = opt_prop_def(StringAttr)
    before = opt_prop_def(StringAttr)


class TmemOp(TleOp):
    """An op on tensor memory. An `i32` handle names a buffer or a slot; it is no address until lowered."""


@irdl_op_definition
class TmemAllocOp(TmemOp):
    """`elements` of `bytes` each. Every execution of one op gives the same memory."""

    name = "tle.tmem_alloc"

    #: Once it is placed: its block...
    block = var_operand_def(Type)
    handle = result_def(Type)
    elements = prop_def(IntAttr)
    bytes = prop_def(IntAttr)
    label = opt_prop_def(StringAttr)
    #: ...of which each thread on each of `lanes` has `words`, and the buffer those from `offset` on.
    lanes = opt_prop_def(IntAttr)
    words = opt_prop_def(IntAttr)
    offset = opt_prop_def(IntAttr)

    def verify_(self) -> None:
        _require(self["elements"] > 0, "elements must be positive")
        _require(self["bytes"] in (1, 2, 4, 8), "an element must have 1, 2, 4 or 8 bytes")


@irdl_op_definition
class TmemSlotOp(TmemOp):
    """The view that starts `index * elements` further on."""

    name = "tle.tmem_slot"

    handle = operand_def(Type)
    index = operand_def(Type)
    result = result_def(Type)
    elements = prop_def(IntAttr)
    #: What a slot takes in each thread.
    words = opt_prop_def(IntAttr)

    def verify_(self) -> None:
        _require(type_of(self.index).data == "i32", "the index must be one i32")


class TmemAccessOp(TmemOp):
    """Moves a whole view. Until layouts are final, the handle is repeated in the data's shape."""

    #: How many elements in a row a thread packs into whole words.
    share = opt_prop_def(IntAttr)

    @property
    def data_type(self) -> Type:
        return type_of((*self.operands, *self.results)[-1])

    def verify_(self) -> None:
        _require(self.data_type.shape and not self.data_type.pointee, "data must be a tensor of numbers")


@irdl_op_definition
class TmemLoadOp(TmemAccessOp):
    name = "tle.tmem_load"

    handle = operand_def(Type)
    result = result_def(Type)


@irdl_op_definition
class TmemStoreOp(TmemAccessOp):
    name = "tle.tmem_store"

    handle = operand_def(Type)
    value = operand_def(Type)


@irdl_op_definition
class TmemFreeOp(TmemOp):
    """Ends a buffer's life."""

    name = "tle.tmem_free"

    handle = operand_def(Type)


@irdl_op_definition
class TmemReserveOp(TmemOp):
    """Takes all of the kernel's blocks, each of so many `columns`."""

    name = "tle.tmem_reserve"

    blocks = var_result_def(Type)
    columns = prop_def(ArrayAttr[IntAttr])
    #: The buffer through which their addresses arrive. Without one, they are part of Triton's allocation.
    scratch = opt_prop_def(IntAttr)

    def verify_(self) -> None:
        _require(list(self["columns"]) == sorted(self["columns"], reverse=True), "blocks must not grow")


@irdl_op_definition
class TmemReleaseOp(TmemOp):
    """Waits for every thread, and returns blocks to the hardware or, if they are `hosted`, to Triton."""

    name = "tle.tmem_release"

    blocks = var_operand_def(Type)
    columns = prop_def(ArrayAttr[IntAttr])
    hosted = prop_def(IntAttr)

    def verify_(self) -> None:
        _require(len(self.blocks) == len(self["columns"]), "columns needs an entry a block")


TLE = Dialect(
    "tle",
    [
        AllocOp,
        ExpectLocalOp,
        RoundedOp,
        LoadOp,
        StoreOp,
        AtomicOp,
        CumsumOp,
        ExtractTileOp,
        InsertTileOp,
        StageOp,
        BarrierOp,
        TmemAllocOp,
        TmemSlotOp,
        TmemLoadOp,
        TmemStoreOp,
        TmemFreeOp,
        TmemReserveOp,
        TmemReleaseOp,
    ],
)
OPS: dict[str, type[TleOp]] = {op.name: op for op in TLE.operations if issubclass(op, TleOp)}
