"""Integers of a kernel with what is known of them, and conditions that fold when that settles them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from xdsl.ir import SSAValue

from tle_intel._blocks.origins import origins
from triton_tle import ir

#: Settled at compile time, or an `i1` that is the same in every thread.
Condition = bool | SSAValue

_I64 = ir.type_("i64")
#: No rule asks for more trailing zeros than these.
_MOST_ZEROS = 6


def _zeros_of(number: int) -> int:
    return min((number & -number).bit_length() - 1, _MOST_ZEROS) if number else _MOST_ZEROS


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
        return Number(
            build, build.convert(value, "i64", signed=True), zeros=_zeros_of(ir.divisibility(value))
        )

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
        return self.build.compare(predicate, self.value, other.value)

    def __le__(self, other: Number | int) -> Condition:
        that = self._like(other)
        if self.high <= that.low or self.low > that.high:
            return self.high <= that.low
        return self._compare("sle", that)

    def __ge__(self, other: Number | int) -> Condition:
        return self._like(other) <= self

    def equals(self, number: int) -> Condition:
        if self.low == self.high or not self.low <= number <= self.high:
            return self.low == number
        return self._compare("eq", self._like(number))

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


def any_of(build: ir.Builder, *conditions: Condition) -> Condition:
    return _fold(build, "ori", True, conditions)
