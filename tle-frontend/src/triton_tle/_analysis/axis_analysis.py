"""Derives `AxisInfo` for addresses and masks: what allows vectors, and what spares barriers."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import cast

from xdsl.ir import BlockArgument, SSAValue

from triton_tle._analysis import axis_info
from triton_tle._analysis.axis_info import Axis, AxisInfo
from triton_tle._analysis.flow import incoming
from triton_tle._ir import syntax
from triton_tle._ir.attributes import AXIS_HINTS, DIVISIBILITY, MOST_ATTRIBUTE
from triton_tle._ir.module import holder
from triton_tle._ir.ops import arith, scf, tt
from triton_tle._ir.ops.base import OpaqueOp
from triton_tle._ir.ops.meshes import RemoteOp
from triton_tle._ir.ops.shared import AllocOp
from triton_tle._ir.types import Type, type_of
from triton_tle._shapes import BUFFER_ALIGNMENT

#: For a value that control flow chooses, those that it is chosen from.
Sources = Callable[[SSAValue], Sequence[SSAValue] | None]

#: The integer ops of `arith` that say something about their result.
_ARITHMETIC = frozenset(
    [
        *("addi", "subi", "muli", "divsi", "divui", "remsi", "remui", "minsi", "maxsi", "cmpi", "select"),
        *("andi", "ori", "xori", "shli", "shrsi", "shrui", "extsi", "extui", "trunci"),
    ]
)
#: The comparisons that are `left < right` or its negation, and those that are the same with sides swapped.
_BELOW, _ABOVE = ("slt", "sge", "ult", "uge"), ("sle", "sgt", "ule", "ugt")


def analyse_axes(
    roots: Iterable[SSAValue], sources: Sources, absolute: bool = False
) -> dict[SSAValue, AxisInfo]:
    """What is known of `roots`, and of all that they are computed from.

    With `absolute`, pointers count from address 0, as global ones do, and not from the start of a buffer.
    """
    inputs: dict[SSAValue, Sequence[SSAValue]] = {}
    joined: set[SSAValue] = set()
    dependants: dict[SSAValue, list[SSAValue]] = defaultdict(list)
    pending, ready = list(roots), deque[SSAValue]()
    while pending:
        value = pending.pop()
        if value not in inputs:
            if chosen_from := sources(value):
                joined.add(value)
            inputs[value] = chosen_from or _operands(value, absolute)
            pending += inputs[value]
            for operand in inputs[value]:
                dependants[operand].append(value)
            if not inputs[value]:
                ready.append(value)

    known: dict[SSAValue, AxisInfo] = {}
    changes: dict[SSAValue, int] = defaultdict(int)
    while ready:
        value = ready.popleft()
        operands = [known[operand] for operand in inputs[value] if operand in known]
        if value in joined:
            found = reduce(axis_info.join, [*operands, *([known[value]] if value in known else [])])
            if changes[value] > len(inputs[value]):  # Widen, or a loop could move the bounds for ever.
                found = found._replace(bounds=None)
            if absolute and isinstance(op := value.owner, OpaqueOp) and len(op.results) == 1:
                found = _hinted(op, type_of(value), found, absolute)
        elif len(operands) == len(inputs[value]):
            found = _derive(value, operands, absolute)
        else:
            continue
        if known.get(value) != found:
            known[value] = found
            changes[value] += 1
            ready += dependants[value]
    return known


def divisibility(value: SSAValue) -> int:
    """A power of two that certainly divides an integer, or the address in a global pointer."""
    return analyse_axes([value], incoming, absolute=True)[value].every


def _operands(value: SSAValue, absolute: bool) -> Sequence[SSAValue]:
    """Those that say something about `value`."""
    op = holder(value)
    if isinstance(value, BlockArgument):
        return op.bounds if isinstance(op, scf.For) else ()
    if isinstance(op, RemoteOp):
        return [op.pointer]
    dialect, _, mnemonic = op.name.partition(".")
    followed = isinstance(op, (tt.AddPtr, tt.Bitcast, tt.Shaping)) or (
        dialect == "arith" and mnemonic in _ARITHMETIC
    )
    return list(op.operands) if followed or (absolute and isinstance(op, (tt.IntToPtr, tt.PtrToInt))) else ()


def _derive(value: SSAValue, operands: list[AxisInfo], absolute: bool) -> AxisInfo:
    kind = type_of(value)
    if isinstance(value, BlockArgument):
        return _induction_variable(*operands) if operands else _argument(value)
    if isinstance(value.owner, AllocOp):
        return axis_info.number(0)
    if isinstance(value.owner, RemoteOp):
        return operands[0]
    if not isinstance(value.owner, OpaqueOp):
        return axis_info.unknown(len(kind.shape))
    return _hinted(value.owner, kind, _within(kind, _result(value.owner, kind, operands)), absolute)


def _induction_variable(lower: AxisInfo, upper: AxisInfo, step: AxisInfo) -> AxisInfo:
    bounds = None
    if lower.bounds and upper.bounds and step.non_negative:
        last = upper.bounds[1] - 1
        if lower.constant is not None and step.constant:
            last -= (last - lower.constant) % step.constant
        bounds = (lower.bounds[0], max(last, lower.bounds[0]))
    return axis_info.unknown(0, min(lower.every, step.every))._replace(bounds=bounds)


def _argument(value: BlockArgument) -> AxisInfo:
    """Triton notes which of a kernel's arguments are multiples of 16."""
    function = holder(value)
    is_parameter = isinstance(function, tt.Function) and value.block is function.body()
    hint = cast(tt.Function, function).argument_attribute(value.index, DIVISIBILITY) if is_parameter else None
    return axis_info.unknown(
        len(type_of(value).shape), axis_info.divisor(syntax.integers(hint)[0]) if hint else 1
    )


