"""Checks how partitions share barriers and pipes, and gives those what the hardware needs."""

from __future__ import annotations

from collections import defaultdict
from typing import cast

from xdsl.ir import Operation

from triton_tle._interface import Concurrency
from triton_tle._ir import source
from triton_tle._ir.builder import Builder, replace
from triton_tle._ir.module import Module, ancestors, find
from triton_tle._ir.ops import ttg
from triton_tle._ir.ops.shared import AccessOp, BarrierOp
from triton_tle._ir.ops.signals import ArriveOp, InitBarriersOp, MeetOp, NamedBarrierOp, SignalOp, WaitOp
from triton_tle._ir.ops.tle import TleOp
from triton_tle._ir.scope import Scope
from triton_tle._passes.context import Context
from triton_tle._passes.partitions.limits import reserved_barriers

#: The most that the hardware can count in one phase.
_MOST_COUNT = (1 << 20) - 1


def _around(op: Operation) -> ttg.WarpSpecialize | None:
    return next((outer for outer in ancestors(op) if isinstance(outer, ttg.WarpSpecialize)), None)


def check_ends(module: Module, context: Context) -> None:
    owners: dict[object, Scope] = {}
    for op in find(module.root, SignalOp):
        if op.end is not None and len(op.buffers) == 1:
            scope = context.scopes.of(op)
            if owners.setdefault((_around(op), op.buffers, op.end), scope) is not scope:
                name = context.pipes[op.buffers[0]].name
                end = f"the reader {op.end!r}" if op.end else "the writer"
                rule = f"two partitions use {end} of pipe {name!r}; an end belongs to one partition"
                raise source.error(module, op, rule + ", so name a reader for each" * bool(op.end))


def count_meetings(module: Module, context: Context) -> None:
    """`wait_drained` takes an arrival from each partition of its pipe. One alone needs only a barrier."""
    ops = [op for op in find(module.root, SignalOp) if not isinstance(op, InitBarriersOp)]
    counts: dict[int, int] = {}
    for meet in (op for op in ops if isinstance(op, MeetOp)):
        together = [op for op in ops if op.buffers == meet.buffers and _around(op) is _around(meet)]
        parties = {context.scopes.of(op) for op in together if isinstance(op, MeetOp)}
        for op in together:
            if context.scopes.of(op) not in parties:
                rule = "another partition calls wait_drained on this pipe, so this one must too"
                raise source.error(module, op, rule)
        meet.parties = len(parties)
        if len(parties) > 1 and any(counts.setdefault(n, len(parties)) != len(parties) for n in meet.buffers):
            rule = "an earlier wait_drained on this pipe joins another number of partitions; use a new pipe"
            raise source.error(module, meet, rule)
    for op in find(module.root, SignalOp):
        if isinstance(op, MeetOp) and op.parties == 1:
            Builder(op).tle(BarrierOp, [], [])
            replace(op)
        elif isinstance(op, InitBarriersOp) and not op.arrivals:
            op.arrivals = counts.get(op.buffers[0], 0)
            if not op.arrivals:
                replace(op)


def weigh_arrivals(module: Module, context: Context) -> None:
    """An arrival weighs as much as the largest partition that makes one has threads."""
    ops = find(module.root, SignalOp)
    weight = max(
        (context.scopes.of(op).threads for op in ops if isinstance(op, (ArriveOp, MeetOp))), default=1
    )
    counted = {buffer for op in ops if isinstance(op, (WaitOp, ArriveOp)) for buffer in op.buffers}
    for op in ops:
        op.weight = weight
        if isinstance(op, InitBarriersOp) and op.role == "barrier" and counted.isdisjoint(op.buffers):
            replace(op)  # These are all named barriers, or unused.
        elif isinstance(op, InitBarriersOp) and op.arrivals * weight > _MOST_COUNT:
            rule = f"in this kernel a barrier can count {_MOST_COUNT // weight} arrivals, got {op.arrivals}"
            raise source.error(module, op, rule)


def elect_lanes(module: Module, context: Context) -> None:
    """One arrival for a warp is cheaper than one for each lane, and as correct.

    But compute-sanitizer's racecheck does not extend it to the other lanes' accesses. So it is kept for
    partitions that hand over only what engines read and write.
    """
    touching: dict[int, set[Scope]] = defaultdict(set)
    for op in find(module.root, TleOp):
        for buffer in op.touched_buffers():
            touching[buffer].add(context.scopes.of(op))
    handed = {buffer for buffer, scopes in touching.items() if len(scopes) > 1}
    handed.update(n for pipe in context.pipes.values() for field in pipe.fields.values() for n in field)
    by_thread = {
        context.scopes.of(op) for op in find(module.root, AccessOp) if handed.intersection(op.buffers)
    }
    for arrive in find(module.root, ArriveOp):
        if len(touching[arrive.buffers[0]]) > 1 and context.scopes.of(arrive) not in by_thread:
            arrive.by_warp = 1


def number_barriers(module: Module, context: Context) -> None:
    """Named barriers take the hardware's numbers from the last one down, since Triton starts at the first."""
    offer = cast(Concurrency, context.limits.concurrency)
    with_phase: dict[int, set[int | None]] = defaultdict(set)
    for op in find(module.root, SignalOp):
        for buffer in op.buffers if isinstance(op, (WaitOp, ArriveOp)) else ():
            with_phase[buffer].add(op.slot)
    numbers: dict[tuple[int, int | None], int] = {}
    reserved = reserved_barriers(module, offer)
    for op in find(module.root, NamedBarrierOp):
        if len(op.buffers) > 1:
            rule = "a barrier without phaseIdx must be known at compile time"
            raise source.error(module, op, f"{rule}; pass phaseIdx, or use an if for each")
        if not with_phase[op.buffers[0]].isdisjoint((None, op.slot)):
            rule = "this barrier is used both with and without phaseIdx; allocate one for each way"
            raise source.error(module, op, rule)
        if op.threads < (own := context.scopes.of(op).threads):
            rule = f"without phaseIdx, arrive_count counts threads: it is {op.threads}"
            raise source.error(module, op, f"{rule}, and this partition has {own}")
        op.number = numbers.setdefault((op.buffers[0], op.slot), offer.named_barriers - 1 - len(numbers))
        if op.number < reserved:
            rule = (
                f"too many named barriers: the GPU has {offer.named_barriers}, and Triton takes {reserved} "
                "of them for this kernel; pass phaseIdx to the others"
            )
            raise source.error(module, op, rule)
