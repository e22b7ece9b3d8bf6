"""Finds the kernel's own arithmetic on pointers into buffers whose shape `alloc` rounded up."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.ir import Operation, SSAValue

from triton_tle._analysis.flow import Flow, reach
from triton_tle._analysis.provenance import keeps_address
from triton_tle._errors import arithmetic_warning
from triton_tle._ir import source
from triton_tle._ir.builder import replace
from triton_tle._ir.module import Module, find, uses
from triton_tle._ir.ops import tt
from triton_tle._ir.ops.base import Op
from triton_tle._ir.ops.shared import RoundedOp
from triton_tle._passes.context import Context


def warn_of_rounding(module: Module, context: Context) -> None:
    """Remove each `tle.rounded`, and warn of each line that does such arithmetic."""
    notes = find(module.root, RoundedOp)
    if not notes:
        return
    flow = Flow(module)
    found = {
        (source.position(module, op)._replace(column=0), arithmetic_warning(note.rounding))
        for note in notes
        for op in _arithmetic(note.result, flow)
    }
    for note in notes:
        replace(note, [note.pointer])
    for at, message in sorted(found):
        context.warn(at, message)


def _arithmetic(pointer: SSAValue, flow: Flow) -> Iterator[Operation]:
    """The first offset that is added to it on each path, or its way back from an integer."""
    moves = (tt.AddPtr, tt.IntToPtr)

    def keeping(value: SSAValue) -> list[Op]:
        return [op for op, index in uses(value) if keeps_address(op, index)]

    def step(value: SSAValue) -> list[SSAValue]:
        unmoved = (result for op in keeping(value) if not isinstance(op, moves) for result in op.results)
        return [*flow.targets.get(value, ()), *unmoved]

    return (op for value in reach(pointer, step) for op in keeping(value) if isinstance(op, moves))
