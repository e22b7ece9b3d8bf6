"""Finds the kernel's own arithmetic on pointers into buffers whose shape `alloc` rounded up."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from xdsl.ir import Operation, SSAValue

from triton_tle._analysis.flow import Flow
from triton_tle._analysis.provenance import keeps_address
from triton_tle._errors import arithmetic_warning
from triton_tle._ir import source
from triton_tle._ir.builder import replace
from triton_tle._ir.dialect import RoundedOp
from triton_tle._ir.host import Module, walk


def warn_of_rounding(module: Module) -> list[dict[str, Any]]:
    """Remove each `tle.rounded`, and return a warning for each line that does such arithmetic."""
    notes = [op for op in walk(module.root) if isinstance(op, RoundedOp)]
    if not notes:
        return []
    flow = Flow(module)
    found = {
        (*source.position(module, op)[:2], arithmetic_warning(note["rounding"]))
        for note in notes
        for op in _arithmetic(note.result, flow)
    }
    for note in notes:
        replace(note, [note.pointer])
    return [{"file": file, "line": line, "message": message} for file, line, message in sorted(found)]


def _arithmetic(pointer: SSAValue, flow: Flow) -> Iterator[Operation]:
    """The first offset that is added to it on each path, or its way back from an integer."""
    pending, seen = [pointer], set[SSAValue]()
    while pending:
        value = pending.pop()
        if value in seen:
            continue
        seen.add(value)
        pending += flow.targets.get(value, ())
        for use in value.uses:
            if not keeps_address(use.operation, use.index):
                continue
            if use.operation.name in ("tt.addptr", "tt.int_to_ptr"):
                yield use.operation
            else:
                pending += use.operation.results
