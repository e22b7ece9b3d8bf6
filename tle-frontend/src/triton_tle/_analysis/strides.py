"""Derives `Facts` for addresses and masks: what allows vectors, and what spares barriers."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from functools import reduce

from xdsl.ir import BlockArgument, OpResult, SSAValue

from triton_tle._analysis import facts as f
from triton_tle._analysis.facts import Axis, Facts
from triton_tle._analysis.flow import Flow
from triton_tle._host.markers import MOST_ATTRIBUTE
from triton_tle._ir import syntax
from triton_tle._ir.dialect import AllocOp
from triton_tle._ir.host import HostOp, Type, constant, type_of
from triton_tle._semantic.checks import BUFFER_ALIGNMENT

_FOLLOWED = frozenset(
    [
        "tt.addptr",
        "tt.bitcast",
        "tt.broadcast",
        "tt.expand_dims",
        "tt.reshape",
        "tt.splat",
        "tt.trans",
        "arith.addi",
        "arith.andi",
        "arith.cmpi",
        "arith.divsi",
        "arith.divui",
        "arith.extsi",
        "arith.extui",
        "arith.maxsi",
        "arith.minsi",
        "arith.muli",
        "arith.ori",
        "arith.remsi",
        "arith.remui",
        "arith.select",
        "arith.shli",
        "arith.shrsi",
        "arith.shrui",
        "arith.subi",
        "arith.trunci",
        "arith.xori",
    ]
)
# arith.cmpi's slt, sge, ult and uge; then sle, sgt, ule and ugt, which are the same with sides swapped.
_BELOW, _ABOVE = (2, 5, 6, 9), (3, 4, 7, 8)


def analyse(roots: Iterable[SSAValue], flow: Flow) -> dict[SSAValue, Facts]:
    """The facts of `roots` and of all that they are computed from."""
    inputs: dict[SSAValue, Sequence[SSAValue]] = {}
    users: dict[SSAValue, list[SSAValue]] = defaultdict(list)
    pending, ready = list(roots), deque[SSAValue]()
    while pending:
        value = pending.pop()
        if value not in inputs:
            inputs[value] = _inputs(value, flow)
            pending += inputs[value]
            for source in inputs[value]:
                users[source].append(value)
            if not inputs[value]:
                ready.append(value)

    known: dict[SSAValue, Facts] = {}
    changes: dict[SSAValue, int] = defaultdict(int)
    while ready:
        value = ready.popleft()
        operands = [known[source] for source in inputs[value] if source in known]
        if value in flow.sources:
            found = reduce(f.either, [*operands, *([known[value]] if value in known else [])])
            if changes[value] > len(inputs[value]):  # A loop may move the bounds for ever.
                found = found._replace(bounds=None)
        elif len(operands) == len(inputs[value]):
            found = _derive(value, operands)
        else:
            continue
        if known.get(value) != found:
            known[value] = found
            changes[value] += 1
            ready += users[value]
    return known


def _inputs(value: SSAValue, flow: Flow) -> Sequence[SSAValue]:
    if value in flow.sources:
        return flow.sources[value]
    if isinstance(value, OpResult):
        return list(value.op.operands) if value.op.name in _FOLLOWED else ()
    owner = value.owner.parent_op()
    return list(owner.operands[:3]) if owner is not None and owner.name == "scf.for" else ()


def _derive(value: SSAValue, operands: list[Facts]) -> Facts:
    type_ = type_of(value)
    if isinstance(value, BlockArgument):
        return _induction_variable(*operands) if operands else _argument(value)
    if isinstance(value.owner, AllocOp):
        return f.number(0)
    if not isinstance(value.owner, HostOp):
        return f.unknown(len(type_.shape))
    return _hinted(value.owner, type_, _within(type_, _result(value.owner, type_, operands)))


def _induction_variable(lower: Facts, upper: Facts, step: Facts) -> Facts:
    bounds = None
    if lower.bounds and upper.bounds and step.non_negative:
        last = upper.bounds[1] - 1
        if lower.constant is not None and step.constant:
            last -= (last - lower.constant) % step.constant
        bounds = (lower.bounds[0], max(last, lower.bounds[0]))
    return f.unknown(0, min(lower.every, step.every))._replace(bounds=bounds)


def _argument(value: BlockArgument) -> Facts:
    """Triton notes which of a kernel's arguments are multiples of 16."""
    function = value.block.parent_op()
    listed = syntax.split((function.get("arg_attrs") or "[]")[1:-1]) if isinstance(function, HostOp) else []
    hint = syntax.entries(listed[value.index][1:-1]).get("tt.divisibility") if listed else None
    return f.unknown(len(type_of(value).shape), f.divisor(syntax.integers(hint)[0]) if hint else 1)


def _within(type_: Type, facts: Facts) -> Facts:
    """Forget what an overflow would make false. Wide values only ever count modulo 2**32."""
    limit = 1 << (min(type_.bits, 32) - 1) if type_.bits else 0
    if facts.bounds and -limit <= facts.bounds[0] and facts.bounds[1] < limit:
        return facts
    if type_.bits < 32:
        facts = f.cut(facts, (axis.constancy for axis in facts.axes))
    return facts._replace(bounds=None)


