"""Which buffers of tensor memory each handle may name, and when each is allocated."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple, cast

from xdsl.ir import Block, Operation, OpResult, Region, SSAValue

from triton_tle._analysis.flow import Flow
from triton_tle._ir import source
from triton_tle._ir.attributes import WARPS_ATTRIBUTE
from triton_tle._ir.module import Module, ancestors, find, function_of, holder, loops_around, uses
from triton_tle._ir.ops import scf, tt
from triton_tle._ir.ops.base import Op
from triton_tle._ir.ops.tmem import TmemAllocOp, TmemFreeOp, TmemOp
from triton_tle._ir.regions import Regions

Buffers = frozenset[TmemAllocOp]


class _State(NamedTuple):
    """The buffers that some path to here leaves allocated, and those that some path leaves freed."""

    live: Buffers = frozenset()
    freed: Buffers = frozenset()


def _merge(states: Iterable[_State]) -> _State:
    return _State(*(frozenset().union(*parts) for parts in zip(*states, strict=True)))


class Liveness:
    """Follows every path through the kernel, and refuses one that may use a freed buffer."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self.ops = find(module.root, TmemOp)
        self.buffers = [op for op in self.ops if isinstance(op, TmemAllocOp)]
        #: For each buffer, those that may be allocated at the same time.
        self.conflicts: dict[TmemAllocOp, set[TmemAllocOp]] = defaultdict(set)
        #: What may still be allocated after each `dealloc`.
        self.survivors: dict[Operation, Buffers] = {}
        self._origins: dict[SSAValue, set[TmemAllocOp]] = defaultdict(set)
        self._freed_by: dict[TmemAllocOp, Operation] = {}
        self._arguments: dict[SSAValue, Buffers] = {}
        flow = Flow(module)
        for buffer in self.buffers:
            self._spread(buffer, flow)
        for op in self.ops:
            # Each of the kernel's threads keeps its elements in its own lane, and has its own handle.
            if function_of(op).get(WARPS_ATTRIBUTE) is not None:
                rule = (
                    "a worker cannot use tensor memory; use it in the default partition, or use shared memory"
                )
                raise source.error(module, op, rule)
            if isinstance(op, (TmemAllocOp, TmemFreeOp)):
                self._check_place(op)
        self._kernel()

    def named_by(self, op: Operation) -> Buffers:
        """The buffers that the op allocates, or may be given."""
        values = op.results if isinstance(op, TmemAllocOp) else op.operands
        return frozenset(buffer for value in values for buffer in self._origins.get(value, ()))

    def _spread(self, buffer: TmemAllocOp, flow: Flow) -> None:
        pending: list[SSAValue] = [buffer.handle]
        while pending:
            value = pending.pop()
            if buffer not in self._origins[value]:
                self._origins[value].add(buffer)
                pending += flow.targets.get(value, ())
                pending += [
                    result for op, index in uses(value) if index in op.FORWARDS for result in op.results
                ]

    def _check_place(self, op: TmemAllocOp | TmemFreeOp) -> None:
        if function_of(op) is not self._module.kernel:
            rule = "a helper that is not inlined cannot allocate or free tensor memory; do that in the kernel"
            raise source.error(self._module, op, rule)
        if any(parent.REGIONS is Regions.CONCURRENT for parent in ancestors(op)):
            raise source.error(self._module, op, "allocate and free tensor memory outside the partitions")
        for loop in loops_around(op):
            if any(op in self._origins.get(value, ()) for value in loop.body().args if value.first_use):
                rule = (
                    "this buffer is still in use when the loop allocates it again; allocate before the loop"
                )
                raise source.error(self._module, op, rule)

    def _kernel(self) -> None:
        """Triton merges exits that differ only in their buffers, so each way into a block is kept apart."""
        blocks = reachable(self._module.kernel.body())
        arrivals: dict[Block, dict[tuple[Buffers, ...], _State]] = defaultdict(dict)
        arrivals[blocks[0]][()] = _State()
        for block in blocks:
            for arguments, start in arrivals[block].items():
                self._arguments = dict(zip(block.args, arguments, strict=False))
                state = self._ops(block.ops, start)
                for successor, edge in zip(successors(block), cast(Op, block.last_op).edges(), strict=True):
                    way = tuple(map(self._named_here, edge.sources))
                    arrivals[successor][way] = _merge([state, arrivals[successor].get(way, state)])

    def _named_here(self, value: SSAValue) -> Buffers:
        if value not in self._origins:
            return frozenset()
        if isinstance(value, OpResult) and (op := holder(value)).FORWARDS:
            return frozenset().union(*(self._named_here(op.operands[index]) for index in op.FORWARDS))
        return self._arguments.get(value, frozenset(self._origins[value]))

    def _ops(self, ops: Iterable[Operation], state: _State) -> _State:
        for op in ops:
            state = self._op(cast(Op, op), state)
        return state

    def _region(self, region: Region, state: _State) -> _State:
        return self._ops(region.block.ops if region.blocks else (), state)

    def _op(self, op: Op, state: _State) -> _State:
        if op.REGIONS in (Regions.BRANCHING, Regions.CONCURRENT):
            return _merge(self._region(region, state) for region in op.regions)
        if op.REGIONS is Regions.SEQUENTIAL:
            return self._ops((inner for region in op.regions for inner in region.ops), state)
        if isinstance(op, scf.Loop):
            return self._loop(op, state)
        if isinstance(op, TmemAllocOp):
            for other in state.live - {op}:
                self.conflicts[op].add(other)
                self.conflicts[other].add(op)
            return _State(state.live | {op}, state.freed - {op})
        if not isinstance(op, (TmemOp, tt.Call)):
            return state
        named: Buffers = frozenset().union(*map(self._named_here, op.operands))
        if named & state.freed:
            self._refuse(op, next(b for b in self.buffers if b in named & state.freed), state)
        if isinstance(op, TmemFreeOp):
            self._freed_by.update(dict.fromkeys(named, op))
            # If the buffer is chosen at run time, each of the candidates may live on.
            live = state.live - named if len(named) == 1 else state.live
            self.survivors[op] = self.survivors.get(op, live) | live
            return _State(live, state.freed | named)
        return state

    def _loop(self, loop: scf.Loop, state: _State) -> _State:
        while True:
            end = state
            ends = [end := self._region(region, end) for region in loop.regions]
            if (again := _merge([state, end])) == state:
                return state if loop.LAST_REGION is None else ends[loop.LAST_REGION]
            state = again

    def _refuse(self, op: Operation, buffer: TmemAllocOp, state: _State) -> None:
        fault = "double free" if isinstance(op, TmemFreeOp) else "use after free"
        freed = "may have been freed" if buffer in state.live else "was freed"
        at = source.position(self._module, self._freed_by[buffer])
        advice = "move or remove that tle.gpu.dealloc, since the kernel frees everything when it ends"
        raise source.error(self._module, op, f"{fault}: {buffer.label} {freed} at {at}; {advice}")


def successors(block: Block) -> list[Block]:
    return list(cast(Operation, block.last_op).successors)


def reachable(start: Block) -> list[Block]:
    """The blocks that can follow `start`, each after all of them that lead to it. Only `scf` makes cycles."""
    finished: dict[Block, None] = {}
    pending = [start]
    while pending:
        ahead = [block for block in successors(pending[-1]) if block not in finished]
        if ahead:
            pending += ahead
        else:
            finished.setdefault(pending.pop())
    return list(reversed(finished))
