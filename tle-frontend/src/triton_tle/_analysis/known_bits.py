"""Which bits of an access's offsets are known: what tells a rectangle's place, and two rectangles apart."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from xdsl.ir import SSAValue

from triton_tle._analysis.axis_analysis import Sources
from triton_tle._analysis.axis_info import ANY, AxisInfo, divisor
from triton_tle._ir.module import constant, holder
from triton_tle._ir.ops import tt
from triton_tle._ir.ops.shared import AccessOp, AllocOp
from triton_tle._ir.types import Type, type_of
from triton_tle._shapes import is_power_of_two

#: An offset that takes more steps than this to compute is known only by its divisibility.
_DEEPEST = 64


class Congruence(NamedTuple):
    """A number that leaves `residue` when it is divided by `modulus`, a power of two."""

    residue: int
    modulus: int

    @staticmethod
    def of(residue: int, *moduli: int) -> Congruence:
        modulus = min((ANY, *moduli))
        return Congruence(residue % modulus, modulus)

    def plus(self, other: Congruence) -> Congruence:
        return self.of(self.residue + other.residue, self.modulus, other.modulus)

    def times(self, other: Congruence) -> Congruence:
        mixed = divisor(self.residue * other.modulus), divisor(other.residue * self.modulus)
        return self.of(self.residue * other.residue, self.modulus * other.modulus, *mixed)

    def join(self, other: Congruence) -> Congruence:
        return self.of(self.residue, self.modulus, other.modulus, divisor(self.residue - other.residue))


class FirstElements:
    """The congruence of each tensor's first element. A local pointer counts from the start of its buffer."""

    def __init__(self, known: Mapping[SSAValue, AxisInfo], sources: Sources) -> None:
        self._known, self._sources = known, sources
        self._found: dict[SSAValue, Congruence] = {}

    def of(self, value: SSAValue, depth: int = _DEEPEST) -> Congruence:
        if value not in self._found:
            # This stands while the value is being worked out, and so cuts the cycle of a loop.
            divides = self._found[value] = Congruence(
                0, self._known[value].first if value in self._known else 1
            )
            if depth and (derived := self._derive(value, depth - 1)):
                self._found[value] = max(derived, divides, key=lambda each: each.modulus)
        return self._found[value]

    def _derive(self, value: SSAValue, depth: int) -> Congruence | None:
        op, kind = holder(value), type_of(value)
        if chosen_from := self._sources(value):
            return reduce(Congruence.join, (self.of(source, depth) for source in chosen_from))
        if isinstance(op, AllocOp):
            return Congruence.of(0)
        if 0 < kind.bits < 32 or value not in op.results:
            return None
        if (number := op.start if isinstance(op, tt.MakeRange) else constant(value)) is not None:
            return Congruence.of(number)
        if (isinstance(op, tt.Shaping) and not op.may_reorder) or (
            isinstance(op, tt.Bitcast) and kind.pointee
        ):
            return self.of(op.operands[0], depth)
        if isinstance(op, tt.AddPtr) and kind.pointee:
            base, offset = (self.of(operand, depth) for operand in op.operands)
            return base.plus(offset.times(Congruence.of(kind.pointee.bytes)))
        match op.name.removeprefix("arith."), [self.of(operand, depth) for operand in op.operands[:2]]:
            case "addi", [left, right]:
                return left.plus(right)
            case "muli", [left, right]:
                return left.times(right)
            case "extsi" | "trunci", [whole]:
                return whole
        return None


def describe_block(pointer: Type, width: int, info: AxisInfo, first: Congruence) -> dict[str, object]:
    """The properties `block` and `known`, if each bit of an element's index is one bit of its offset."""
    varying = width - 1
    for axis, size in zip(info.axes, pointer.shape, strict=True):
        bits = axis.stride * (size - 1)
        if size > 1 and (
            axis.run < size or axis.stride <= 0 or not is_power_of_two(axis.stride) or bits & varying
        ):
            return {}
        varying |= bits
    if varying >= first.modulus or varying & first.residue:
        return {}
    return {
        "block": [axis.stride for axis in info.axes],
        "known": (first.modulus - 1 & ~varying, first.residue),
    }


def are_apart(one: Sequence[int] | None, other: Sequence[int] | None) -> bool:
    """Whether two accesses to one buffer, with these `known` bits, have no byte in common."""
    return bool(one and other and (one[1] ^ other[1]) & one[0] & other[0])


class Rectangle(NamedTuple):
    """Rows of adjacent elements, `pitch` bytes apart. Its corner is aligned to its sizes."""

    rows: int
    row_bytes: int
    pitch: int


def rectangle(op: AccessOp) -> Rectangle | None:
    kind = op.data_type
    dims = [(size, stride) for size, stride in zip(kind.shape, op.block or (), strict=False) if size > 1]
    if op.known is None or len(dims) < 2 or dims[-1][1] != kind.bytes:
        return None
    rows, pitch = 1, dims[-2][1]
    for size, stride in reversed(dims[:-1]):
        if stride != rows * pitch:
            return None
        rows *= size
    return Rectangle(rows, dims[-1][0] * kind.bytes, pitch)
