"""Makes the copies and dots of staged buffers asynchronous: each is waited for only when it must be.

A read of a slot waits for the copy into it. A write waits for that too, and for the dot or the copy that is
reading it. A write to global memory waits for every copy that could still see it.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from typing import cast

from xdsl.ir import Operation

from tle_nvidia._ops import FENCE, TMA_OUT, TMA_OUT_WAIT
from tle_nvidia._overlap import copies
from tle_nvidia._overlap.dots import defer_dots, finish_loops
from tle_nvidia._overlap.gathers import share_addresses
from tle_nvidia._overlap.reads import plan_waits
from tle_nvidia._overlap.scoreboards import MAX_SLOTS, Barriers, Groups, Queue, unless_zero
from tle_nvidia._overlap.slots import Run, Slots, runs, slot_of
from tle_nvidia._overlap.warp_groups import split_columns
from triton_tle import ir

_MAY_ALIAS = ir.Reason("it may write the global memory that they read", "move it out of their loop")


def overlap(module: ir.Module, buffers: Sequence[ir.Tile]) -> None:
    split_columns(module)
    share_addresses(module, buffers)
    states = [Slots(buffer) for buffer in buffers if buffer.slots <= MAX_SLOTS]
    for buffer in (buffer for buffer in buffers if buffer.slots > MAX_SLOTS):
        reason = ir.Reason(f"its buffer has {buffer.slots} slots", f"use at most {MAX_SLOTS}")
        buffer.declined.update(dict.fromkeys(buffer.copies, reason))
    inbound = Queue(buffers[0].scope, "cp.async.wait_group")
    outbound = Queue(buffers[0].scope, "cp.async.bulk.wait_group.read")
    for state in states:
        _find_sources(module, state, inbound)
    ops = ir.walk(module.kernel)
    views = {view: state for state in states for view in state.buffer.reads}
    writes = list(runs(ops, {store: state for state in states for store in state.buffer.writes}, views))
    waits = plan_waits(ops, views, writes)
    for state in states:
        _defer_outbound(state, outbound)
    finish_loops(defer_dots(ops, states), buffers[0].scope)
    for state in states:
        _drain(state, ops)
    for wait in waits:
        wait.insert(inbound)
    for run in writes:
        _start_writes(run)


def _find_sources(module: ir.Module, state: Slots, queue: Queue) -> None:
    """A store that becomes a copy is left with no value, as a mark of its place."""
    for store in state.buffer.writes:
        source = copies.source_of(module, state.buffer, store)
        if isinstance(source, ir.Reason):
            if store in state.buffer.copies:
                state.buffer.declined[store] = source
            continue
        state.sources[store] = source
        load = cast(Operation, store.operands[0].owner)
        store.operands = store.operands[1:]
        ir.detach(load)
        if isinstance(source, copies.FromDescriptor):
            load.erase()
            source.detach()
            state.barriers = state.barriers or Barriers(state.buffer)
        else:
            state.inbound = state.inbound or Groups(state.buffer, queue)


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
    copying = {loop for store in state.sources for loop in ir.loops_around(store)[:1]}
    buffer.declined.update({op: _MAY_ALIAS for op in stores if copying.intersection(ir.loops_around(op)[:1])})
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


def _start_writes(run: Run) -> None:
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
        if isinstance(source, copies.FromDescriptor):
            source.start(here, view, cast(Barriers, state.barriers).arm(here, slot_of(view), source.size))
        elif source:
            source.start(here, view)
            cast(Groups, state.inbound).committed(here, slot_of(view))
        else:
            here.host(store.name, store.operands, [])
            if state.barriers:  # As after `init_value`. TMA and the dots then need no fence of their own.
                here.host(FENCE, [], [], "bCluster = false")
        ir.detach(store)
