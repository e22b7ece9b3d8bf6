"""Starts all the loads of a short loop that reads a peer's memory before the loop.

A remote load takes about as long as a global one, and Triton's pipeliner may not touch a loop with a `tle`
op. Left alone, each iteration would wait for its own loads.
"""

from __future__ import annotations

from typing import cast

from xdsl.ir import Operation, SSAValue

from triton_tle._ir.builder import Builder, replace
from triton_tle._ir.cloning import Cloner
from triton_tle._ir.module import Module, constant, find, locate, location
from triton_tle._ir.ops import scf, tt
from triton_tle._ir.ops.base import Op
from triton_tle._ir.ops.shared import LoadOp
from triton_tle._ir.types import type_of
from triton_tle._passes.context import Context

_MOST_TURNS = 8
#: The loaded values wait in registers, and may take this much of each thread's.
_MOST_BYTES = 192


def batch_remote_loads(module: Module, context: Context) -> None:
    for loop in find(module.root, scf.For) if context.launch else ():
        lower, upper, step = map(constant, loop.bounds)
        body = cast(list[Op], list(loop.body().ops)[:-1])
        if lower is None or upper is None or not step or not all(map(_may_move, body)):
            continue
        turns, early = range(lower, upper, step), _independent(loop, body)
        loads: list[Op] = [op for op in body if op in early and isinstance(op, (LoadOp, tt.Load))]
        size = len(turns) * sum(kind.size * kind.bytes for kind in (type_of(op.results[0]) for op in loads))
        fits = 1 < len(turns) <= _MOST_TURNS and size <= _MOST_BYTES * context.scopes.of(loop).threads
        if fits and any(isinstance(op, LoadOp) and op.remote for op in loads):
            _hoist(loop, turns, [op for op in body if op in early], loads)


def _may_move(op: Op) -> bool:
    """In a loop of only such ops, nothing writes or waits, so a load gives the same value anywhere."""
    if isinstance(op, (LoadOp, tt.Load)):
        return not (op.volatile if isinstance(op, LoadOp) else op.is_volatile)
    return op.is_erasable or isinstance(op, (tt.Dot, tt.Reduce))


def _independent(loop: scf.For, body: list[Op]) -> set[Operation]:
    """The loads that need nothing from an earlier iteration, and what they are computed from."""
    carried = set[SSAValue](loop.body().args[1:])
    for op in body:
        if op.regions or carried.intersection(op.operands):
            carried.update(op.results)
    early: set[Operation] = {
        op for op in body if isinstance(op, (LoadOp, tt.Load)) and op.results[0] not in carried
    }
    for op in reversed(body):
        if op in early:
            early.update(value.owner for value in op.operands if isinstance(value.owner, Operation))
    return early


def _hoist(loop: scf.For, turns: range, early: list[Op], loads: list[Op]) -> None:
    """The loop carries each load's values as a queue, which moves up by one in each iteration.

    Unrolling would be simpler, but Triton gives a chain of dots other layouts than a loop of them.
    """
    body, end, cloners = loop.body(), loop.terminator(), [Cloner() for _ in turns]
    for cloner, turn in zip(cloners, turns, strict=True):
        cloner.values[body.args[0]] = Builder(loop).full(turn, type_of(body.args[0]))
        for op in early:
            Builder(loop, location(op)).insert(cloner.op(op))
    starts = list(loop.operands)
    for load in reversed(loads):
        if load.parent is None:  # It only gave the address of a later one.
            continue
        values = [cloner.values[load.results[0]] for cloner in cloners]
        queue = [body.insert_arg(value.type, len(body.args)) for value in values]
        for argument in queue:
            locate(argument, location(load))
        starts += values
        end.operands = [*end.operands, *queue[1:], queue[-1]]
        replace(load, queue[:1])
    types, region = list(map(type_of, starts[loop.BOUNDS :])), loop.detach_region(0)
    longer = Builder(loop).opaque(loop.name, starts, types, loop.property_text, [region])
    longer.attribute_text = loop.attribute_text
    replace(loop, longer.results)
