"""Makes each access appear to finish for its whole scope before the next starts.

A barrier goes right before the first access that needs it, so that it also serves the most later ones.
A loop or a call is treated as one access: what it needs from earlier code is settled once, before it.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import cast

from xdsl.ir import Block, Operation, Region, SSAValue

from triton_tle._analysis import exchanges, hazards
from triton_tle._analysis.flow import needed_by_writes
from triton_tle._analysis.hazards import Accesses
from triton_tle._analysis.liveness import allocations
from triton_tle._ir import source
from triton_tle._ir.builder import Builder
from triton_tle._ir.module import Module, constant
from triton_tle._ir.ops import scf, tt
from triton_tle._ir.ops.base import Op
from triton_tle._ir.ops.engines import BulkLoadOp, WholeBufferOp
from triton_tle._ir.ops.shared import AccessOp, BarrierOp
from triton_tle._ir.ops.signals import InitBarriersOp, MeetOp, SignalOp
from triton_tle._ir.ops.tle import ExchangingOp, TleOp
from triton_tle._ir.regions import Regions
from triton_tle._passes.context import Context


@dataclass
class _State:
    """What a stretch of code leaves behind."""

    #: The accesses since the last barrier.
    pending: Accesses = field(default_factory=Accesses)
    #: The accesses before the first barrier.
    exposed: Accesses = field(default_factory=Accesses)
    #: Whether some path has met no barrier yet.
    open: bool = True

    def barrier(self) -> None:
        self.pending, self.open = Accesses(), False


def _merge(states: Iterable[_State]) -> _State:
    merged = _State(open=False)
    for state in states:
        merged.pending.update(state.pending)
        merged.exposed.update(state.exposed)
        merged.open |= state.open
    return merged


def _seen_from_outside(accesses: Accesses, op: Operation) -> Accesses:
    """An address that `op` computes may differ each time it runs, so it identifies no thread."""
    return Accesses(
        dataclasses.replace(access, owner=None)
        if isinstance(access.owner, SSAValue) and op.is_ancestor(access.owner.owner)
        else access
        for access in accesses
    )


def insert_barriers(module: Module, context: Context) -> None:
    _Inserter(module, context).summary(module.kernel)


class _Inserter:
    def __init__(self, module: Module, context: Context) -> None:
        self._module, self._layouts, self._op_effects = module, context.layouts, context.effects
        self._functions, self._buffers = module.functions, allocations(module)
        self._summaries: dict[Operation, _State] = {}

    @cached_property
    def _needed(self) -> set[Operation]:
        """Triton will delete any other op, and with it the barrier inside."""
        return needed_by_writes(self._module, self._op_effects)

    def summary(self, op: Op) -> _State:
        """Order the accesses within a loop or function, once, and say how it looks to its surroundings."""
        if op not in self._summaries:
            state = self._loop(op) if op.REGIONS is Regions.LOOPING else self._region(op.regions[0], _State())
            pending, exposed = (_seen_from_outside(part, op) for part in (state.pending, state.exposed))
            self._summaries[op] = _State(pending, exposed, state.open)
        return self._summaries[op]

    def _loop(self, loop: Operation) -> _State:
        def iteration(state: _State) -> list[_State]:
            return [state := self._region(region, _merge([state])) for region in loop.regions]

        ends = iteration(_State())
        carried = _seen_from_outside(ends[-1].pending, loop)
        if carried.conflict(ends[-1].exposed):
            iteration(_State(carried))
            ends = iteration(_State())
        state = _merge(ends)
        if isinstance(loop, scf.For):  # It may not run at all.
            lower, upper, _ = map(constant, loop.bounds)
            state.open |= lower is None or upper is None or lower >= upper
        return state

    def _region(self, region: Region, state: _State) -> _State:
        arrivals: dict[Block, list[_State]] = {block: [] for block in region.blocks}
        exits: list[_State] = []
        for index, block in enumerate(region.blocks):
            state = _merge(arrivals[block]) if index else state
            for op in block.ops:
                state = self._op(cast(Op, op), state)
            successors = cast(Operation, block.last_op).successors
            for destination in [arrivals[successor] for successor in successors] or [exits]:
                destination.append(state)
        return _merge(exits or [state])

    def _op(self, op: Op, state: _State) -> _State:
        match op.REGIONS:
            case Regions.SEQUENTIAL:
                for region in op.regions:
                    state = self._region(region, state)
            case Regions.BRANCHING:
                return _merge([self._region(region, _merge([state])) for region in op.regions])
            case Regions.LOOPING:
                self._enter(op, state, self.summary(op))
            case Regions.CONCURRENT:
                # Each region orders its own accesses. Those of different regions are the kernel's to order.
                for region in op.regions:
                    self._region(region, _State())
                state.barrier()
            case _ if isinstance(op, tt.Call):
                self._enter(op, state, self.summary(self._functions[op.callee]))
            case _ if op.orders_shared_memory or self._holds_a_barrier(op, state):
                state.barrier()
            case _ if isinstance(op, TleOp):
                self._enter(op, state, self._accesses(op))
                if isinstance(op, MeetOp):  # It waits for every thread of its own partition too.
                    state.barrier()
        return state

    def _accesses(self, op: TleOp) -> _State:
        first = Accesses()
        if isinstance(op, AccessOp):
            first.update(hazards.accesses(op, self._buffers, self._layouts.of(op, op.data_type)))
        elif isinstance(op, WholeBufferOp):
            buffers = (self._buffers[number] for number in op.touched_buffers())
            first.update(
                hazards.whole(op, each, op.KIND, op.known) for each in buffers if each.sync == "auto"
            )
            cells = op.cells if isinstance(op, BulkLoadOp) else ()
            first.update(hazards.whole(op, self._buffers[number], "signal") for number in cells)
            return _State(first, Accesses() if op.ENDS else first)
        elif isinstance(op, SignalOp):
            kind = "initialise" if isinstance(op, InitBarriersOp) else "signal"
            first.update(hazards.whole(op, self._buffers[number], kind) for number in op.buffers)
        if not isinstance(op, ExchangingOp) or op.scratch is None:
            return _State(first, first)
        # It writes its scratch buffer, holds a barrier of its own, and reads the buffer.
        scratch = self._buffers[op.scratch]
        first.update([hazards.whole(op, scratch, hazards.WRITE)])
        return _State(Accesses([hazards.whole(op, scratch, hazards.READ)]), first, open=False)

    def _enter(self, op: Operation, state: _State, inner: _State) -> None:
        if pair := state.pending.conflict(inner.exposed):
            after, before = (str(source.position(self._module, access.op)) for access in pair)
            Builder(op).tle(BarrierOp, [], [], after=after, before=before)
            state.barrier()
        if state.open:
            state.exposed.update(inner.exposed)
        if not inner.open:
            state.barrier()
        state.pending.update(inner.pending)

    def _holds_a_barrier(self, op: Op, state: _State) -> bool:
        if exchanges.is_candidate(op) and (state.open or any(state.pending)):
            return exchanges.crosses_warps(op, self._layouts) and op in self._needed
        return False
