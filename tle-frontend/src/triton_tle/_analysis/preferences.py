"""Finds the `tle` ops that would gain from holding neighbouring elements in one thread, at no cost.

A `tle` op works in any layout, and takes the one that global loads, stores and dots impose on its data.
Where nothing imposes one, Triton's default is an element a thread, which rules out vectors.
"""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.ir import Operation, OpResult, SSAValue

from triton_tle._analysis.flow import Flow, only_forwards
from triton_tle._ir.builder import is_pure
from triton_tle._ir.dialect import AccessOp, AtomicOp, CumsumOp, TleOp
from triton_tle._ir.host import Module, type_of, walk

Vector = tuple[int, ...]

_INDIFFERENT = ("tt.scan", "tt.print", "tt.assert", "tt.histogram")


def _wanted(op: TleOp, threads: int, vector_bytes: int) -> Vector | None:
    """How many neighbours a thread should hold along each dimension."""
    if isinstance(op, CumsumOp):
        type_ = type_of(op.input)
        most = vector_bytes // type_.bytes
        vector = tuple(min(size, most) if dim == op["axis"] else 1 for dim, size in enumerate(type_.shape))
    elif isinstance(op, AccessOp) and not isinstance(op, AtomicOp):
        type_, vector = op.data_type, op["vector"]
    else:
        return None
    return vector if type_.size > threads and max(vector) > 1 else None


def preferences(module: Module, threads: int, vector_bytes: int) -> dict[TleOp, Vector]:
    ops = walk(module.root)
    wishes = {op: v for op in ops if isinstance(op, TleOp) and (v := _wanted(op, threads, vector_bytes))}
    if not wishes:
        return {}
    # Triton recomputes a tensor made of ranges and scalars in any layout, so it ties nothing together.
    free: set[SSAValue] = set()
    for op in ops:
        if is_pure(op) and all(value in free or not type_of(value).shape for value in op.operands):
            free.update(op.results)
    flow = Flow(module)
    chosen: dict[TleOp, Vector] = {}
    seen: set[Operation] = set()
    for first in wishes:
        if first in seen:
            continue
        group = _connected(first, flow, free)
        seen.update(group)
        if not any(_imposes(op) for op in group):
            wishing = [op for op in group if isinstance(op, TleOp) and op in wishes]
            leader = max(wishing, key=lambda op: (type_of(op.operands[0]).size, max(wishes[op])))
            shape = type_of(leader.operands[0]).shape
            chosen.update((op, wishes[leader]) for op in wishing if type_of(op.operands[0]).shape == shape)
    return chosen


def _imposes(op: Operation) -> bool:
    return not (isinstance(op, TleOp) or is_pure(op) or op.name in _INDIFFERENT)


def _connected(start: Operation, flow: Flow, free: set[SSAValue]) -> list[Operation]:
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
                pending += [] if _imposes(op) else [*op.operands, *op.results]
    return list(ops)


def _neighbours(value: SSAValue) -> Iterator[Operation]:
    if isinstance(value, OpResult):
        yield value.op
    # A dot's factors pass through shared memory, whatever their layout.
    yield from (use.operation for use in value.uses if use.operation.name != "tt.dot" or use.index > 1)
