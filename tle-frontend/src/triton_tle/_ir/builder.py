"""Creates and erases ops."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import cast

from xdsl.ir import Block, Operation, OpResult, Region, SSAValue

from triton_tle._ir import syntax
from triton_tle._ir.module import Found, locate, location
from triton_tle._ir.ops import arith, scf, tt, ttg
from triton_tle._ir.ops.base import Op, OpaqueOp, opaque_op
from triton_tle._ir.ops.tle import Kind
from triton_tle._ir.types import Type, tensor, type_, type_of


def axis_hints(hints: Mapping[str, Sequence[int]]) -> str:
    """Attributes such as `tt.contiguity`, each with a number for every dimension."""
    return syntax.dictionary(
        {key: f"dense<{list(numbers)}> : tensor<{len(numbers)}xi32>" for key, numbers in hints.items()}
    )


class Builder:
    """Inserts ops before `anchor`, with its source location."""

    def __init__(self, anchor: Operation, where: str | None = None) -> None:
        self.anchor = anchor
        self._where = where or location(anchor)

    @property
    def location(self) -> str:
        return self._where

    def insert(self, op: Found) -> Found:
        locate(op, self._where)
        cast(Block, self.anchor.parent).insert_op_before(op, self.anchor)
        return op

    def opaque(
        self,
        name: str,
        operands: Sequence[SSAValue],
        types: Sequence[Type],
        properties: str = "",
        regions: Sequence[Region] = (),
    ) -> OpaqueOp:
        op = opaque_op(name).make(operands, types, regions)
        op.property_text = properties
        return self.insert(op)

    #: Its name in the first release.
    host = opaque

    def tle(
        self, kind: type[Kind], operands: Sequence[SSAValue], types: Sequence[Type], /, **values: object
    ) -> Kind:
        return self.insert(kind.make(operands, types, values))

    def value(self, name: str, operands: Sequence[SSAValue], result: Type, properties: str = "") -> SSAValue:
        return self.opaque(name, operands, [result], properties).results[0]

    def full(self, number: int, like: Type) -> SSAValue:
        literal = ("false", "true")[number] if like.element == "i1" else str(number)
        if like.shape:
            literal = f"dense<{literal}> : {like.data}"
        elif like.element != "i1":
            literal += f" : {like.data}"
        return self.value(arith.Constant.name, [], like, f"value = {literal}")

    def range(self, like: Type) -> SSAValue:
        """The numbers from 0 on, as a vector."""
        return self.value(tt.MakeRange.name, [], like, f"end = {like.size} : i32, start = 0 : i32")

    def _like(self, operand: SSAValue | int, other: SSAValue) -> SSAValue:
        return self.full(operand, type_of(other)) if isinstance(operand, int) else operand

    def arith(self, name: str, left: SSAValue, right: SSAValue | int) -> SSAValue:
        return self.value(f"arith.{name}", [left, self._like(right, left)], type_of(left))

    def compare(self, predicate: str, left: SSAValue, right: SSAValue | int) -> SSAValue:
        operands, properties = (
            [left, self._like(right, left)],
            f"predicate = {arith.PREDICATES.index(predicate)} : i64",
        )
        return self.value(arith.Compare.name, operands, type_of(left).of("i1"), properties)

    def select(self, condition: SSAValue, then: SSAValue, otherwise: SSAValue) -> SSAValue:
        return self.value(arith.Select.name, [condition, then, otherwise], type_of(then))

    def convert(self, value: SSAValue, element: str, signed: bool = False) -> SSAValue:
        """Keep the bits: reinterpret them, or extend or truncate an integer."""
        source, target = type_of(value), type_of(value).of(element)
        if source is target:
            return value
        if source.pointee:
            return self.convert(self.value(tt.PtrToInt.name, [value], source.of("i64")), element)
        if target.pointee:
            return self.value(tt.IntToPtr.name, [self.convert(value, "i64")], target)
        if source.bits == target.bits:
            return self.value(tt.Bitcast.name, [value], target)
        if not source.is_integer:
            return self.convert(self.as_integer(value), element)
        if not target.is_integer:
            return self.convert(self.convert(value, f"i{target.bits}"), element)
        resize = "trunci" if target.bits < source.bits else "extsi" if signed else "extui"
        return self.value(f"arith.{resize}", [value], target)

    def as_integer(self, value: SSAValue) -> SSAValue:
        return self.convert(value, f"i{type_of(value).bits}")

    def in_layout(self, value: SSAValue, encoding: str) -> SSAValue:
        source = type_of(value)
        if source.encoding == encoding:
            return value
        return self.value(ttg.ConvertLayout.name, [value], source.encoded(encoding))

    def reshaped(self, name: str, value: SSAValue, shape: Sequence[int], properties: str = "") -> SSAValue:
        """Apply `tt.reshape`, `tt.broadcast` or the like, unless the shape is already right."""
        source = type_of(value)
        if source.shape == tuple(shape):
            return value
        return self.value(name, [value], tensor(tuple(shape), source.element), properties)

    def splat(self, value: SSAValue, shape: Sequence[int]) -> SSAValue:
        return self.reshaped(tt.Splat.name, value, shape)

    def broadcast(self, value: SSAValue, shape: Sequence[int]) -> SSAValue:
        return self.reshaped(tt.Broadcast.name, value, shape)

    def expand_dims(self, value: SSAValue, axis: int) -> SSAValue:
        shape = type_of(value).shape
        return self.reshaped(
            tt.ExpandDims.name, value, (*shape[:axis], 1, *shape[axis:]), f"axis = {axis} : i32"
        )

    def assert_(self, condition: SSAValue, message: str) -> None:
        self.opaque(tt.Assert.name, [condition], [], f"message = {syntax.quote(message)}")

    def branch(self, condition: SSAValue, types: Sequence[Type] = ()) -> OpaqueOp:
        """An `scf.if`. Each side is a lone terminator, which has yet to be given its values."""
        sides = [Region(Block([scf.Yield.create()])) for _ in range(2)]
        return self.opaque(scf.If.name, [condition], types, regions=sides)

    def extern(
        self, symbol: str, operands: Sequence[SSAValue], result: Type, pure: bool, path: str = ""
    ) -> SSAValue:
        return self.value(tt.Extern.name, operands, result, _extern(symbol, pure, path))

    def reduce(self, value: SSAValue, axis: int, name: str, properties: str = "") -> SSAValue:
        """Combine the elements along `axis` with the binary op `name`."""
        return self.along(tt.Reduce.name, value, axis, name, properties)

    def stand_in(self, kind: str, value: SSAValue, axis: int, symbol: str) -> SSAValue:
        """A `tt.reduce` or a `tt.scan` that never runs, and is found again by its combiner, `symbol`."""
        return self.along(kind, value, axis, tt.Extern.name, _extern(symbol, True, ""))

    def along(self, kind: str, value: SSAValue, axis: int, name: str, properties: str = "") -> SSAValue:
        """A `tt.reduce` or a `tt.scan` with the binary op `name`."""
        source = type_of(value)
        scalar = type_(source.element)
        body = Block(arg_types=[scalar, scalar])
        combine = opaque_op(name).create(operands=body.args, result_types=[scalar])
        combine.property_text = properties
        body.add_ops([combine, opaque_op(f"{kind}.return").create(operands=combine.results)])
        result, own = source, f"axis = {axis} : i32"
        if kind == tt.Reduce.name:
            result = tensor(source.shape[:axis] + source.shape[axis + 1 :], source.element)
        else:
            own += ", reverse = false"
        return self.opaque(kind, [value], [result], own, [Region(body)]).results[0]


def _extern(symbol: str, pure: bool, path: str) -> str:
    path, symbol = syntax.quote(path), syntax.quote(symbol)
    return f'libname = "", libpath = {path}, pure = {str(pure).lower()}, symbol = {symbol}'


def replace(op: Operation, values: Sequence[SSAValue] = ()) -> None:
    """Give the op's users `values` instead, and erase it with whatever only it needed."""
    for result, value in zip(op.results, values, strict=False):
        result.replace_all_uses_with(value)
    operands = list(op.operands)
    erase(op)
    erase_unused(operands)


def erase(op: Operation) -> None:
    """Only this op, which must have no users."""
    cast(Block, op.parent).erase_op(op)


def detach(op: Operation) -> None:
    """Take the op out of its block. It still uses its operands."""
    cast(Block, op.parent).detach_op(op)


def erase_unused(values: Iterable[SSAValue]) -> None:
    pending = list(values)
    while pending:
        value = pending.pop()
        if not isinstance(value, OpResult) or value.first_use is not None or value.op.parent is None:
            continue
        op = value.op
        if isinstance(op, Op) and op.is_erasable and all(result.first_use is None for result in op.results):
            pending += op.operands
            erase(op)
