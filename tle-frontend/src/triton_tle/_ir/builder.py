"""Creates and erases ops."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar, cast

from xdsl.ir import Block, Operation, OpResult, Region, SSAValue

from triton_tle._ir import syntax
from triton_tle._ir.dialect import LoadOp, Op
from triton_tle._ir.host import HostOp, Type, host_op, locate, location, tensor, type_, type_of

AnyOp = TypeVar("AnyOp", bound=Operation)

_PREDICATES = {"eq": 0, "ne": 1, "ult": 6}
_PURE = frozenset(
    [
        "tt.addptr",
        "tt.bitcast",
        "tt.broadcast",
        "tt.expand_dims",
        "tt.int_to_ptr",
        "tt.make_range",
        "tt.ptr_to_int",
        "tt.reduce",
        "tt.reshape",
        "tt.splat",
        "tt.trans",
        "ttg.convert_layout",
    ]
)


class Builder:
    """Inserts ops before `anchor`, with its source location."""

    def __init__(self, anchor: Operation, where: str | None = None) -> None:
        self.anchor = anchor
        self._where = where or location(anchor)

    def insert(self, op: AnyOp) -> AnyOp:
        locate(op, self._where)
        cast(Block, self.anchor.parent).insert_op_before(op, self.anchor)
        return op

    def host(
        self,
        name: str,
        operands: Sequence[SSAValue],
        types: Sequence[Type],
        properties: str = "",
        regions: Sequence[Region] = (),
    ) -> HostOp:
        op = host_op(name).create(operands=operands, result_types=types, regions=regions)
        op.property_text = properties
        return self.insert(op)

    def tle(
        self, kind: type[Op], operands: Sequence[SSAValue], types: Sequence[Type], /, **values: Any
    ) -> Op:
        return self.insert(kind.make(operands, types, values))

    def value(self, name: str, operands: Sequence[SSAValue], result: Type, properties: str = "") -> SSAValue:
        return self.host(name, operands, [result], properties).results[0]

    def full(self, number: int, like: Type) -> SSAValue:
        literal = ("false", "true")[number] if like.element == "i1" else str(number)
        if like.shape:
            literal = f"dense<{literal}> : {like.data}"
        elif like.element != "i1":
            literal += f" : {like.data}"
        return self.value("arith.constant", [], like, f"value = {literal}")

    def _like(self, operand: SSAValue | int, other: SSAValue) -> SSAValue:
        return self.full(operand, type_of(other)) if isinstance(operand, int) else operand

    def arith(self, name: str, left: SSAValue, right: SSAValue | int) -> SSAValue:
        return self.value(f"arith.{name}", [left, self._like(right, left)], type_of(left))

    def compare(self, predicate: str, left: SSAValue, right: SSAValue | int) -> SSAValue:
        properties = f"predicate = {_PREDICATES[predicate]} : i64"
        return self.value("arith.cmpi", [left, self._like(right, left)], type_of(left).of("i1"), properties)

    def select(self, condition: SSAValue, then: SSAValue, otherwise: SSAValue) -> SSAValue:
        return self.value("arith.select", [condition, then, otherwise], type_of(then))

    def convert(self, value: SSAValue, element: str, signed: bool = False) -> SSAValue:
        """Keep the bits: reinterpret them, or extend or truncate an integer."""
        source, target = type_of(value), type_of(value).of(element)
        if source is target:
            return value
        if source.pointee:
            return self.convert(self.value("tt.ptr_to_int", [value], source.of("i64")), element)
        if target.pointee:
            return self.value("tt.int_to_ptr", [self.convert(value, "i64")], target)
        if source.bits == target.bits:
            return self.value("tt.bitcast", [value], target)
        if not source.is_integer:
            return self.convert(self.as_integer(value), element)
        if not target.is_integer:
            return self.convert(self.convert(value, f"i{target.bits}"), element)
        resize = "trunci" if target.bits < source.bits else "extsi" if signed else "extui"
        return self.value(f"arith.{resize}", [value], target)

    def as_integer(self, value: SSAValue) -> SSAValue:
        return self.convert(value, f"i{type_of(value).bits}")

    def reshaped(self, name: str, value: SSAValue, shape: Sequence[int], properties: str = "") -> SSAValue:
        """Apply `tt.splat`, `tt.reshape` or the like, unless the shape is already right."""
        source = type_of(value)
        if source.shape == tuple(shape):
            return value
        return self.value(name, [value], tensor(tuple(shape), source.element), properties)

    def extern(
        self, symbol: str, operands: Sequence[SSAValue], result: Type, pure: bool, path: str = ""
    ) -> SSAValue:
        properties = (
            f'libname = "", libpath = {syntax.quote(path)}, pure = {str(pure).lower()}, '
            f"symbol = {syntax.quote(symbol)}"
        )
        return self.value("tt.extern_elementwise", operands, result, properties)

    def reduce(self, value: SSAValue, axis: int, name: str, properties: str = "") -> SSAValue:
        """Combine the elements along `axis` with the binary op `name`."""
        return self._along("tt.reduce", value, axis, name, properties)

    def stand_in(self, kind: str, value: SSAValue, axis: int, symbol: str) -> SSAValue:
        """A `tt.reduce` or a `tt.scan` that never runs, and is found again by its combiner, `symbol`."""
        combine = f'libname = "", libpath = "", pure = true, symbol = "{symbol}"'
        return self._along(kind, value, axis, "tt.extern_elementwise", combine)

    def _along(self, kind: str, value: SSAValue, axis: int, name: str, properties: str) -> SSAValue:
        source = type_of(value)
        scalar = type_(source.element)
        body = Block(arg_types=[scalar, scalar])
        combine = host_op(name).create(operands=body.args, result_types=[scalar])
        combine.property_text = properties
        body.add_ops([combine, host_op(f"{kind}.return").create(operands=combine.results)])
        result, own = source, f"axis = {axis} : i32"
        if kind == "tt.reduce":
            result = tensor(source.shape[:axis] + source.shape[axis + 1 :], source.element)
        else:
            own += ", reverse = false"
        return self.host(kind, [value], [result], own, [Region(body)]).results[0]


def is_pure(op: Operation) -> bool:
    if op.name == "tt.extern_elementwise":
        return cast(HostOp, op).get("pure") == "true"
    return op.name in _PURE or op.name.startswith(("arith.", "math."))


def replace(op: Operation, values: Sequence[SSAValue] = ()) -> None:
    """Give the op's users `values` instead, and erase it with whatever only it needed."""
    for result, value in zip(op.results, values, strict=False):
        result.replace_all_uses_with(value)
    operands = list(op.operands)
    cast(Block, op.parent).erase_op(op)
    erase_unused(operands)


def detach(op: Operation) -> None:
    """Take the op out of its block. It still uses its operands."""
    cast(Block, op.parent).detach_op(op)


def _only_gives_results(op: Operation) -> bool:
    # Triton converts some layouts by a copy to shared memory and a load from it.
    converts = op.name == "ttg.local_load" or (op.name == "ttg.local_alloc" and bool(op.operands))
    return is_pure(op) or isinstance(op, LoadOp) or converts


def erase_unused(values: Iterable[SSAValue]) -> None:
    pending = list(values)
    while pending:
        value = pending.pop()
        if not isinstance(value, OpResult) or value.first_use is not None or value.op.parent is None:
            continue
        op = value.op
        if _only_gives_results(op) and all(result.first_use is None for result in op.results):
            pending += op.operands
            value.op.parent.erase_op(op)
