"""Which buffers of tensor memory each handle may name, and when each is allocated."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple, cast

from xdsl.ir import Block, Operation, OpResult, Region, SSAValue

from triton_tle._analysis.flow import LOOPS, Flow, branches, entry_arguments
from triton_tle._ir import source
from triton_tle._ir.dialect import TmemAllocOp, TmemFreeOp, TmemOp
from triton_tle._ir.host import Module, ancestors, function_of, walk

Buffers = frozenset[TmemAllocOp]

_CARRIES = ("tle.tmem_slot", "arith.select", "tt.splat", "ttg.convert_layout")


class _State(NamedTuple):
    """The buffers that some path to here leaves allocated, and those that some path leaves freed."""

    live: Buffers = frozenset()
    freed: Buffers = frozenset()


def _merge(states: Iterable[_State]) -> _State:
    return _State(*(frozenset().union(*parts) for parts in zip(*states, strict=True)))


class Lifetimes:
    """Follows every path through the kernel, and refuses one that may use a freed buffer."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self.ops = [op for op in walk(module.root) if isinstance(op, TmemOp)]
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
                pending += [use.operation.results[0] for use in value.uses if use.operation.name in _CARRIES]

    def _check_place(self, op: TmemAllocOp | TmemFreeOp) -> None:
        if function_of(op) is not self._module.kernel:
            rule = "a helper that is not inlined cannot allocate or free tensor memory; do that in the kernel"
            raise source.error(self._module, op, rule)
        for loop in (parent for parent in ancestors(op) if parent.name in LOOPS):
            if any(op in self._origins.get(value, ()) for value in entry_arguments(loop) if value.first_use):
                rule = (
                    "this buffer is still in use when the loop allocates it again; allocate before the loop"
                )
                raise source.error(self._module, op, rule)

    def _kernel(self) -> None:
        """Triton merges exits that differ only in their buffers, so each way into a block is kept apart."""
        blocks = reachable(self._module.kernel.regions[0].blocks[0])
        arrivals: dict[Block, dict[tuple[Buffers, ...], _State]] = defaultdict(dict)
        arrivals[blocks[0]][()] = _State()
        for block in blocks:
            for arguments, start in arrivals[block].items():
                self._arguments = dict(zip(block.args, arguments, strict=False))
                state = self._ops(block.ops, start)
                for successor, values in branches(cast(Operation, block.last_op)):
                    way = tuple(map(self._named_here, values))
                    arrivals[successor][way] = _merge([state, arrivals[successor].get(way, state)])

    def _named_here(self, value: SSAValue) -> Buffers:
        if value not in self._origins:
            return frozenset()
        if isinstance(value, OpResult) and value.op.name in _CARRIES:
            return frozenset().union(*map(self._named_here, value.op.operands))
        return self._arguments.get(value, frozenset(self._origins[value]))

    def _ops(self, ops: Iterable[Operation], state: _State) -> _State:
        for op in ops:
            state = self._op(op, state)
        return state

    def _region(self, region: Region, state: _State) -> _State:
        return self._ops(region.block.ops if region.blocks else (), state)

    def _op(self, op: Operation, state: _State) -> _State:
        if op.name == "scf.if":
            return _merge(self._region(region, state) for region in op.regions)
        if op.name in LOOPS:
            return self._loop(op, state)
        if isinstance(op, TmemAllocOp):
            for other in state.live - {op}:
                self.conflicts[op].add(other)
                self.conflicts[other].add(op)
            return _State(state.live | {op}, state.freed - {op})
        if not isinstance(op, TmemOp) and op.name != "tt.call":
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

    def _loop(self, loop: Operation, state: _State) -> _State:
        while True:
            end = state
            ends = [end := self._region(region, end) for region in loop.regions]
            if (again := _merge([state, end])) == state:
                return state if loop.name == "scf.for" else ends[0]
            state = again

    def _refuse(self, op: Operation, buffer: TmemAllocOp, state: _State) -> None:
        fault = "double free" if isinstance(op, TmemFreeOp) else "use after free"
        freed = "may have been freed" if buffer in state.live else "was freed"
        at = source.position(self._module, self._freed_by[buffer])
        advice = "move or remove that tle.gpu.dealloc, since the kernel frees everything when it ends"
        raise source.error(self._module, op, f"{fault}: {buffer['label']} {freed} at {at}; {advice}")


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
