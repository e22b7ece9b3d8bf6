"""Ops on register tensors: the scan, the reduction, the count of bits, and tiles."""

from __future__ import annotations

import math
from typing import ClassVar

from xdsl.irdl import operand_def, result_def

from triton_tle._ir.effects import Carrier, Trait
from triton_tle._ir.ops.tle import ExchangingOp, Ints, TleOp, define, require, required
from triton_tle._ir.types import Type, type_of
from triton_tle._shapes import Shape


@define()
class CumsumOp(ExchangingOp):
    name = "tle.cumsum"

    input = operand_def(Type)
    exclusive = result_def(Type)
    total = result_def(Type)
    axis = required(int)
    reverse = required(int)

    def preferred_vector(self, vector_bytes: int) -> Ints:
        input = type_of(self.input)
        most = vector_bytes // input.bytes
        return tuple(min(size, most) if dim == self.axis else 1 for dim, size in enumerate(input.shape))

    def reduced_axis(self) -> int:
        return self.axis

    def verify_(self) -> None:
        input, total, axis = type_of(self.input), type_of(self.total), self.axis
        require(input.element in ("i32", "i64", "f16", "f32", "f64"), f"cannot add {input.element}")
        require(0 <= axis < len(input.shape), "axis must be a dimension of the input")
        require(self.exclusive.type == input, "the scan must have the input's type")
        rest = input.shape[:axis] + input.shape[axis + 1 :]
        require((total.shape, total.element) == (rest, input.element), "the total must lack just the axis")


@define()
class ReduceOp(ExchangingOp):
    """Combines all elements of an `i32` tensor. It stands in for a `tt.reduce` once layouts are final."""

    name = "tle.reduce"
    KINDS: ClassVar[tuple[str, ...]] = ("addi", "maxsi", "minsi", "maxui", "minui")

    input = operand_def(Type)
    result = result_def(Type)
    #: The op of `arith` that combines two.
    kind = required(str)


@define(carrier=Carrier.REPEATABLE, traits=TleOp.TRAITS | Trait.ERASABLE)
class PopulationOp(TleOp):
    """The number of set bits in each element. Triton has this only in some vendors' libraries."""

    name = "tle.population"

    input = operand_def(Type)
    result = result_def(Type)


@define()
class CollectiveOp(TleOp):
    """Says that the kernel calls `sort` or one of its kin. It does nothing."""

    name = "tle.collective"


def tile_grid(source: Type, tile: Type) -> Shape:
    return tuple(size // part for size, part in zip(source.shape, tile.shape, strict=True))


def verify_tile(source: Type, tile: Type, index: Type) -> None:
    require(source.element == tile.element, "tile and source must have one element type")
    require(source.shape and len(source.shape) == len(tile.shape), "tile and source must have one rank")
    require(math.prod(tile_grid(source, tile)) * tile.size == source.size, "the tile must divide the source")
    require(index.data == "i32", "the index must be one i32")


@define(forwards=(0,))
class ExtractTileOp(TleOp):
    """The tile with the row-major number `index`, or zeros if that is -1."""

    name = "tle.extract_tile"

    input = operand_def(Type)
    index = operand_def(Type)
    tile = result_def(Type)

    def verify_(self) -> None:
        verify_tile(type_of(self.input), type_of(self.tile), type_of(self.index))


@define(forwards=(0, 1))
class InsertTileOp(TleOp):
    """`input` with the tile numbered `index` replaced, or unchanged if that is -1."""

    name = "tle.insert_tile"

    input = operand_def(Type)
    tile = operand_def(Type)
    index = operand_def(Type)
    result = result_def(Type)

    def verify_(self) -> None:
        verify_tile(type_of(self.input), type_of(self.tile), type_of(self.index))
        require(self.result.type == self.input.type, "the result must have the input's type")