def _within(kind: Type, info: AxisInfo) -> AxisInfo:
    """Forget what an overflow would make false. Wide values only ever count modulo 2**32."""
    limit = 1 << (min(kind.bits, 32) - 1) if kind.bits else 0
    if info.bounds and -limit <= info.bounds[0] and info.bounds[1] < limit:
        return info
    if kind.bits < 32:
        info = axis_info.cut(info, (axis.constancy for axis in info.axes))
    return info._replace(bounds=None)


def _result(op: OpaqueOp, kind: Type, operands: list[AxisInfo]) -> AxisInfo:
    shape = kind.shape
    if isinstance(op, tt.MakeRange):
        start, end = op.start, op.start + shape[0]
        every = 1 if shape[0] > 1 else axis_info.divisor(start)
        return axis_info.make(
            [Axis(shape[0], 1, axis_info.divisor(start))], every, axis_info.divisor(start), (start, end - 1)
        )
    if isinstance(op, arith.Constant) and (value := op.integer) is not None:
        return axis_info.number(value, shape)
    if not operands:
        return axis_info.unknown(len(shape))
    source, before = operands[0], type_of(op.operands[0])
    if isinstance(op, tt.AddPtr) and kind.pointee:
        return axis_info.add(source, axis_info.scale(operands[1], kind.pointee.bytes))
    if isinstance(op, tt.Bitcast):
        return source if before.pointee else axis_info.elementwise([source])
    if isinstance(op, (tt.IntToPtr, tt.PtrToInt)):
        return source
    if isinstance(op, tt.Shaping):
        return _rearranged(op, source, before.shape, shape)
    return _arithmetic(op, shape, operands)


def _rearranged(
    op: tt.Shaping, source: AxisInfo, before: tuple[int, ...], shape: tuple[int, ...]
) -> AxisInfo:
    if source.uniform(before):
        return axis_info.splat(source, shape)
    axes = list(source.axes)
    if isinstance(op, tt.ExpandDims):
        axes.insert(op.integers("axis")[0], Axis(1, 0, source.every))
    elif isinstance(op, tt.Broadcast):
        stretched = zip(axes, before, shape, strict=True)
        axes = [axis if old == new else Axis(new, 0, source.every) for axis, old, new in stretched]
    elif isinstance(op, tt.Transpose):
        axes = [axes[dim] for dim in op.integers("order")]
    elif not op.may_reorder:
        axes = [Axis(1, 0, source.every)] * (len(shape) - 1) + [axes[-1].cut(shape[-1])]
    else:
        return axis_info.unknown(len(shape), source.every)._replace(bounds=source.bounds)
    return axis_info.make(axes, source.every, source.first, source.bounds)


