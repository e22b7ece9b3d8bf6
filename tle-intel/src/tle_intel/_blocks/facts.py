"""Integers of a kernel with what is known of them, and conditions that fold when that settles them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

from xdsl.ir import BlockArgument, SSAValue

from tle_intel._blocks.flow import holder, incoming, origins, reach
from triton_tle import ir

#: Settled at compile time, or an `i1` that is the same in every thread.
Condition = bool | SSAValue

_I64 = ir.type_("i64")
#: No rule asks for more trailing zeros than these.
_MOST_ZEROS = 6
_KEEP_LOW_BITS = (
    "arith.extsi",
    "arith.extui",
    "arith.trunci",
    "tt.bitcast",
    "tt.int_to_ptr",
    "tt.ptr_to_int",
)
_SUMS = ("arith.addi", "arith.subi", "arith.minsi", "arith.maxsi")
_EQUAL, _AT_MOST = "predicate = 0 : i64", "predicate = 3 : i64"


def _zeros_of(number: int) -> int:
    return min((number & -number).bit_length() - 1, _MOST_ZEROS) if number else _MOST_ZEROS


def _inputs(value: SSAValue) -> Sequence[SSAValue]:
    op = holder(value)
    if op.name in (*_KEEP_LOW_BITS, *_SUMS, "arith.muli", "tt.addptr"):
        return op.operands
    if op.name == "scf.for" and not incoming(value):  # Its counter: a start and some steps.
        return [op.operands[0], op.operands[2]]
    return incoming(value)


def _promised_zeros(value: SSAValue) -> int:
    """By a constant, `tl.multiple_of`, or Triton's specialisation of an argument."""
    op = cast(ir.HostOp, holder(value))
    if (number := ir.constant(value)) is not None:
        return _zeros_of(number)
    hint = None
    if not isinstance(value, BlockArgument):
        hint = op.get("tt.divisibility") if len(op.results) == 1 else None
    elif op.name == "tt.func" and value.owner is op.regions[0].blocks[0] and (hints := op.get("arg_attrs")):
        hint = ir.syntax.entries(ir.syntax.split(hints[1:-1])[value.index][1:-1]).get("tt.divisibility")
    return _zeros_of(ir.syntax.integers(hint)[0]) if hint else 0


def _trailing_zeros(value: SSAValue) -> int:
    """How many low bits are certainly zero. A loop's values start with all, and lose them until stable."""
    zeros = dict.fromkeys(reach(value, _inputs), _MOST_ZEROS)

    def derive(value: SSAValue) -> int:
        found, name = [zeros[source] for source in _inputs(value)], holder(value).name
        if name == "tt.addptr":
            found[1] += _zeros_of(cast(ir.Type, ir.type_of(value).pointee).bytes)
        derived = sum(found) if name == "arith.muli" else min(found, default=0)
        return min(max(derived, _promised_zeros(value)), _MOST_ZEROS)

    changed = True
    while changed:
        changed = False
        for each in reversed(zeros):
            before, zeros[each] = zeros[each], derive(each)
            changed |= zeros[each] != before
    return zeros[value]


def constant(value: SSAValue) -> int | None:
    numbers = {ir.constant(origin) for origin in origins(value, "arith.extsi")}
    return numbers.pop() if len(numbers) == 1 else None


@dataclass(frozen=True)
class Number:
    """An `i64`, its bounds, and how many of its low bits are zero."""

    build: ir.Builder
    value: SSAValue
    low: int = -(2**63)
    high: int = 2**63 - 1
    zeros: int = 0

    @staticmethod
    def of(build: ir.Builder, value: SSAValue | int) -> Number:
        number = value if isinstance(value, int) else constant(value)
        if number is not None:
            return Number(build, build.full(number, _I64), number, number, _zeros_of(number))
        assert isinstance(value, SSAValue)
        return Number(build, build.convert(value, "i64", signed=True), zeros=_trailing_zeros(value))

    def _like(self, other: Number | int) -> Number:
        return other if isinstance(other, Number) else Number.of(self.build, other)

    def _make(self, name: str, other: Number, low: int, high: int, zeros: int) -> Number:
        result = Number(self.build, self.build.arith(name, self.value, other.value), zeros=zeros)
        return replace(result, low=low, high=high) if result.low <= low and high <= result.high else result

    def __add__(self, other: Number | int) -> Number:
        that = self._like(other)
        return self._make(
            "addi", that, self.low + that.low, self.high + that.high, min(self.zeros, that.zeros)
        )

    def __sub__(self, other: Number | int) -> Number:
        that = self._like(other)
        return self._make(
            "subi", that, self.low - that.high, self.high - that.low, min(self.zeros, that.zeros)
        )

    def __mul__(self, power: int) -> Number:
        """This and the next two take a power of two."""
        zeros = self.zeros + _zeros_of(power)
        return self._make("muli", self._like(power), self.low * power, self.high * power, zeros)

    def __floordiv__(self, power: int) -> Number:
        shift = power.bit_length() - 1
        zeros = max(self.zeros - shift, 0)
        return self._make("shrsi", self._like(shift), self.low >> shift, self.high >> shift, zeros)

    def __mod__(self, power: int) -> Number:
        if self.low == self.high or 1 << self.zeros >= power:
            return self._like(self.low % power if self.low == self.high else 0)
        return self._make("andi", self._like(power - 1), 0, power - (1 << self.zeros), self.zeros)

    def clamp(self, low: int, high: int) -> Number:
        return Number(self.build, self.build.arith("minsi", self.build.arith("maxsi", self.value, low), high))

    def _compare(self, predicate: str, other: Number) -> SSAValue:
        return self.build.value("arith.cmpi", [self.value, other.value], ir.type_("i1"), predicate)

    def __le__(self, other: Number | int) -> Condition:
        that = self._like(other)
        if self.high <= that.low or self.low > that.high:
            return self.high <= that.low
        return self._compare(_AT_MOST, that)

    def __ge__(self, other: Number | int) -> Condition:
        return self._like(other) <= self

    def equals(self, number: int) -> Condition:
        if self.low == self.high or not self.low <= number <= self.high:
            return self.low == number
        return self._compare(_EQUAL, self._like(number))

    def is_multiple(self, power: int) -> Condition:
        return (self % power).equals(0)


def _fold(build: ir.Builder, name: str, settles: bool, conditions: Sequence[Condition]) -> Condition:
    if any(condition is settles for condition in conditions):
        return settles
    result: Condition = not settles
    for condition in conditions:
        if not isinstance(condition, bool):
            result = condition if isinstance(result, bool) else build.arith(name, result, condition)
    return result


def every(build: ir.Builder, *conditions: Condition) -> Condition:
    return _fold(build, "andi", False, conditions)


def either(build: ir.Builder, *conditions: Condition) -> Condition:
    return _fold(build, "ori", True, conditions)
