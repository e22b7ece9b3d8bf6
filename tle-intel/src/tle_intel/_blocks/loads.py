"""A load of a 2-D block, and the same load in plain tensor operations."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.ir import SSAValue

from tle_intel._blocks.fields import PADS_WITH_NAN, Fields
from tle_intel._blocks.numbers import Condition, constant
from triton_tle import ir

_HINTS = ("cache", "evict", "isVolatile")
_NANS = {
    "f64": 0x7FF8 << 48,
    "f32": 0x7FC00000,
    "f16": 0x7E00,
    "bf16": 0x7FC0,
    "f8E5M2": 0x7E,
    "f8E4M3FN": 0x7F,
}
_NANS |= {"f8E5M2FNUZ": -128, "f8E4M3FNUZ": -128}


def is_block_load(op: ir.HostOp) -> bool:
    loads_block = op.name == "tt.load" and ir.type_of(op.operands[0]).is_block_pointer
    return loads_block or op.name == "tt.descriptor_load"


@dataclass
class Load:
    op: ir.HostOp
    fields: Fields

    @property
    def type(self) -> ir.Type:
        return ir.type_of(self.op.results[0])

    @property
    def of_descriptor(self) -> bool:
        return self.op.name == "tt.descriptor_load"

    def field(self, name: str) -> SSAValue:
        if self.of_descriptor and name.startswith("offset"):
            return self.op.operands[1 + int(name[-1])]
        return self.fields.get(self.op.operands[0], name, self.type.element)

    def flag(self, name: str) -> Condition:
        number = constant(self.field(name))
        return self.field(name) if number is None else bool(number)

    @property
    def checked(self) -> Sequence[int]:
        return (0, 1) if self.of_descriptor else self.op.integers("boundaryCheck")

    @property
    def pads_with_nan(self) -> Condition:
        if self.type.is_integer or not self.checked:
            return False
        return self.flag("nan") if self.of_descriptor else self.op.get("padding") == PADS_WITH_NAN

    def _spread(self, build: ir.Builder, value: SSAValue) -> SSAValue:
        return build.broadcast(value, self.type.shape)

    def _like(self, build: ir.Builder, name: str, indices: SSAValue) -> SSAValue:
        scalar = build.convert(self.field(name), "i64", signed=True)
        return build.splat(scalar, ir.type_of(indices).shape)

    def _indices(self, build: ir.Builder, dim: int) -> SSAValue:
        """A column or a row of them."""
        steps = build.range(ir.tensor((self.type.shape[dim],), "i32"))
        steps = build.convert(build.expand_dims(steps, 1 - dim), "i64")
        return build.arith("addi", steps, self._like(build, f"offset{dim}", steps))

    def _inside(self, build: ir.Builder) -> SSAValue:
        mask = build.full(1, self.type.of("i1"))
        for dim in self.checked:
            indices = self._indices(build, dim)
            bounds = {
                "sge": build.full(0, ir.type_of(indices)),
                "slt": self._like(build, f"size{dim}", indices),
            }
            for predicate, bound in bounds.items():
                holds = build.compare(predicate, indices, bound)
                mask = build.arith("andi", mask, self._spread(build, holds))
        return mask

    def _padding(self, build: ir.Builder) -> SSAValue:
        """Of the load's type. The NaN is the quiet one, as in Triton's own lowering."""
        bits, nan = self.type.of(f"i{self.type.bits}"), self.pads_with_nan
        padding = build.full(_NANS[self.type.element] if nan is not False else 0, bits)
        if not isinstance(nan, bool):
            padding = build.select(nan, padding, build.full(0, bits))
        return build.convert(padding, self.type.element)

    def padded(self, build: ir.Builder, read: SSAValue) -> SSAValue:
        """A block read gives zeros outside the matrix."""
        if self.pads_with_nan is False:
            return read
        return build.select(self._inside(build), read, self._padding(build))

    def ordinary(self, build: ir.Builder) -> SSAValue:
        pointers = build.splat(self.field("base"), self.type.shape)
        for dim in (0, 1):
            indices = self._indices(build, dim)
            steps = self._spread(
                build, build.arith("muli", indices, self._like(build, f"stride{dim}", indices))
            )
            pointers = build.value("tt.addptr", [pointers, steps], ir.type_of(pointers))
        operands = [pointers, self._inside(build), self._padding(build)]
        properties = {key: cast(str, self.op.get(key)) for key in _HINTS if self.op.get(key)}
        properties["operandSegmentSizes"] = "array<i32: 1, 1, 1>"
        return build.value("tt.load", operands, self.type, ir.syntax.dictionary(properties))
