"""The `mctle` dialect: tile ops under the names and with the operands that MetaX's compiler gives them."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import ArrayAttr, IntAttr
from xdsl.ir import Dialect, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def, result_def
from xdsl.utils.exceptions import VerifyException

from triton_tle import ir


@irdl_op_definition
class ExtractTileOp(ir.TleOp):
    """The tile of `src` whose row-major number is `index`."""

    name = "mctle.extract_tile"

    src = operand_def(ir.Type)
    index = operand_def(ir.Type)
    result = result_def(ir.Type)
    tile_shape = prop_def(ArrayAttr[IntAttr])

    def verify_(self) -> None:
        if self["tile_shape"] != ir.type_of(self.result).shape:
            raise VerifyException("the result must have the shape tile_shape")
        ir.verify_tile(ir.type_of(self.src), ir.type_of(self.result), ir.type_of(self.index))


@irdl_op_definition
class InsertTileOp(ir.TleOp):
    """`src` with the tile whose row-major number is `index` replaced."""

    name = "mctle.insert_tile"

    src = operand_def(ir.Type)
    tile = operand_def(ir.Type)
    index = operand_def(ir.Type)
    result = result_def(ir.Type)

    def verify_(self) -> None:
        if self.result.type != self.src.type:
            raise VerifyException("the result must have the source's type")
        ir.verify_tile(ir.type_of(self.src), ir.type_of(self.tile), ir.type_of(self.index))


MCTLE = Dialect("mctle", [ExtractTileOp, InsertTileOp])


class Builder(ir.Builder):
    def create_extract_tile(self, input: SSAValue, index: SSAValue, tile_shape: Sequence[int]) -> SSAValue:
        tile = ir.tensor(tuple(tile_shape), ir.type_of(input).element)
        return self.tle(ExtractTileOp, [input, index], [tile], tile_shape=tile_shape).result

    def create_insert_tile(self, input: SSAValue, tile: SSAValue, index: SSAValue) -> SSAValue:
        return self.tle(InsertTileOp, [input, tile, index], [ir.type_of(input)]).result


def convert(module: ir.Module) -> None:
    for op in ir.walk(module.root):
        if isinstance(op, ir.ExtractTileOp):
            ir.replace(op, [Builder(op).create_extract_tile(op.input, op.index, ir.type_of(op.tile).shape)])
        elif isinstance(op, ir.InsertTileOp):
            ir.replace(op, [Builder(op).create_insert_tile(op.input, op.tile, op.index)])


def lower(module: ir.Module) -> None:
    """To selects and reductions, which every MetaX Triton compiles, with or without its own `mctle`."""
    for op in ir.walk(module.root):
        if isinstance(op, ExtractTileOp):
            ir.replace(op, [ir.extract_tile(Builder(op), op.src, op.index, ir.type_of(op.result))])
        elif isinstance(op, InsertTileOp):
            ir.replace(op, [ir.insert_tile(Builder(op), op.src, op.tile, op.index)])
