"""Triton's ops and types. Their attributes stay text, so any release's and any vendor's pass through."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, cast

from xdsl.ir import Data, Operation, OpResult, SSAValue, TypeAttribute
from xdsl.irdl import traits_def

from triton_tle._ir import syntax

_TENSOR = re.compile(r"tensor<((?:\d+x)+)(.*)>")
_POINTER = re.compile(r"!tt\.ptr<(.*)>")
#: Ops that only repeat or rearrange the elements of their one operand.
SHAPING = ("tt.splat", "tt.broadcast", "tt.expand_dims", "tt.reshape", "tt.trans")
#: The attributes of `tl.max_contiguous`, `tl.max_constancy` and `tl.multiple_of`.
AXIS_HINTS = ("tt.contiguity", "tt.constancy", "tt.divisibility")


class Type(Data[str], TypeAttribute):
    """A scalar or a tensor, as Triton prints it. Make one with `type_`."""

    name = "host.type"

    @classmethod
    def parse_parameter(cls, parser: Any) -> str:
        return cast(str, parser.parse_str_literal())

    def print_parameter(self, printer: Any) -> None:
        printer.print_string_literal(self.data)

    @cached_property
    def _parts(self) -> tuple[tuple[int, ...], str, str]:
        if tensor := _TENSOR.fullmatch(self.data):
            element, encoding, *_ = *syntax.split(tensor[2]), ""
            return tuple(map(int, tensor[1][:-1].split("x"))), element, encoding
        return (), self.data, ""

    @property
    def shape(self) -> tuple[int, ...]:
        return self._parts[0]

    @property
    def element(self) -> str:
        return self._parts[1]

    @property
    def encoding(self) -> str:
        return self._parts[2]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def pointee(self) -> Type | None:
        pointer = _POINTER.fullmatch(self.element)
        return type_(syntax.split(pointer[1])[0]) if pointer else None

    @cached_property
    def bits(self) -> int:
        """Of one element; 0 for what is neither a number nor a pointer."""
        width = re.match(r"(?:i|b?f)(\d+)", self.element)
        return 64 if self.pointee else int(width[1]) if width else 0

    @property
    def bytes(self) -> int:
        return max(self.bits // 8, 1)

    @property
    def is_integer(self) -> bool:
        return self.element[0] == "i"

    def of(self, element: str) -> Type:
        """The same shape and layout, with other elements."""
        return tensor(self.shape, element, self.encoding)


@cache
def type_(text: str) -> Type:
    return Type(text)


def tensor(shape: tuple[int, ...], element: str, encoding: str = "") -> Type:
    """A scalar, if `shape` is empty."""
    sizes = "".join(f"{size}x" for size in shape)
    return type_(f"tensor<{sizes}{element}{encoding and ', '}{encoding}>" if shape else element)


def type_of(value: SSAValue) -> Type:
    return cast(Type, value.type)


class HostOp(Operation):
    """Any op that is not ours. Each name has its own subclass, from `host_op`."""

    traits = traits_def()
    property_text = ""
    attribute_text = ""

    def get(self, key: str) -> str | None:
        """A property or attribute, as text."""
        return syntax.entries(self.property_text).get(key, syntax.entries(self.attribute_text).get(key))

    def integers(self, key: str) -> list[int]:
        return syntax.integers(self.get(key) or "")

    def string(self, key: str) -> str:
        return syntax.unquote(self.get(key) or '""')


@cache
def host_op(name: str) -> type[HostOp]:
    return type("HostOp", (HostOp,), {"name": name})


def location(owner: Any) -> str:
    """The source location of an op or block argument, as text such as `#loc3`."""
    return cast(str, getattr(owner, "source", "unknown"))


def locate(owner: Any, text: str) -> None:
    owner.source = text


def producer(value: SSAValue, *names: str) -> HostOp | None:
    """The host op that defines `value`, if it has one of these names."""
    if isinstance(value, OpResult) and value.op.name in names:
        return cast(HostOp, value.op)
    return None


def symbol_of(op: Operation | None) -> str:
    """The function that a `tt.extern_elementwise` calls. Empty for any other op."""
    return cast(HostOp, op).string("symbol") if op and op.name == "tt.extern_elementwise" else ""


def unconverted(value: SSAValue) -> SSAValue:
    """`value` before any changes of layout."""
    while conversion := producer(value, "ttg.convert_layout"):
        value = conversion.operands[0]
    return value


def constant(value: SSAValue) -> int | None:
    """The integer that every element of `value` is known to equal."""
    while op := producer(value, "tt.splat", "ttg.convert_layout"):
        value = op.operands[0]
    if (op := producer(value, "arith.constant")) and type_of(value).is_integer:
        if literal := re.match(r"(?:dense<)?(true|false|-?\d+)\b", op.get("value") or ""):
            return {"true": 1, "false": 0}[literal[1]] if literal[1].isalpha() else int(literal[1])
    return None


def walk(root: Operation) -> list[Operation]:
    """The ops inside `root`, in program order."""
    ops = []
    for region in root.regions:
        for block in region.blocks:
            op = block.first_op
            while op is not None:
                ops.append(op)
                if op.regions:
                    ops += walk(op)
                op = op.next_op
    return ops


def ancestors(op: Operation) -> Iterator[Operation]:
    """The ops around `op`, innermost first."""
    while parent := op.parent_op():
        yield parent
        op = parent


@dataclass
class Module:
    root: HostOp
    #: The `#alias = ...` lines, by name.
    aliases: dict[str, str]
    #: The folder of source files that are not the user's.
    library: str = "\0"

    @property
    def functions(self) -> dict[str, HostOp]:
        ops = (cast(HostOp, op) for op in self.root.regions[0].block.ops if op.name == "tt.func")
        return {op.string("sym_name"): op for op in ops}

    @property
    def kernel(self) -> HostOp:
        return next(op for op in self.functions.values() if op.string("sym_visibility") != "private")


def callee(call: Operation) -> str:
    symbol = (cast(HostOp, call).get("callee") or "")[1:]
    return syntax.unquote(symbol) if symbol.startswith('"') else symbol


def function_of(op: Operation) -> HostOp:
    return next(cast(HostOp, parent) for parent in ancestors(op) if parent.name == "tt.func")
