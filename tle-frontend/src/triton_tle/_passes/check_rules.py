"""Refuses, at the user's line, what would otherwise be compiled on a guess."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.ir import Operation

from triton_tle._analysis.flow import LOOPS, Flow, entry_arguments, returns
from triton_tle._analysis.provenance import ACCESSES, Doubt, Provenance
from triton_tle._ir.dialect import AllocOp, ExpectLocalOp, TleOp
from triton_tle._ir.host import Module, ancestors, function_of, walk
from triton_tle._ir.source import error

_STRUCTURE = ("builtin.module", "tt.func", "scf.if", *LOOPS)


def check_rules(module: Module, flow: Flow, origins: Provenance) -> None:
    for op in origins.unsupported:
        raise error(module, op, f"{op.name} cannot take a local pointer; use tl.load, tl.store or an atomic")
    for op in walk(module.root):
        if isinstance(op, ExpectLocalOp) and not origins[op.pointer]:
            raise error(
                module,
                op,
                "this value is cast to a shared-memory pointer, but does not come from tle.gpu.local_ptr; "
                "add offsets to a local pointer instead",
            )
        if isinstance(op, TleOp) or (op.name in ACCESSES and origins[op.operands[0]]):
            _check_operation(module, op, origins)
        if isinstance(op, AllocOp):
            _check_one_at_a_time(module, op, flow, origins)


def _check_operation(module: Module, op: Operation, origins: Provenance) -> None:
    for parent in ancestors(op):
        if parent.name not in _STRUCTURE:
            raise error(
                module, op, f"TLE cannot be used in the function given to {parent.name}; use it outside"
            )
    for doubt in Doubt:
        if op.name in ACCESSES and doubt in origins[op.operands[0]]:
            raise error(
                module,
                op,
                f"this pointer {doubt.value}; keep local pointers apart from global ones, "
                "and compute or store offsets rather than addresses",
            )


def _enclosing(op: Operation, flow: Flow) -> Iterator[Operation]:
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
    for scope in _enclosing(alloc, flow):
        if scope.name in LOOPS:
            carried = [argument for argument in entry_arguments(scope) if argument.first_use is not None]
            outlives = "is still in use when the loop allocates it again; allocate before the loop"
        elif scope.name == "tt.func" and len(flow.calls.get(scope, ())) > 1:
            carried = [value for end in returns(scope) for value in end.operands]
            outlives = "is returned by a helper that is called twice and not inlined; allocate in the callers"
        else:
            continue
        if any(alloc in origins[value] and Doubt.LOST not in origins[value] for value in carried):
            raise error(module, alloc, f"this buffer {outlives}")
