"""One thread's code for a sub-group's instructions, and the layout anchors that keep their layouts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import cast

from xdsl.ir import Operation, SSAValue

from tle_intel._xe.shares import Share
from triton_tle import ir

I32 = ir.type_("i32")

_CONVERGENT = (
    'intrin = "llvm.amdgcn.sched.barrier", op_bundle_sizes = array<i32>, '
    "operandSegmentSizes = array<i32: 1, 0>"
)


def vector(length: int, element: str) -> ir.Type:
    return ir.type_(f"vector<{length}x{element}>")


def anchored(build: ir.Builder, value: SSAValue) -> SSAValue:
    """Through a reshape that changes nothing. Triton keeps its layout, and spreads it to what follows."""
    return build.value("tt.reshape", [value], ir.type_of(value), "allow_reorder, efficient_layout")


def is_anchor(op: Operation) -> bool:
    return op.name == "tt.reshape" and cast(ir.HostOp, op).get("efficient_layout") is not None


class Thread(ir.ThreadBuilder):
    def call(self, symbol: str, arguments: Sequence[SSAValue], result: ir.Type) -> SSAValue:
        """Of a function that all lanes of the sub-group must reach together.

        Triton's analyses abort on a declared function, so the call travels as assembly that names it.
        Assembly is not convergent. The scheduling hint beside it is, and is dropped in the end.
        """
        self.host("llvm.call_intrinsic", [self.constant(0)], [], _CONVERGENT)
        return self.assembly(symbol, ",".join(["=v", *"v" * len(arguments)]), arguments, [result])[0]

    def unpack(self, matrix: SSAValue, share: Share, element: str) -> dict[tuple[int, ...], SSAValue]:
        """The bits of this thread's elements, as `element`, by where the first lane has them."""
        matrix = self.convert(self.in_layout(matrix, share.encoding), element)
        fields = self.opened(matrix, [element] * share.register_count)
        return {place: self.field(fields, index, element) for index, place in enumerate(share.elements)}

    def pack(
        self, scalars: Mapping[tuple[int, ...], SSAValue], share: Share, shape: Sequence[int]
    ) -> SSAValue:
        like = ir.tensor(tuple(shape), ir.type_of(scalars[0, 0]).data, share.encoding)
        return anchored(self, self.from_registers([scalars[place] for place in share.elements], like))
