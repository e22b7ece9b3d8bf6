"""The reduction of a whole tensor: over a thread's registers, a warp's lanes, and then the warps' results."""

from __future__ import annotations

from functools import partial, reduce

from xdsl.ir import SSAValue

from triton_tle._codegen.emitter import Thread
from triton_tle._codegen.registry import lowers
from triton_tle._ir.layout import Layouts
from triton_tle._ir.ops.registers import ReduceOp
from triton_tle._ir.types import type_of

_BYTES = 4


def _scratch_bytes(op: ReduceOp, layouts: Layouts) -> int:
    layout = layouts.of(op, type_of(op.input))
    return _BYTES << len(layout.warps) if any(map(any, layout.warps)) else 0


@lowers(ReduceOp, _scratch_bytes)
def _reduce(thread: Thread, op: ReduceOp) -> list[SSAValue]:
    layout, registers = thread.layout(type_of(op.input)), thread.registers(op.input)
    scratch, lanes, warps = thread.scratch(op), thread.scope.lanes, thread.scope.warps
    combine = partial(thread.arith, op.kind)
    value = reduce(combine, (registers[number] for number in layout.distinct_registers))
    copies = layout.replica_threads & (layout.lane_mask if scratch is None else -1)
    value = _over_lanes(thread, op.kind, value, copies)
    if scratch is None:
        return [value]

    def slot(warp: SSAValue) -> SSAValue:
        return thread.arith("addi", scratch, thread.arith("muli", warp, _BYTES))

    own = thread.arith("shrui", thread.id, len(layout.lanes))
    thread.vendor.store(thread, slot(own), thread.first_of(layout.lane_mask), [value], False)
    thread.barrier()
    first = thread.arith("andi", thread.id, min(lanes, warps) - 1)
    slots = (slot(thread.arith("addi", first, start)) for start in range(0, warps, lanes))
    posted = (thread.vendor.load(thread, each, None, [thread.constant(0)], False)[0] for each in slots)
    return [_over_lanes(thread, op.kind, reduce(combine, posted), layout.lane_mask & -warps)]


def _over_lanes(thread: Thread, kind: str, value: SSAValue, copies: int) -> SSAValue:
    """Threads whose indices differ only in the bits `copies` have the same elements. A sum takes one."""
    if kind == "addi" and (first := thread.first_of(copies)):
        value = thread.select(first, value, thread.constant(0))
    if thread.vendor.reductions:
        result: SSAValue = thread.vendor.reductions.reduce(thread, kind, value)
        return result
    for bit in range(thread.scope.lanes.bit_length() - 1):
        partner = thread.arith("xori", thread.lane(), 1 << bit)
        value = thread.arith(kind, value, thread.vendor.shuffle(thread, value, partner))
    return value
