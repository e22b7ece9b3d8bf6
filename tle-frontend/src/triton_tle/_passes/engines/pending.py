"""Refuses a kernel that uses the result of a `wgmma` before it has waited for it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import cast

from xdsl.ir import Block, Operation, Region, SSAValue

from triton_tle._analysis.flow import only_forwards
from triton_tle._ir import source
from triton_tle._ir.builder import Builder, replace
from triton_tle._ir.module import Module, find, users
from triton_tle._ir.ops import scf, tt
from triton_tle._ir.ops.base import Op
from triton_tle._ir.ops.engines import ReadyOp, StartedOp, WaitDotsOp
from triton_tle._ir.regions import Regions
from triton_tle._ir.types import type_of
from triton_tle._passes.context import Context

#: For each result that no wait has passed on yet: how many dots have certainly started since its own.
Ages = dict[SSAValue, float]

#: The age of a result whose dot is over, and of one that a later dot is overwriting.
_OVER, _TAKEN = math.inf, -math.inf

_EARLY = (
    "this uses the result of a wgmma that may still be running; first pass it through tle.gpu.wgmma_wait, "
    "with `pendings` no larger than the number of wgmmas that have started since"
)
_TWICE = "this result of a wgmma was already given to another as `acc`; wait for it before using it twice"


def check_dots(module: Module, context: Context) -> None:
    """Each wait then passes nothing on. Where it ends a dot, a `ReadyOp` stands for the result."""
    checker = _Checker(module)
    if find(module.root, StartedOp):
        for function in module.functions.values():
            checker.region(function.regions[0], {})
    for wait in find(module.root, WaitDotsOp):
        build, results = Builder(wait), list(wait.sums)
        build.tle(WaitDotsOp, [], [], pendings=wait.pendings)
        if wait in checker.ending:
            results = [build.tle(ReadyOp, [value], [type_of(value)]).result for value in results]
        replace(wait, results)


def _merged(states: Iterable[Ages]) -> Ages:
    merged: Ages = {}
    for state in states:
        merged.update((value, min(age, merged.get(value, age))) for value, age in state.items())
    return merged


def _passed(ages: Ages, sources: Sequence[SSAValue], targets: Sequence[SSAValue]) -> Ages:
    """`ages`, once control flow has given `targets` the values of `sources`."""
    given = {new: ages[old] for old, new in zip(sources, targets, strict=False) if old in ages}
    return {value: age for value, age in ages.items() if value not in targets} | given


class _Checker:
    def __init__(self, module: Module) -> None:
        self._module = module
        #: The waits whose result is that of a finished dot.
        self.ending: set[WaitDotsOp] = set()

    def region(self, region: Region, ages: Ages) -> Ages:
        """The ages at its last block's end."""
        arrivals: dict[Block, list[Ages]] = {block: [] for block in region.blocks}
        for index, block in enumerate(region.blocks):
            ages = _merged(arrivals[block]) if index else ages
            for op in block.ops:
                ages = self._op(cast(Op, op), ages)
            end = cast(Op, block.last_op)
            for successor, edge in zip(end.successors, end.edges(), strict=False):
                arrivals[successor].append(_passed(ages, edge.sources, edge.targets))
        return ages

    def _op(self, op: Op, ages: Ages) -> Ages:
        if isinstance(op, StartedOp):
            return {value: age + 1 for value, age in ages.items()} | {op.result: 0}
        if isinstance(op, WaitDotsOp):
            return self._wait(op, ages)
        if op.REGIONS is Regions.BRANCHING:
            sides = ((self.region(side, ages), side.last_block) for side in op.regions)
            return _merged(_passed(end, _given(block), op.results) for end, block in sides)
        if isinstance(op, scf.Loop):
            return self._loop(op, ages)
        sums = op.operands[op.FACTORS] if isinstance(op, tt.Dot) and _is_started(op) else None
        if not only_forwards(op) or isinstance(op, (tt.Call, tt.Return)):
            for index, value in enumerate(op.operands):
                if value in ages and (ages[value] == _TAKEN or value is not sums or index < tt.Dot.FACTORS):
                    raise source.error(self._module, op, _TWICE if ages[value] == _TAKEN else _EARLY)
        return ages | {sums: _TAKEN} if sums is not None and sums in ages else ages

    def _wait(self, op: WaitDotsOp, ages: Ages) -> Ages:
        ages = {value: _OVER if age >= op.pendings else age for value, age in ages.items()}
        self.ending.discard(op)
        for value, result in zip(op.sums, op.passed, strict=True):
            ages.pop(result, None)
            if ages.get(value) == _TAKEN:
                raise source.error(self._module, op, _TWICE)
            if ages.get(value) == _OVER:
                self.ending.add(op)
            elif value in ages:
                ages[result] = ages[value]
        return ages

    def _loop(self, loop: scf.Loop, ages: Ages) -> Ages:
        """Ages only fall when paths merge, so this settles."""
        counted = isinstance(loop, scf.For)
        carried = loop.body().args[counted:]
        start = _passed(ages, loop.operands[scf.For.BOUNDS * counted :], carried)
        while True:
            end = self.region(loop.regions[0], start)
            leaving = _passed(start, carried, loop.results)
            if not counted:
                tested = loop.terminator().operands[1:]
                leaving = _passed(end, tested, loop.results)
                end = self.region(loop.regions[1], _passed(end, tested, loop.body(1).args))
            again = _merged([start, _passed(end, _given(loop.regions[-1].last_block), carried)])
            if again == start:
                return leaving
            start = again


def _given(block: Block | None) -> Sequence[SSAValue]:
    return cast(Operation, block.last_op).operands if block else ()


def _is_started(dot: tt.Dot) -> bool:
    return all(isinstance(user, StartedOp) for user in users(dot.results[0]))
