"""Corrects the phases of a ring of barriers that starts counting anew for each tile.

    for tile in range(...):
        for k in range(STEPS):
            barrier_wait(ring[k % STAGES], phaseIdx=k // STAGES)

The barriers go on counting, so this is right only if each completes an even number of times for a tile. For
other `STEPS` it hangs or reads stale data. FlagGems' `w8a8_block_fp8_bmm` is written so, and takes that path
only where TLE is installed.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple, cast

from xdsl.ir import BlockArgument, SSAValue

from triton_tle._analysis.flow import Flow
from triton_tle._analysis.provenance import Provenance
from triton_tle._ir import source
from triton_tle._ir.builder import Builder
from triton_tle._ir.module import Module, constant, defining, find, holder, producer
from triton_tle._ir.ops import scf, tt
from triton_tle._ir.ops.base import OpaqueOp
from triton_tle._ir.ops.signals import ArriveOp, InitBarriersOp, SignalOp, WaitOp
from triton_tle._passes.context import Context

_SAME_IN_EVERY_PARTITION = ("arith.", "tt.get_program_id", "tt.get_num_programs")


class _Nest(NamedTuple):
    """An op that visits the barriers `k % stages` for each `k` below `steps`, in each turn of `tiles`."""

    tiles: scf.For
    steps: int
    stages: int
    #: None if there is one step, since Triton has then removed its loop.
    stage: SSAValue | None


def continue_phases(module: Module, context: Context) -> None:
    ops = find(module.root, SignalOp)
    restarting = {op: nest for op in ops if isinstance(op, WaitOp) and (nest := _restarts(op))}
    if not restarting:
        return
    origins, users = Provenance(module, Flow(module)), defaultdict(list)
    for op in ops:
        for origin in origins[op.cell]:
            users[origin].append(op)
    for wait, nest in restarting.items():
        others = [op for origin in origins[wait.cell] for op in users[origin] if op is not wait]
        if _completes_once_for_each(module, nest, others):
            _add_earlier_tiles(wait, nest)
            context.warn(
                source.position(module, wait),
                "this phaseIdx starts again in each turn of the outer loop, but its barrier counts on. TLE "
                "adds the earlier turns; to silence this, take the index and phase from a running count",
            )


def _nest(op: SignalOp) -> _Nest | None:
    loop, indexing = op.parent_op(), defining(op.cell, tt.AddPtr)
    if op.end is not None or op.slot is not None or not isinstance(loop, scf.For):
        return None
    if indexing is None:
        return None if loop.is_ancestor(holder(op.cell)) else _Nest(loop, 1, 1, None)
    stage, tiles = indexing.operands[1], loop.parent_op()
    (first, steps, stride), stages = map(constant, loop.bounds), _divisor(stage, "arith.remsi", loop)
    if (first, stride) != (0, 1) or not (steps and stages and isinstance(tiles, scf.For)):
        return None
    return _Nest(tiles, steps, stages, stage)


def _divisor(value: SSAValue, name: str, loop: scf.For) -> int | None:
    """The constant by which an op of this name divides the loop's counter to give `value`."""
    op = producer(value, name)
    return constant(op.operands[1]) if op and op.operands[0] is loop.body().args[0] else None


def _restarts(wait: WaitOp) -> _Nest | None:
    """The loops around the wait, if a second tile may come and would get wrong phases."""
    nest, phase = _nest(wait), wait.parity
    if nest is None or nest.steps % (2 * nest.stages) == 0:
        return None
    first, end, stride = nest.tiles.bounds
    if producer(first, "tt.get_program_id") and (constant(end) or 1 << 31) <= (constant(stride) or 0):
        return None
    if nest.stage is None:
        return nest if constant(phase) is not None else None
    while (op := producer(phase, "arith.xori", "arith.andi")) and constant(op.operands[1]) == 1:
        phase = op.operands[0]
    return nest if _divisor(phase, "arith.divsi", cast(scf.For, wait.parent_op())) == nest.stages else None


def _completes_once_for_each(module: Module, nest: _Nest, others: list[SignalOp]) -> bool:
    """Whether the barriers' only other use is an arrival that ends a phase for each visit of the wait."""
    if [type(op) for op in others] not in ([InitBarriersOp, ArriveOp], [ArriveOp, InitBarriersOp]):
        return False
    init = next(op for op in others if isinstance(op, InitBarriersOp))
    arrive = next(op for op in others if isinstance(op, ArriveOp))
    theirs = _nest(arrive)
    return (
        theirs is not None
        and arrive.count == init.arrivals
        and not nest.tiles.is_ancestor(init)
        and (theirs.steps, theirs.stages) == (nest.steps, nest.stages)
        and [_formula(module, bound) for bound in theirs.tiles.bounds]
        == [_formula(module, bound) for bound in nest.tiles.bounds]
    )


def _formula(module: Module, value: SSAValue) -> object:
    """Equal for two values that are computed alike, also in different partitions."""
    op = holder(value)
    if isinstance(op, tt.Function) and isinstance(value, BlockArgument) and value.block is op.body():
        calls = [call for call in find(module.root, tt.Call) if call.callee == op.symbol]
        return _formula(module, calls[0].operands[value.index]) if len(calls) == 1 else value
    if isinstance(op, OpaqueOp) and op.name.startswith(_SAME_IN_EVERY_PARTITION):
        settings = [op.get(key) for key in ("value", "axis", "predicate")]
        return op.name, settings, [_formula(module, operand) for operand in op.operands]
    return value


def _add_earlier_tiles(wait: WaitOp, nest: _Nest) -> None:
    build, (first, _, stride) = Builder(wait), nest.tiles.bounds
    turn = build.arith("divsi", build.arith("subi", nest.tiles.body().args[0], first), stride)
    earlier = build.convert(turn, "i32")
    if nest.stage is not None:
        rounds, rest = divmod(nest.steps, nest.stages)
        one_more = build.convert(build.compare("slt", nest.stage, rest), "i32")
        earlier = build.arith("muli", earlier, build.arith("addi", one_more, rounds))
    wait.operands[1] = build.arith("xori", wait.parity, build.arith("andi", earlier, 1))
