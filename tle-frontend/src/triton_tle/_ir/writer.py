"""Writes a module in MLIR's generic form."""

from __future__ import annotations

import json
from typing import cast

from xdsl.ir import Block, Operation, SSAValue

from triton_tle._ir.module import Module, location
from triton_tle._ir.ops.base import OpaqueOp
from triton_tle._ir.ops.tle import TleOp
from triton_tle._ir.types import type_of


def write(module: Module) -> str:
    writer = _Writer()
    writer.op(module.root, "")
    return "\n".join([*(f"{name} = {value}" for name, value in module.aliases.items()), *writer.lines, ""])


class _Writer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._names: dict[SSAValue, str] = {}
        self._labels: dict[Block, str] = {}

    def _name(self, value: SSAValue) -> str:
        """A block may use a value above the block that defines it."""
        return self._names.get(value) or self._names.setdefault(value, f"%{len(self._names)}")

    def _label(self, block: Block) -> str:
        return self._labels.setdefault(block, f"^bb{len(self._labels)}")

    def op(self, op: Operation, indent: str) -> None:
        if isinstance(op, TleOp):
            properties = ", ".join(f"{key} = {json.dumps(value)}" for key, value in op.values().items())
            attributes = ""
        else:
            properties, attributes = cast(OpaqueOp, op).property_text, cast(OpaqueOp, op).attribute_text
        operands, results = list(op.operands), list(op.results)
        line = indent + ", ".join([self._name(result) for result in results]) + (" = " if results else "")
        line += f'"{op.name}"({", ".join([self._name(operand) for operand in operands])})'
        if op.successors:
            line += f"[{', '.join(map(self._label, op.successors))}]"
        if properties:
            line += f" <{{{properties}}}>"
        for index, region in enumerate(op.regions):
            self.lines.append(f"{indent}}}, {{" if index else line + " ({")
            for block in region.blocks:
                self._block(block, indent)
            line = indent + "})"
        if attributes:
            line += f" {{{attributes}}}"
        inputs = ", ".join([type_of(operand).data for operand in operands])
        outputs = ", ".join([type_of(result).data for result in results])
        self.lines.append(f"{line} : ({inputs}) -> ({outputs}) loc({location(op)})")

    def _block(self, block: Block, indent: str) -> None:
        arguments = (f"{self._name(arg)}: {type_of(arg).data} loc({location(arg)})" for arg in block.args)
        self.lines.append(f"{indent}{self._label(block)}({', '.join(arguments)}):")
        for op in block.ops:
            self.op(op, indent + "  ")
