"""Reads MLIR's generic form, an op a line, as Triton prints it.

xDSL's own parser builds every attribute and type, which takes longer than Triton takes to compile them.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import cast

from xdsl.ir import Block, BlockArgument, Operation, Region, SSAValue

from triton_tle._ir import syntax
from triton_tle._ir.module import Module, locate
from triton_tle._ir.ops.base import OpaqueOp, opaque_op
from triton_tle._ir.ops.tle import OPS
from triton_tle._ir.types import Type, type_

_OP = re.compile(r'(?:(%[^"]*) = )?"([\w.]+)"\(([^)]*)\)(?:\[([^\]]*)\])?(.*)')
_LOCATED = re.compile(r"(.*?)(?: loc\((.*)\))?")
_BLOCK = re.compile(r"(\^\w+)(?:\((.*)\))?:(?: +//.*)?")


def read(text: str) -> Module:
    lines = [stripped for line in text.split("\n") if (stripped := line.strip()) and stripped[:2] != "//"]
    aliases = {name: value for name, _, value in (line.partition(" = ") for line in lines if line[0] in "#!")}
    body = (line for line in lines if line[0] not in "#!")
    return Module(cast(OpaqueOp, _Reader(body).op(next(body), {})), aliases)


@lru_cache(maxsize=4096)
def _dictionaries(text: str) -> tuple[str, str]:
    """The properties and attributes in ` <{...}> {...}`."""
    text = text.strip()
    end = syntax.closing(text) if text.startswith("<") else 0
    return text[:end][2:-2], text[end:].strip()[1:-1]


def _result_types(signature: str) -> list[Type]:
    # Only an operand of a function's type could hold another arrow.
    end = signature.index(" -> ") if signature.count(" -> ") == 1 else syntax.closing(signature)
    return _types(signature[end:].removeprefix(" -> "))


@lru_cache(maxsize=4096)
def _types(results: str) -> list[Type]:
    return [type_(text) for text in syntax.split(results[1:-1] if results[0] == "(" else results)]


class _Reader:
    def __init__(self, lines: Iterator[str]) -> None:
        self._lines = lines
        self._values: dict[str, SSAValue] = {}
        #: Stand-ins for values that a block uses above the block that defines them.
        self._awaited: dict[str, SSAValue] = {}
        self._scope: list[str] = []

    def _use(self, name: str) -> SSAValue:
        value = self._values.get(name)
        if value is None:
            value = self._awaited.setdefault(name, BlockArgument(type_("none"), Block(), 0))
        return value

    def _define(self, name: str, value: SSAValue) -> None:
        self._values[name] = value
        self._scope.append(name)
        if name in self._awaited:
            self._awaited.pop(name).replace_all_uses_with(value)

    def op(self, line: str, blocks: dict[str, Block]) -> Operation:
        match = _OP.fullmatch(line)
        if match is None:
            raise ValueError(f"not an op in MLIR's generic form: {line}")
        results, name, operand_names, successors, rest = match.groups()
        operands = [self._use(operand) for operand in operand_names.split(", ")] if operand_names else []
        regions: list[Region] = []
        if rest.endswith("({"):
            tail = "}, {"
            while tail == "}, {":
                tail = self._region(regions)
            rest = rest[:-2] + tail[2:]
        where = "unknown"
        if (at := rest.rfind(" loc(#")) >= 0:
            rest, where = rest[:at], rest[at + 5 : -1]
        at = rest.rindex(" : (")
        (properties, attributes), types = _dictionaries(rest[:at]), _result_types(rest[at + 3 :])
        op: Operation
        if name in OPS:
            values = {key: json.loads(value) for key, value in syntax.entries(properties).items()}
            op = OPS[name].make(operands, types, values)
        else:
            op = opaque_op(name).make(operands, types, regions)
            if successors:
                op.successors = [blocks.setdefault(label, Block()) for label in successors.split(", ")]
            op.property_text, op.attribute_text = properties, attributes
        locate(op, where)
        if len(types) == 1:
            self._define(results, op.results[0])
        elif results:
            for result_name, result in zip(_names(results), op.results, strict=True):
                self._define(result_name, result)
        return op

    def _region(self, regions: list[Region]) -> str:
        """Append the next region, and return the line that ends it."""
        blocks: dict[str, Block] = {}
        order: list[Block] = []
        outer, self._scope = self._scope, []
        while (line := next(self._lines))[0] != "}":
            if line[0] == "^":
                order.append(self._block(line, blocks))
                continue
            if not order:
                order.append(Block())
            order[-1].add_op(self.op(line, blocks))
        for name in self._scope:
            del self._values[name]
        self._scope = outer
        regions.append(Region(_in_execution_order(order)))
        return line

    def _block(self, line: str, blocks: dict[str, Block]) -> Block:
        label, arguments = cast(re.Match[str], _BLOCK.fullmatch(line)).groups()
        block = blocks.setdefault(label, Block())
        for index, text in enumerate(syntax.split(arguments or "")):
            name, _, typed = text.partition(": ")
            type_text, where = cast(re.Match[str], _LOCATED.fullmatch(typed)).groups()
            argument = block.insert_arg(type_(type_text), index)
            locate(argument, where or "unknown")
            self._define(name, argument)
        return block


def _names(results: str) -> Iterator[str]:
    for group in results.split(", "):
        name, _, count = group.partition(":")
        yield from (f"{name}#{index}" for index in range(int(count))) if count else (name,)


def _in_execution_order(blocks: list[Block]) -> list[Block]:
    """Triton's loops are regions until it lowers them. Blocks that form a cycle stay as they were printed."""
    if len(blocks) < 2:
        return blocks
    predecessors = {block: sorted(block.predecessors(), key=blocks.index) for block in blocks}
    try:
        return list(TopologicalSorter(predecessors).static_order())
    except CycleError:
        return blocks