def _arithmetic(op: OpaqueOp, shape: tuple[int, ...], operands: list[AxisInfo]) -> AxisInfo:
    left, right = operands[0], operands[-1]
    name, by = op.name.removeprefix("arith."), right.constant
    if name in ("shli", "shrsi", "shrui"):
        by = 1 << by if by is not None and 0 <= by < 31 else None
    elif name == "andi" and by is not None:
        by += 1
    period = by if by is not None and by > 0 and by.bit_count() == 1 else None
    match name:
        case "addi":
            return axis_info.add(left, right)
        case "subi":
            return axis_info.add(left, axis_info.scale(right, -1))
        case "muli":
            return axis_info.multiply(left, right)
        case "shli" if period:
            return axis_info.scale(left, period)
        case "andi" | "remui" | "remsi" if period and (name != "remsi" or left.non_negative):
            return axis_info.modulo(left, period)
        case "shrsi" | "shrui" | "divsi" | "divui" if period and left.non_negative:
            return axis_info.quotient(left, period)
        case "extsi" | "trunci":
            return left
        case "extui" if left.non_negative or type_of(op.operands[0]).bits >= 32:
            return left if left.non_negative else left._replace(bounds=None)
        case "cmpi" if cast(arith.Compare, op).predicate in _BELOW:
            return axis_info.below(left, right)
        case "cmpi" if cast(arith.Compare, op).predicate in _ABOVE:
            return axis_info.below(right, left)
        case "select":
            condition = left if type_of(op.operands[0]).shape else axis_info.splat(left, shape)
            return axis_info.cut(axis_info.join(*operands[1:]), (axis.constancy for axis in condition.axes))
        case "maxsi" | "minsi":
            merged = axis_info.join(left, right)
            return axis_info.elementwise(operands, merged.every, merged.bounds)
    return axis_info.elementwise(operands)


def _hinted(op: OpaqueOp, kind: Type, info: AxisInfo, absolute: bool) -> AxisInfo:
    """Apply `tl.max_contiguous`, `tl.max_constancy`, `tl.multiple_of` and the range of a view's index."""
    if not op.attribute_text:
        return info
    if most := op.integers(MOST_ATTRIBUTE):
        info = info._replace(bounds=info.bounds or (0, most[0]))
    rank = max(len(kind.shape), 1)
    contiguity, constancy, multiples = (
        ([axis_info.divisor(number) for number in op.integers(key)] * rank)[:rank] or [1] * rank
        for key in AXIS_HINTS
    )
    unit = kind.pointee.bytes if kind.pointee else 1
    if kind.pointee and not absolute:  # A larger claim is about the address, not the place in the buffer.
        multiples = [min(claim, BUFFER_ALIGNMENT) for claim in multiples]
    if not kind.shape:
        return axis_info.make((), max(info.every, multiples[0]), info.first, info.bounds)
    axes = []
    for dim, (axis, size) in enumerate(zip(info.axes, kind.shape, strict=True)):
        if min(contiguity[dim], size) > axis.run:
            axis = Axis(min(contiguity[dim], size), unit, info.every)
        elif min(constancy[dim], size) > axis.run:
            axis = Axis(min(constancy[dim], size), 0, info.every)
        # The claim is about the starts of Triton's contiguous groups, so ours must be known to match them.
        if axis.stride == unit and axis.run in (size, contiguity[dim]):
            axis = axis._replace(start=max(axis.start, multiples[dim]))
        axes.append(axis)
    return axis_info.make(axes, info.every, info.first, info.bounds)
