"""One thread's code, inside Triton's IR. Casts to and from the struct of its elements cancel later."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import cast

from xdsl.ir import Operation, SSAValue

from tle_intel._blocks.rules import Pair
from tle_intel._xe.shares import Share
from triton_tle import ir

I32 = ir.type_("i32")

_CAST = "builtin.unrealized_conversion_cast"
_CONVERGENT = (
    'intrin = "llvm.amdgcn.sched.barrier", op_bundle_sizes = array<i32>, '
    "operandSegmentSizes = array<i32: 1, 0>"
)


def vector(length: int, element: str) -> ir.Type:
    return ir.type_(f"vector<{length}x{element}>")


def _struct(element: str, share: Share) -> ir.Type:
    return ir.type_(f"!llvm.struct<({', '.join([element] * len(share.elements))})>")


def relayout(build: ir.Builder, value: SSAValue, encoding: str) -> SSAValue:
    type_ = ir.type_of(value)
    if type_.encoding == encoding:
        return value
    return build.value("ttg.convert_layout", [value], ir.tensor(type_.shape, type_.element, encoding))


def anchored(build: ir.Builder, value: SSAValue) -> SSAValue:
    """Through a reshape that changes nothing. Triton keeps its layout, and spreads it to what follows."""
    return build.value("tt.reshape", [value], ir.type_of(value), "allow_reorder, efficient_layout")


def is_anchor(op: Operation) -> bool:
    return op.name == "tt.reshape" and cast(ir.HostOp, op).get("efficient_layout") is not None


class Thread(ir.Builder):
    def __init__(self, anchor: Operation) -> None:
        super().__init__(anchor)
        self._numbers: dict[int, SSAValue] = {}

    def number(self, number: int) -> SSAValue:
        if number not in self._numbers:
            self._numbers[number] = self.full(number, I32)
        return self._numbers[number]

    def call(self, symbol: str, arguments: Sequence[SSAValue], result: ir.Type) -> SSAValue:
        """Of a function that all lanes of the sub-group must reach together.

        Triton's analyses abort on a declared function, so the call travels as assembly that names it.
        Assembly is not convergent. The scheduling hint beside it is, and is dropped in the end.
        """
        self.host("llvm.call_intrinsic", [self.number(0)], [], _CONVERGENT)
        constraints = ",".join(["=v", *"v" * len(arguments)])
        properties = f'asm_string = "{symbol}", constraints = "{constraints}", has_side_effects'
        return self.value("llvm.inline_asm", arguments, result, properties)

    def join(self, scalars: Sequence[SSAValue], result: ir.Type) -> SSAValue:
        """The vector with the bits of `scalars`."""
        type_ = vector(len(scalars), ir.type_of(scalars[0]).data)
        whole = self.value("llvm.mlir.undef", [], type_)
        for index, scalar in enumerate(scalars):
            whole = self.value("llvm.insertelement", [whole, scalar, self.number(index)], type_)
        return whole if type_ is result else self.value("llvm.bitcast", [whole], result)

    def parts(self, whole: SSAValue, length: int, element: str) -> list[SSAValue]:
        """The bits of a vector, as `length` scalars."""
        if ir.type_of(whole) is not vector(length, element):
            whole = self.value("llvm.bitcast", [whole], vector(length, element))
        type_ = ir.type_(element)
        return [self.value("llvm.extractelement", [whole, self.number(i)], type_) for i in range(length)]

    def unpack(self, matrix: SSAValue, share: Share, element: str) -> dict[Pair, SSAValue]:
        """The bits of this thread's elements, as `element`, by where the first lane has them."""
        matrix = self.convert(relayout(self, matrix, share.encoding), element)
        fields = self.value(_CAST, [matrix], _struct(element, share))
        return {
            place: self.value("llvm.extractvalue", [fields], ir.type_(element), f"position = array<i64: {i}>")
            for i, place in enumerate(share.elements)
        }

    def pack(self, scalars: Mapping[Pair, SSAValue], share: Share, shape: Sequence[int]) -> SSAValue:
        element = ir.type_of(scalars[0, 0]).data
        fields = self.value("llvm.mlir.undef", [], _struct(element, share))
        for index, place in enumerate(share.elements):
            position = f"position = array<i64: {index}>"
            fields = self.value("llvm.insertvalue", [fields, scalars[place]], ir.type_of(fields), position)
        return anchored(self, self.value(_CAST, [fields], ir.tensor(tuple(shape), element, share.encoding)))
