"""The number of set bits in each of a thread's elements."""

from __future__ import annotations

from xdsl.ir import SSAValue

from triton_tle._codegen.emitter import Thread
from triton_tle._codegen.registry import lowers
from triton_tle._ir.ops.registers import PopulationOp
from triton_tle._ir.types import type_of


@lowers(PopulationOp)
def _population(thread: Thread, op: PopulationOp) -> list[SSAValue]:
    kind, held = type_of(op.input), thread.registers(op.input)
    registers = thread.layout(kind).distinct_registers
    return [thread.pack({r: thread.op("llvm.intr.ctpop", [held[r]], kind.element) for r in registers}, kind)]
