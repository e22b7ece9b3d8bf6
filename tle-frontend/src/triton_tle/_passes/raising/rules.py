"""Refuses, at the user's line, what would otherwise be compiled on a guess."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.ir import Operation, SSAValue

from triton_tle._analysis.flow import Flow
from triton_tle._analysis.provenance import Doubt, Provenance
from triton_tle._ir import source
from triton_tle._ir.module import Module, ancestors, function_of, walk
from triton_tle._ir.ops import tt
from triton_tle._ir.ops.base import Op
from triton_tle._ir.ops.shared import AllocOp, ExpectLocalOp
from triton_tle._ir.ops.tle import TleOp
from triton_tle._ir.regions import Regions


def check_rules(module: Module, flow: Flow, origins: Provenance) -> None:
    for op in origins.unsupported:
        raise source.error(
            module, op, f"{op.name} cannot take a local pointer; use tl.load, tl.store or an atomic"
        )
    for op in walk(module.root):
        if isinstance(op, ExpectLocalOp) and not origins[op.pointer]:
            raise source.error(
                module,
                op,
                "this value is cast to a shared-memory pointer, but does not come from tle.gpu.local_ptr; "
                "add offsets to a local pointer instead",
            )
        if isinstance(op, TleOp):
            _check_place(module, op)
        elif isinstance(op, tt.PointerAccess) and origins[op.pointer]:
            _check_place(module, op)
            _check_pointer(module, op, origins)
        if isinstance(op, AllocOp):
            _check_one_at_a_time(module, op, flow, origins)


def _check_place(module: Module, op: Operation) -> None:
    for parent in ancestors(op):
        if parent.REGIONS is Regions.SCALAR:
            rule = f"TLE cannot be used in the function given to {parent.name}; use it outside"
            raise source.error(module, op, rule)


def _check_pointer(module: Module, op: tt.PointerAccess, origins: Provenance) -> None:
    for doubt in Doubt:
        if doubt in origins[op.pointer]:
            raise source.error(
                module,
                op,
                f"this pointer {doubt.value}; keep local pointers apart from global ones, "
                "and compute or store offsets rather than addresses",
            )


def _enclosing(op: Operation, flow: Flow) -> Iterator[Op]:
    """The ops and functions that are running whenever `op` runs, through every caller."""
    pending, seen = [op], set()
    while pending:
        inner = pending.pop()
        yield from ancestors(inner)
        if (function := function_of(inner)) not in seen:
            seen.add(function)
            pending += flow.calls.get(function, ())


def _check_one_at_a_time(module: Module, alloc: AllocOp, flow: Flow, origins: Provenance) -> None:
    """An allocation has one place in memory, so its buffer must be dead before it runs again."""
    carried: list[SSAValue]
    for outer in _enclosing(alloc, flow):
        if outer.REGIONS is Regions.LOOPING:
            carried = [argument for argument in outer.body().args if argument.first_use is not None]
            outlives = "is still in use when the loop allocates it again; allocate before the loop"
        elif isinstance(outer, tt.Function) and len(flow.calls.get(outer, ())) > 1:
            carried = [value for end in outer.returns for value in end.operands]
            outlives = "is returned by a helper that is called twice and not inlined; allocate in the callers"
        else:
            continue
        if any(alloc in origins[value] and Doubt.LOST not in origins[value] for value in carried):
            raise source.error(module, alloc, f"this buffer {outlives}")
