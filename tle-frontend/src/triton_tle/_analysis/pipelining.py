"""Which loops with `tle` ops can be left to Triton's pipeliner."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import SSAValue

from triton_tle._analysis.flow import reach
from triton_tle._analysis.liveness import allocations
from triton_tle._analysis.staging import is_loaded
from triton_tle._interface import Limits
from triton_tle._ir import source
from triton_tle._ir.attributes import NUM_STAGES
from triton_tle._ir.effects import WRITES, Effect
from triton_tle._ir.module import Module, ancestors, holder, walk
from triton_tle._ir.ops import scf, tt
from triton_tle._ir.ops.base import Op
from triton_tle._ir.ops.shared import LoadOp, StoreOp
from triton_tle._ir.ops.staged import ReadSlotOp, StageOp, WriteSlotOp
from triton_tle._ir.ops.tle import TleOp
from triton_tle._ir.reasons import Reason
from triton_tle._ir.types import type_of

_USE_A_RING = "copy the loads into a ring of slots some iterations ahead"


def asks_for_stages(loop: scf.For) -> bool:
    """The launch's `num_stages` has a default, so only the loop's own is a request."""
    return max(loop.integers(NUM_STAGES)[:1], default=0) > 1


def orders_loads(op: Op) -> bool:
    """Whether a load could give another value if the pipeliner started it before the op, as it would."""
    volatile = isinstance(op, tt.Load) and op.is_volatile
    return volatile or bool(op.effects & (Effect.WRITES_GLOBAL | Effect.SYNCHRONISES | Effect.UNKNOWN))


def has_dot(loop: scf.For) -> bool:
    """Triton pipelines such a loop without being asked."""
    return any(isinstance(op, (tt.Dot, tt.ScaledDot)) for op in walk(loop))


def loads_to_pipeline(loop: scf.For) -> list[Op]:
    """Its loads of tensors from global memory, but for those that a copy into a buffer is made of."""

    def inputs(value: SSAValue) -> Sequence[SSAValue]:
        return op.operands if (op := holder(value)) is not loop and loop.is_ancestor(op) else ()

    stores = (op.operands[-1] for op in walk(loop) if isinstance(op, (StoreOp, WriteSlotOp)))
    copied = {part for value in stores if is_loaded(value) for part in reach(value, inputs)}
    loads = (op for op in loop.body().ops if isinstance(op, (tt.Load, tt.DescriptorLoad)))
    return [op for op in loads if type_of(op.results[0]).shape and op.results[0] not in copied]


def why_ordered(module: Module, loop: scf.For, limits: Limits) -> Reason | None:
    """Why the `tle` ops of an innermost loop must run in their own iterations. Hints do not count."""
    ops, buffers = walk(loop), allocations(module)

    def at(op: Op) -> str:
        return f"line {source.position(module, op).line}"

    for op in ops:
        if isinstance(op, tt.Call):
            return Reason(f"{at(op)} calls a function that is not inlined", f"inline it, or {_USE_A_RING}")
        if isinstance(op, (LoadOp, ReadSlotOp)):
            if isinstance(op, LoadOp) and (op.volatile or any(buffers[n].remote for n in op.buffers)):
                return Reason(f"{at(op)} reads a buffer that others may change meanwhile", _USE_A_RING)
            if not all(isinstance(outer, scf.If) or outer.is_ancestor(loop) for outer in ancestors(op)):
                return Reason(f"{at(op)} reads a buffer in a helper that returns early", "give it one return")
        elif isinstance(op, TleOp) and not isinstance(op, StageOp):
            does = "writes a buffer" if op.effects & WRITES else f"has a {op.name}"
            return Reason(f"{at(op)} {does}", f"move that out of the loop, or {_USE_A_RING}")
    if module.is_concurrent:
        return Reason("the kernel has partitions, barriers, pipes or wgmma", "load through a pipe")
    if not limits.pipelined_reads:
        advice = "read the buffer before the loop, or keep its data in global memory"
        return Reason("this GPU's pipeliner cannot be given a loop that uses a buffer", advice)
    for op in ops:
        if Effect.SYNCHRONISES in op.effects:
            return Reason(f"{at(op)} is a barrier", f"remove it, or {_USE_A_RING}")
        if orders_loads(op) and not asks_for_stages(loop):
            advice = "if it cannot, ask for stages with tl.range(..., num_stages=3)"
            return Reason(f"{at(op)} may change what a later iteration loads", advice)
    return None
