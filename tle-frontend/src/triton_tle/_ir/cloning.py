"""Copies ops and regions, with the text and the source locations that xDSL's own copies would lose."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

from xdsl.ir import Block, Operation, Region, SSAValue

from triton_tle._ir.module import locate, location
from triton_tle._ir.ops.base import Op, OpaqueOp
from triton_tle._ir.ops.tle import TleOp
from triton_tle._ir.types import type_of


class Cloner:
    """A copy uses the copies of its operands, or else the operands themselves."""

    def __init__(self) -> None:
        self.values: dict[SSAValue, SSAValue] = {}
        self._blocks: dict[Block, Block] = {}

    def op(self, op: Operation) -> Op:
        operands = [self.values.get(value, value) for value in op.operands]
        types = [type_of(result) for result in op.results]
        copy: Op
        if isinstance(op, OpaqueOp):
            copy = type(op).make(operands, types, [self.region(region) for region in op.regions])
            copy.property_text, copy.attribute_text = op.property_text, op.attribute_text
            copy.successors = [self._blocks[block] for block in op.successors]
        else:
            copy = type(cast(TleOp, op)).make(operands, types, cast(TleOp, op).values())
        locate(copy, location(op))
        self.values.update(zip(op.results, copy.results, strict=True))
        return copy

    def region(self, region: Region, arguments: Sequence[SSAValue] | None = None) -> Region:
        """With `arguments`, those replace the first block's own."""
        for block in region.blocks:
            given = arguments if block is region.first_block else None
            copy = self._blocks[block] = Block(arg_types=block.arg_types if given is None else ())
            self.values.update(zip(block.args, copy.args if given is None else given, strict=True))
            for old, new in zip(block.args, copy.args, strict=False):
                locate(new, location(old))
        for block in region.blocks:
            self._blocks[block].add_ops(map(self.op, block.ops))
        return Region([self._blocks[block] for block in region.blocks])
