"""The lattice of the axis analysis: what is known of the elements of an integer or pointer tensor."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

#: Stands for the divisibility of zero.
ANY = 1 << 30

Bounds = tuple[int, int] | None


def divisor(number: int) -> int:
    """The largest power of two that divides `number`."""
    return min(number & -number, ANY) or ANY


class Axis(NamedTuple):
    """Along a dimension, each aligned `run` of elements grows by `stride` from a multiple of `start`."""

    run: int
    stride: int
    start: int

    def cut(self, run: int) -> Axis:
        """What follows for runs of this shorter length."""
        return (
            self if run >= self.run else Axis(run, self.stride, min(self.start, divisor(self.stride * run)))
        )

    @property
    def constancy(self) -> int:
        return 1 if self.stride else self.run


class AxisInfo(NamedTuple):
    """Like Triton's own, with strides and bounds. Divisors are powers of two.

    A local pointer counts in bytes from the start of its buffer.
    """

    axes: tuple[Axis, ...]
    #: Divides every element.
    every: int
    #: Divides the first element.
    first: int
    bounds: Bounds

    def uniform(self, shape: tuple[int, ...]) -> bool:
        return all(axis.constancy == size for axis, size in zip(self.axes, shape, strict=True))

    @property
    def constant(self) -> int | None:
        return self.bounds[0] if self.bounds and self.bounds[0] == self.bounds[1] else None

    @property
    def non_negative(self) -> bool:
        return self.bounds is not None and self.bounds[0] >= 0


def make(axes: Iterable[Axis], every: int, first: int, bounds: Bounds) -> AxisInfo:
    every = min(every, ANY)
    tidy = (Axis(run, stride if run > 1 else 0, min(max(start, every), ANY)) for run, stride, start in axes)
    return AxisInfo(tuple(tidy), every, min(max(first, every), ANY), bounds)


def unknown(rank: int, every: int = 1) -> AxisInfo:
    return AxisInfo((Axis(1, 0, every),) * rank, every, every, None)


def splat(scalar: AxisInfo, shape: tuple[int, ...]) -> AxisInfo:
    return scalar._replace(axes=tuple(Axis(size, 0, scalar.every) for size in shape))


def number(value: int, shape: tuple[int, ...] = ()) -> AxisInfo:
    return splat(AxisInfo((), divisor(value), divisor(value), (value, value)), shape)


def _both(left: AxisInfo, right: AxisInfo, combine: Callable[[int, int], int]) -> Bounds:
    if left.bounds is None or right.bounds is None:
        return None
    corners = [combine(a, b) for a in left.bounds for b in right.bounds]
    return min(corners), max(corners)


def add(left: AxisInfo, right: AxisInfo) -> AxisInfo:
    def along(a: Axis, b: Axis) -> Axis:
        run = min(a.run, b.run)
        return Axis(run, a.stride + b.stride, min(a.cut(run).start, b.cut(run).start))

    axes = map(along, left.axes, right.axes)
    return make(
        axes, min(left.every, right.every), min(left.first, right.first), _both(left, right, int.__add__)
    )


def scale(info: AxisInfo, factor: int) -> AxisInfo:
    by = divisor(factor)
    axes = (Axis(run, stride * factor, start * by) for run, stride, start in info.axes)
    return make(axes, info.every * by, info.first * by, _both(info, number(factor), int.__mul__))


def elementwise(operands: list[AxisInfo], every: int = 1, bounds: Bounds = None) -> AxisInfo:
    """Any function of the operands: constant where they all are."""
    runs = (min(axis.constancy for axis in axes) for axes in zip(*(f.axes for f in operands), strict=True))
    return make((Axis(run, 0, every) for run in runs), every, every, bounds)


def multiply(left: AxisInfo, right: AxisInfo) -> AxisInfo:
    for factor, other in ((right.constant, left), (left.constant, right)):
        if factor is not None:
            return scale(other, factor)
    return elementwise([left, right], left.every * right.every, _both(left, right, int.__mul__))


def _unbroken(axis: Axis, period: int) -> int:
    """The length of the groups that no multiple of `period` falls inside."""
    return min(axis.run, axis.start, period) if axis.stride == 1 else axis.constancy


def modulo(info: AxisInfo, period: int) -> AxisInfo:
    """For a power of two, and a result that is never negative."""
    cut = (axis.cut(_unbroken(axis, period)) for axis in info.axes)
    axes = (axis._replace(start=min(axis.start, period)) for axis in cut)
    return make(axes, min(info.every, period), min(info.first, period), (0, period - 1))


def quotient(info: AxisInfo, period: int) -> AxisInfo:
    """For a power of two, rounding down."""
    bounds = (info.bounds[0] // period, info.bounds[1] // period) if info.bounds else None
    return make((Axis(_unbroken(axis, period), 0, 1) for axis in info.axes), 1, 1, bounds)


def below(left: AxisInfo, right: AxisInfo) -> AxisInfo:
    """`left < right`, or its negation."""
    runs = (min(_unbroken(a, b.start), b.constancy) for a, b in zip(left.axes, right.axes, strict=True))
    return make((Axis(run, 0, 1) for run in runs), 1, 1, None)


def join(left: AxisInfo, right: AxisInfo) -> AxisInfo:
    """What holds of a value that is wholly one or wholly the other."""

    def along(a: Axis, b: Axis) -> Axis:
        run = min(a.run, b.run) if a.stride == b.stride else 1
        return Axis(run, a.stride, min(a.cut(run).start, b.cut(run).start))

    bounds = (
        left.bounds and right.bounds and (min(left.bounds + right.bounds), max(left.bounds + right.bounds))
    )
    axes = map(along, left.axes, right.axes)
    return make(axes, min(left.every, right.every), min(left.first, right.first), bounds)


def cut(info: AxisInfo, runs: Iterable[int]) -> AxisInfo:
    return make(map(Axis.cut, info.axes, runs), info.every, info.first, info.bounds)
