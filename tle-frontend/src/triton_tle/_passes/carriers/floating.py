"""Carries the reads of a loop that writes no buffer, so that Triton may pipeline the loop.

Such a read gives the same result anywhere in the loop, so it needs no pin of its own. It *floats*: it is a
pure body, which Triton may copy into a prologue or run some iterations early. Two pins enclose the loop, and
each copy must come back between them.

A copy that runs early may belong to an iteration that never comes, and then has arbitrary addresses. So each
body also takes a *guard*, which says whether its iteration and its branches really run.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count, pairwise, takewhile
from typing import cast

from xdsl.ir import Operation, SSAValue

from triton_tle._analysis.staging import feeds_only_dots
from triton_tle._ir.builder import Builder, detach, erase_unused, replace
from triton_tle._ir.module import Module, ancestors, before, constant, find, following, holder, location, walk
from triton_tle._ir.ops import scf, tt, ttg
from triton_tle._ir.ops.base import OpaqueOp
from triton_tle._ir.ops.shared import LoadOp
from triton_tle._ir.ops.staged import ReadSlotOp
from triton_tle._ir.ops.tle import OPS, TleOp
from triton_tle._ir.pins import Record
from triton_tle._ir.types import I32, type_, type_of
from triton_tle._passes.carriers.check import CLOSE, FLOATING, OPEN, changed, symbol_of
from triton_tle._passes.context import Context

_GUARD = "tle.guard"
_BIT = type_("i1")


class FloatingReads:
    """Encloses each of the loops in its pins, and then disguises their reads on request."""

    def __init__(self, loops: Sequence[scf.For]) -> None:
        self._numbers = count()
        self._loops: dict[TleOp, tuple[int, scf.For, SSAValue]] = {}
        for number, loop in enumerate(loops):
            _hoist_factors(loop)
            opening = _pin(Builder(loop), OPEN, number)
            _pin(Builder(following(loop), location(loop)), CLOSE, number)
            self._loops.update(dict.fromkeys(find(loop, TleOp), (number, loop, opening)))

    def __contains__(self, op: TleOp) -> bool:
        return op in self._loops

    def carry(self, op: TleOp, anchors: Sequence[SSAValue]) -> None:
        number, loop, opening = self._loops[op]
        build, result = Builder(op), type_of(op.results[0])
        operands = [self._guard(op, loop, opening), *op.operands]
        operands = [value if type_of(value).shape else build.splat(value, result.shape) for value in operands]
        record = Record(0, len(op.operands), True, result.shape, op.values())
        value = build.extern(FLOATING, [*operands, *anchors], result, True, record.text())
        body = cast(OpaqueOp, value.owner)
        body.set_properties({"libname": f'"{op.name} {number}"'})
        body.attribute_text = op.result_attributes()
        replace(op, [value])

    def _guard(self, op: TleOp, loop: scf.For, opening: SSAValue) -> SSAValue:
        """Each read has its own, so that the pipeliner computes it in the stage of that read."""
        path = [op, *takewhile(lambda outer: outer is not loop, ancestors(op))]
        operands = [opening, loop.body().args[0], loop.bounds[1]]
        guard = Builder(path[-1]).extern(_GUARD, operands, _BIT, True, str(next(self._numbers)))
        for inner, branch in reversed(list(pairwise(path))):
            build, taken = Builder(branch), branch.operands[0]
            if inner.parent_region() is branch.regions[1]:
                taken = build.arith("xori", taken, 1)
            guard = build.arith("andi", guard, taken)
        return guard


def _pin(build: Builder, symbol: str, number: int) -> SSAValue:
    return build.extern(symbol, [build.full(0, I32)], I32, False, str(number))


def _hoist_factors(loop: scf.For) -> None:
    """Read a factor that never changes before the loop. Triton then leaves it in shared memory."""
    for read in [op for op in loop.body().ops if isinstance(op, ReadSlotOp)]:
        if (slot := constant(read.slot)) is not None and feeds_only_dots(read.result):
            build = Builder(loop, location(read))
            detach(read)
            read.operands = [build.full(slot, I32)]
            build.insert(read)


def land_reads(module: Module, context: Context) -> None:
    """Build each copy of a floating read where Triton has put it. The pins are known to be in order."""
    if not context.reading_loops:
        return
    ops, bodies, opening = walk(module.root), [], None
    for op in (op for op in ops if isinstance(op, tt.Extern)):
        if op.symbol in (OPEN, CLOSE):
            opening = op if op.symbol == OPEN else None
        elif op.symbol == FLOATING:
            if opening is None or opening.string("libpath") != op.string("libname").split()[1]:
                raise changed(module, op, "moved")
            bodies.append(op)
    for guard in (op for op in ops if symbol_of(op) == _GUARD):
        replace(guard, [_resolved(guard)])
    for body in bodies:
        if body.parent is not None:
            _land(module, body)
    for pin in (op for op in ops if symbol_of(op) in (OPEN, CLOSE)):
        replace(pin)


def _resolved(guard: Operation) -> SSAValue:
    _, index, end = guard.operands
    loop = holder(index)
    in_its_iteration = isinstance(loop, scf.For) and index is loop.body().args[0] and end is loop.bounds[1]
    return Builder(guard).full(1, _BIT) if in_its_iteration else Builder(guard).compare("slt", index, end)


def _land(module: Module, body: tt.Extern) -> None:
    record, kind = Record.parse(body.string("libpath")), OPS[body.string("libname").split()[0]]
    build, result = Builder(body), type_of(body.results[0])
    guard, *operands = body.operands[: 1 + record.tensors]
    if list(result.shape) != record.shape:
        raise changed(module, body, "moved")
    if kind is LoadOp:
        if not constant(guard):
            operands[1] = build.arith("andi", operands[1], guard)
    else:
        guard, slot = (_scalar(module, body, value) for value in (guard, *operands))
        operands = [slot if constant(guard) else build.select(guard, slot, build.full(0, I32))]
    read = build.tle(kind, operands, [result], **record.properties)
    replace(body, read.results)
    erase_unused(read.results)


def _scalar(module: Module, body: Operation, value: SSAValue) -> SSAValue:
    """The one that `value` repeats."""
    if (number := constant(value)) is not None:
        return Builder(body).full(number, type_(type_of(value).element))
    if type_of(scalar := before(value, tt.Splat, ttg.ConvertLayout)).shape:
        raise changed(module, body, "moved")
    return scalar
