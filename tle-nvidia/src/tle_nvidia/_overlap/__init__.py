"""Makes the copies and dots of staged buffers asynchronous: each is waited for only when it must be.

A read of a slot waits for the copy into it. A write waits for that too, and for the dot or the copy that is
reading it. A write to global memory waits for every copy that could still see it.
"""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from functools import partial, reduce
from typing import cast

from xdsl.ir import Operation

from tle_nvidia._ops import FENCE, TMA_OUT, TMA_OUT_WAIT
from tle_nvidia._overlap import copies
from tle_nvidia._overlap.dots import defer_dots, finish_loops
from tle_nvidia._overlap.gathers import share_addresses
from tle_nvidia._overlap.scoreboards import MAX_SLOTS, Barriers, Groups, Queue, unless_zero
from tle_nvidia._overlap.slots import Slots, is_harmless, slot_of
from tle_nvidia._overlap.warp_groups import split_columns
from triton_tle import ir


def overlap(module: ir.Module, buffers: Sequence[ir.Tile]) -> None:
    split_columns(module)
    share_addresses(module, buffers)
    states = [Slots(buffer) for buffer in buffers if buffer.slots <= MAX_SLOTS]
    inbound = Queue(buffers[0].scope, "cp.async.wait_group")
    outbound = Queue(buffers[0].scope, "cp.async.bulk.wait_group.read")
    for state in states:
        _find_sources(module, state, inbound)
    ops = ir.walk(module.kernel)
    views = {view: state for state in states for view in state.buffer.reads}
    writes = list(_runs(ops, {store: state for state in states for store in state.buffer.writes}, views))
    reads = list(_runs(ops, {view: state for view, state in views.items() if state.sources}, ()))
    for state in states:
        _defer_outbound(state, outbound)
    finish_loops(defer_dots(ops, states), buffers[0].scope)
    for state in states:
        _drain(state, ops)
    for run in reads:
        _before_reads(run, inbound)
    for run in writes:
        _start_writes(run)


def _find_sources(module: ir.Module, state: Slots, queue: Queue) -> None:
    """A store that becomes a copy is left with no value, as a mark of its place."""
    for store in state.buffer.writes:
        source = copies.from_pointers(module, state.buffer, store) or copies.from_descriptor(store)
        if source is None:
            continue
        state.sources[store] = source
        load = cast(Operation, store.operands[0].owner)
        store.operands = store.operands[1:]
        ir.detach(load)
        if isinstance(source, copies.FromPointers):
            state.inbound = state.inbound or Groups(state.buffer, queue)
        else:
            load.erase()
            source.detach()
            state.barriers = state.barriers or Barriers(state.buffer)


def _runs(
    ops: list[ir.Op], accesses: dict[ir.HostOp, Slots], breaks: Container[Operation]
) -> Iterator[dict[Operation, Slots]]:
    """Groups of neighbouring accesses, to different buffers."""
    run: dict[Operation, Slots] = {}
    for op in ops:
        state = accesses.get(cast(ir.HostOp, op))
        harmless = is_harmless(op) and op not in breaks
        if run and (any(state is other for other in run.values()) or not (state or harmless)):
            yield run
            run = {}
        if state:
            run[op] = state


def _defer_outbound(state: Slots, queue: Queue) -> None:
    for view in state.buffer.reads:
        for copy in [op for op in ir.readers(view.results[0]) if op.name == TMA_OUT]:
            wait = cast(Operation, copy.next_op)
            if wait.name == TMA_OUT_WAIT:
                state.outbound = state.outbound or Groups(state.buffer, queue)
                state.outbound.committed(ir.Builder(wait), slot_of(view.results[0]))
                ir.replace(wait)


def _drain(state: Slots, ops: list[ir.Op]) -> None:
    buffer = state.buffer
    alive = ops[ops.index(buffer.allocation) : ops.index(buffer.release)]
    stores = (
        [op for op in alive if op.parent is not None and copies.writes_global(op)] if state.sources else []
    )
    for op in [*stores, buffer.release]:
        build = ir.Builder(op)
        boards = state.fillers + ([state.outbound] if state.outbound and op is buffer.release else [])
        for board in boards:
            board.drain(build)
        # Each thread has waited for its own copies and dots alone.
        if state.inbound or (op is buffer.release and state.boards):
            buffer.scope.barrier(build)
    if state.barriers:
        state.barriers.release(ir.Builder(buffer.release))


def _before_reads(run: dict[Operation, Slots], queue: Queue) -> None:
    build = ir.Builder(list(run)[-1])
    for view, state in run.items():
        if state.barriers:
            state.barriers.wait(build, slot_of(view.results[0]))
    if copied := {view.results[0]: state.inbound for view, state in run.items() if state.inbound}:
        queue.wait(build, [(groups, slot_of(view)) for view, groups in copied.items()])
        if any(op.name != "ttg.local_load" for view in copied for op in ir.readers(view)):
            build.host(FENCE, [], [], "bCluster = false")
        queue.scope.barrier(build)


def _start_writes(run: dict[Operation, Slots]) -> None:
    build = ir.Builder(list(run)[-1])
    waits = [(board, slot_of(store.operands[-1])) for store, state in run.items() for board in state.boards]
    if not waits:
        return
    # A ring's slot is idle by the time it is written, so that case takes one branch.
    busy = [board.busy(build, slot) for board, slot in waits]
    rare = unless_zero(build, reduce(partial(build.arith, "ori"), busy))
    for (board, slot), flag in zip(waits, busy, strict=True):
        board.wait(unless_zero(rare, flag), slot)
    next(iter(run.values())).buffer.scope.barrier(build)
    for store, state in run.items():
        source, view = state.sources.get(store), store.operands[-1]
        here = ir.Builder(build.anchor, ir.location(store))
        if isinstance(source, copies.FromPointers):
            source.start(here, view)
            cast(Groups, state.inbound).committed(here, slot_of(view))
        elif source:
            source.start(here, view, cast(Barriers, state.barriers).arm(here, slot_of(view), source.size))
        else:
            here.host(store.name, store.operands, [])
        ir.detach(store)
