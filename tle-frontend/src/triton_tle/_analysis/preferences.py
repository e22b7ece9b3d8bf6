"""Finds the `tle` ops that would gain from holding neighbouring elements in one thread, at no cost.

A `tle` op works in any layout, and takes the one that global loads, stores and dots impose on its data.
Where nothing imposes one, Triton's default is an element a thread, which rules out vectors.
"""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.ir import Operation, OpResult, SSAValue

from triton_tle._analysis.flow import Flow, only_forwards
from triton_tle._ir.effects import Trait
from triton_tle._ir.module import Module, holder, uses, walk
from triton_tle._ir.ops import tt
from triton_tle._ir.ops.base import Op
from triton_tle._ir.ops.tle import TleOp
from triton_tle._ir.scope import Scopes
from triton_tle._ir.types import type_of

#: How many neighbours a thread holds along each dimension.
Vector = tuple[int, ...]


def _wanted(op: TleOp, scopes: Scopes, vector_bytes: int) -> Vector | None:
    vector = op.preferred_vector(vector_bytes)
    gains = vector and max(vector) > 1 and type_of(op.operands[0]).size > scopes.of(op).threads
    return vector if gains else None


def preferences(module: Module, scopes: Scopes, vector_bytes: int) -> dict[TleOp, Vector]:
    ops = walk(module.root)
    wishes = {op: v for op in ops if isinstance(op, TleOp) and (v := _wanted(op, scopes, vector_bytes))}
    if not wishes:
        return {}
    # Triton recomputes a tensor made of ranges and scalars in any layout, so it ties nothing together.
    free: set[SSAValue] = set()
    for op in ops:
        if op.is_pure and all(value in free or not type_of(value).shape for value in op.operands):
            free.update(op.results)
    flow = Flow(module)
    chosen: dict[TleOp, Vector] = {}
    seen: set[Operation] = set()
    for first in wishes:
        if first in seen:
            continue
        group = _connected(first, flow, free)
        seen.update(group)
        if not any(map(_imposes_a_layout, group)):
            wishing = [op for op in group if isinstance(op, TleOp) and op in wishes]
            leader = max(wishing, key=lambda op: (type_of(op.operands[0]).size, max(wishes[op])))
            shape = type_of(leader.operands[0]).shape
            chosen.update((op, wishes[leader]) for op in wishing if type_of(op.operands[0]).shape == shape)
    return chosen


def _imposes_a_layout(op: Op) -> bool:
    return not op.is_pure and Trait.ANY_LAYOUT not in op.TRAITS


def _connected(start: Op, flow: Flow, free: set[SSAValue]) -> list[Op]:
    """The ops that pass tensors to each other with `start`, directly or not."""
    ops, seen = {start: None}, set[SSAValue]()
    pending = [*start.operands, *start.results]
    while pending:
        value = pending.pop()
        if value in seen or value in free or not type_of(value).shape:
            continue
        seen.add(value)
        pending += [*flow.sources.get(value, ()), *flow.targets.get(value, ())]
        for op in _neighbours(value):
            if op not in ops and not only_forwards(op):
                ops[op] = None
                pending += [] if _imposes_a_layout(op) else [*op.operands, *op.results]
    return list(ops)


def _neighbours(value: SSAValue) -> Iterator[Op]:
    if isinstance(value, OpResult):
        yield holder(value)
    # A dot's factors pass through shared memory, whatever their layout.
    yield from (op for op, index in uses(value) if not isinstance(op, tt.Dot) or index >= op.FACTORS)
