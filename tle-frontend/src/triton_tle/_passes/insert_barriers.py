"""Makes each access appear to finish for the whole program before the next starts.

A barrier goes right before the first access that needs it, so that it also serves the most later ones.
A loop or a call is treated as one access: what it needs from earlier code is settled once, before it.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import cast

from xdsl.ir import Block, Operation, Region, SSAValue

from triton_tle._analysis import exchanges, hazards
from triton_tle._analysis.flow import LOOPS, needed_by_writes
from triton_tle._analysis.hazards import Accesses
from triton_tle._analysis.layout import Layouts
from triton_tle._analysis.lifetimes import allocations
from triton_tle._ir import source
from triton_tle._ir.builder import Builder
from triton_tle._ir.dialect import AccessOp, BarrierOp, TleOp
from triton_tle._ir.host import HostOp, Module, callee, constant

_SHARED_MEMORY = 1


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


def _seen_from_outside(accesses: Accesses, scope: Operation) -> Accesses:
    """An address that `scope` computes may differ each time it runs, so it identifies no thread."""
    return Accesses(
        replace(access, owner=None)
        if isinstance(access.owner, SSAValue) and scope.is_ancestor(access.owner.owner)
        else access
        for access in accesses
    )


def insert_barriers(module: Module, layouts: Layouts) -> None:
    _Inserter(module, layouts).summary(module.kernel)


class _Inserter:
    def __init__(self, module: Module, layouts: Layouts) -> None:
        self._module, self._layouts = module, layouts
        self._functions, self._buffers = module.functions, allocations(module)
        self._summaries: dict[Operation, _State] = {}

    @cached_property
    def _needed(self) -> set[Operation]:
        """Triton will delete any other op, and with it the barrier inside."""
        return needed_by_writes(self._module)

    def summary(self, op: Operation) -> _State:
        """Order the accesses within a loop or function, once, and say how it looks to its surroundings."""
        if op not in self._summaries:
            state = self._loop(op) if op.name in LOOPS else self._region(op.regions[0], _State())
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
        if loop.name == "scf.for":
            lower, upper = constant(loop.operands[0]), constant(loop.operands[1])
            state.open |= lower is None or upper is None or lower >= upper
        return state

    def _region(self, region: Region, state: _State) -> _State:
        arrivals: dict[Block, list[_State]] = {block: [] for block in region.blocks}
        exits: list[_State] = []
        for index, block in enumerate(region.blocks):
            state = _merge(arrivals[block]) if index else state
            for op in block.ops:
                state = self._op(op, state)
            successors = cast(Operation, block.last_op).successors
            for destination in [arrivals[successor] for successor in successors] or [exits]:
                destination.append(state)
        return _merge(exits or [state])

    def _op(self, op: Operation, state: _State) -> _State:
        if op.name == "scf.if":
            return _merge([self._region(region, _merge([state])) for region in op.regions])
        if op.name in LOOPS or op.name == "tt.call":
            self._enter(op, state, self.summary(self._functions[callee(op)] if op.name == "tt.call" else op))
        elif isinstance(op, TleOp) and not isinstance(op, BarrierOp):
            self._enter(op, state, self._effects(op))
        elif self._synchronises(op, state):
            state.barrier()
        return state

    def _effects(self, op: TleOp) -> _State:
        first = Accesses()
        if isinstance(op, AccessOp):
            first.update(hazards.accesses(op, self._buffers, self._layouts[op.data_type.data]))
        if op["scratch"] is None:
            return _State(first, first)
        scratch = self._buffers[op["scratch"]]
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

    def _synchronises(self, op: Operation, state: _State) -> bool:
        if op.name in ("tle.barrier", "gpu.barrier"):
            return True
        if op.name == "ttg.barrier":
            return bool(cast(HostOp, op).integers("addrSpace")[0] & _SHARED_MEMORY)
        if exchanges.is_candidate(op) and (state.open or any(state.pending)):
            return exchanges.crosses_warps(op, self._layouts) and op in self._needed
        return False
