"""Finds the buffers that each barrier and pipe lies in, and the slot that each access goes through."""

from __future__ import annotations

from collections.abc import Callable

from xdsl.ir import SSAValue

from triton_tle._analysis.flow import reach
from triton_tle._analysis.provenance import Provenance
from triton_tle._ir import source
from triton_tle._ir.attributes import HELD_ATTRIBUTE
from triton_tle._ir.builder import replace
from triton_tle._ir.module import Module, find, uses
from triton_tle._ir.ops import tt
from triton_tle._ir.ops.base import Op
from triton_tle._ir.ops.shared import AccessOp, AllocOp, LoadOp
from triton_tle._ir.ops.signals import HeldOp, PipeOp, SignalOp
from triton_tle._ir.types import type_of
from triton_tle._passes.context import Context, Pipe


def trace_slots(module: Module, context: Context) -> None:
    """Note each `tle.held` on the accesses whose pointer certainly comes from it. It then does nothing."""

    def moved(pointer: SSAValue) -> list[SSAValue]:
        return [
            op.results[0] for op, _ in uses(pointer) if isinstance(op, (tt.AddPtr, tt.Bitcast, tt.Shaping))
        ]

    for hold in find(module.root, HeldOp):
        for op, index in (use for pointer in reach(hold.result, moved) for use in uses(pointer)):
            if isinstance(op, tt.PointerAccess) and index == 0:
                op.set_attributes({HELD_ATTRIBUTE: f"{hold.id} : i32"})
        hold.result.replace_all_uses_with(hold.pointer)


def raise_signals(
    module: Module, context: Context, origins: Provenance, address: Callable[[SSAValue], SSAValue]
) -> None:
    def buffers(op: Op, pointer: SSAValue) -> tuple[int, ...]:
        found = origins[pointer]
        if not found or not all(isinstance(origin, AllocOp) for origin in found):
            raise source.error(module, op, "this barrier or pipe cannot be traced to its allocation")
        return tuple(sorted(origin.id for origin in found if isinstance(origin, AllocOp)))

    for op in find(module.root, SignalOp):
        op.buffers = buffers(op, op.cell)
        op.operands = [address(value) if type_of(value).pointee else value for value in op.operands]
    for pipe in find(module.root, PipeOp):
        names = filter(None, pipe.fields.split(","))
        fields = {name: buffers(pipe, base) for name, base in zip(names, pipe.payload, strict=True)}
        (cells,), (flags,) = buffers(pipe, pipe.cells), buffers(pipe, pipe.flags)
        readers = [name for name in pipe.readers.split(",") if name]
        at = source.position(module, pipe)
        context.pipes[cells] = Pipe(
            pipe.title, pipe.capacity, readers, bool(pipe.one_shot), fields, flags, at
        )
        replace(pipe)


def drop_flags(module: Module, context: Context) -> None:
    """A pipe whose readers never ask `is_closed` need not say."""
    accesses = find(module.root, AccessOp)
    read = {
        buffer for op in accesses if isinstance(op, LoadOp) and op.result.first_use for buffer in op.buffers
    }
    unread = {pipe.flags for pipe in context.pipes.values()} - read
    for op in accesses:
        if unread.issuperset(op.buffers):
            replace(op)