def _result(op: HostOp, type_: Type, operands: list[Facts]) -> Facts:
    shape = type_.shape
    if op.name == "tt.make_range":
        (start,), (end,) = op.integers("start"), op.integers("end")
        every = 1 if shape[0] > 1 else f.divisor(start)
        return f.make([Axis(shape[0], 1, f.divisor(start))], every, f.divisor(start), (start, end - 1))
    if op.name == "arith.constant" and (value := constant(op.results[0])) is not None:
        return f.number(value, shape)
    if not operands:
        return f.unknown(len(shape))
    if op.name.startswith("arith."):
        return _arithmetic(op, shape, operands)
    source, before = operands[0], type_of(op.operands[0])
    if op.name == "tt.addptr" and type_.pointee:
        return f.add(source, f.scale(operands[1], type_.pointee.bytes))
    if op.name == "tt.bitcast":
        return source if before.pointee else f.elementwise([source])
    return _rearranged(op, source, before.shape, shape)


def _rearranged(op: HostOp, source: Facts, before: tuple[int, ...], shape: tuple[int, ...]) -> Facts:
    if source.uniform(before):
        return f.splat(source, shape)
    axes = list(source.axes)
    if op.name == "tt.expand_dims":
        axes.insert(op.integers("axis")[0], Axis(1, 0, source.every))
    elif op.name == "tt.broadcast":
        stretched = zip(axes, before, shape, strict=True)
        axes = [axis if old == new else Axis(new, 0, source.every) for axis, old, new in stretched]
    elif op.name == "tt.trans":
        axes = [axes[dim] for dim in op.integers("order")]
    elif op.get("allow_reorder") is None:
        axes = [Axis(1, 0, source.every)] * (len(shape) - 1) + [axes[-1].cut(shape[-1])]
    else:
        return f.unknown(len(shape), source.every)._replace(bounds=source.bounds)
    return f.make(axes, source.every, source.first, source.bounds)


def _arithmetic(op: HostOp, shape: tuple[int, ...], operands: list[Facts]) -> Facts:
    left, right = operands[0], operands[-1]
    name, by = op.name.removeprefix("arith."), right.constant
    if name in ("shli", "shrsi", "shrui"):
        by = 1 << by if by is not None and 0 <= by < 31 else None
    elif name == "andi" and by is not None:
        by += 1
    period = by if by is not None and by > 0 and by.bit_count() == 1 else None
    match name:
        case "addi":
            return f.add(left, right)
        case "subi":
            return f.add(left, f.scale(right, -1))
        case "muli":
            return f.multiply(left, right)
        case "shli" if period:
            return f.scale(left, period)
        case "andi" | "remui" | "remsi" if period and (name != "remsi" or left.non_negative):
            return f.modulo(left, period)
        case "shrsi" | "shrui" | "divsi" | "divui" if period and left.non_negative:
            return f.quotient(left, period)
        case "extsi" | "trunci":
            return left
        case "extui" if left.non_negative or type_of(op.operands[0]).bits >= 32:
            return left if left.non_negative else left._replace(bounds=None)
        case "cmpi" if op.integers("predicate")[0] in _BELOW:
            return f.below(left, right)
        case "cmpi" if op.integers("predicate")[0] in _ABOVE:
            return f.below(right, left)
        case "select":
            condition = left if type_of(op.operands[0]).shape else f.splat(left, shape)
            return f.cut(f.either(*operands[1:]), (axis.constancy for axis in condition.axes))
        case "maxsi" | "minsi":
            merged = f.either(left, right)
            return f.elementwise(operands, merged.every, merged.bounds)
    return f.elementwise(operands)


def _hinted(op: HostOp, type_: Type, facts: Facts) -> Facts:
    """Apply `tl.max_contiguous`, `tl.max_constancy`, `tl.multiple_of` and the range of a view's index."""
    if not op.attribute_text:
        return facts
    if most := op.integers(MOST_ATTRIBUTE):
        facts = facts._replace(bounds=facts.bounds or (0, most[0]))
    rank = max(len(type_.shape), 1)
    contiguity, constancy, divisibility = (
        ([f.divisor(number) for number in op.integers(f"tt.{key}")] * rank)[:rank] or [1] * rank
        for key in ("contiguity", "constancy", "divisibility")
    )
    unit = type_.pointee.bytes if type_.pointee else 1
    if type_.pointee:  # A larger claim is about the address, not the place in the buffer.
        divisibility = [min(claim, BUFFER_ALIGNMENT) for claim in divisibility]
    if not type_.shape:
        return f.make((), max(facts.every, divisibility[0]), facts.first, facts.bounds)
    axes = []
    for dim, (axis, size) in enumerate(zip(facts.axes, type_.shape, strict=True)):
        if min(contiguity[dim], size) > axis.run:
            axis = Axis(min(contiguity[dim], size), unit, facts.every)
        elif min(constancy[dim], size) > axis.run:
            axis = Axis(min(constancy[dim], size), 0, facts.every)
        # The claim is about the starts of Triton's contiguous groups, so ours must be known to match them.
        if axis.stride == unit and axis.run in (size, contiguity[dim]):
            axis = axis._replace(start=max(axis.start, divisibility[dim]))
        axes.append(axis)
    return f.make(axes, facts.every, facts.first, facts.bounds)
