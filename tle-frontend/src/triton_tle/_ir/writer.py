"""Writes a module in MLIR's generic form."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable
from itertools import count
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
    """This runs twice for every op of every kernel, so it avoids calls: xDSL hashes a value in Python."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        #: By the `id` of a value or a block. Either may be used above its definition.
        self._names: dict[int, str] = defaultdict(map("%{}".format, count()).__next__)
        self._labels: dict[int, str] = defaultdict(map("^bb{}".format, count()).__next__)

    def _spelled(self, values: Iterable[SSAValue]) -> tuple[str, str]:
        """Their names, and their types."""
        names, types = [], []
        for value in values:
            names.append(self._names[id(value)])
            types.append(type_of(value).data)
        return ", ".join(names), ", ".join(types)

    def op(self, op: Operation, indent: str) -> None:
        if isinstance(op, OpaqueOp):
            properties, attributes = op.property_text, op.attribute_text
        else:
            values = cast(TleOp, op).values()
            properties, attributes = ", ".join(f"{key} = {json.dumps(values[key])}" for key in values), ""
        results, outputs = self._spelled(op.results)
        operands, inputs = self._spelled(op.operands)
        line = f'{indent}{results}{results and " = "}"{op.name}"({operands})'
        if op.next_op is None and op.successors:
            line += f"[{', '.join(self._labels[id(block)] for block in op.successors)}]"
        if properties:
            line += f" <{{{properties}}}>"
        if op.regions:
            for index, region in enumerate(op.regions):
                self.lines.append(f"{indent}}}, {{" if index else line + " ({")
                for block in region.blocks:
                    self._block(block, indent)
            line = indent + "})"
        if attributes:
            line += f" {{{attributes}}}"
        self.lines.append(f"{line} : ({inputs}) -> ({outputs}) loc({location(op)})")

    def _block(self, block: Block, indent: str) -> None:
        arguments = (
            f"{self._names[id(arg)]}: {type_of(arg).data} loc({location(arg)})" for arg in block.args
        )
        self.lines.append(f"{indent}{self._labels[id(block)]}({', '.join(arguments)}):")
        op, inner = block.first_op, indent + "  "
        while op is not None:
            self.op(op, inner)
            op = op.next_op
