"""Notes where the kernel asks for stages. A slow path there gets a warning, and elsewhere only a note."""

from __future__ import annotations

from triton_tle._analysis.pipelining import asks_for_stages
from triton_tle._ir import source
from triton_tle._ir.builder import erase
from triton_tle._ir.effects import Effect
from triton_tle._ir.module import Module, walk
from triton_tle._ir.ops import scf
from triton_tle._ir.ops.staged import AskAsyncOp, StageOp
from triton_tle._passes.context import Context


def note_requests(module: Module, context: Context) -> None:
    """By their positions in the source, which outlast the ops that later passes replace."""
    for op in walk(module.root):
        if isinstance(op, AskAsyncOp):
            context.requests.add(source.position(module, op))
            erase(op)
        elif isinstance(op, scf.For) and asks_for_stages(op):
            # At this point, a copy into a buffer still is one of Triton's stores.
            moves = (
                each for each in walk(op) if Effect.WRITES_GLOBAL in each.effects or isinstance(each, StageOp)
            )
            context.requests.update(source.position(module, inner) for inner in moves)
