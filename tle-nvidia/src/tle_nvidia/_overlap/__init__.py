"""Lets the copies and dots of tiles overlap: each starts where it stands, and is waited for when it must be.

A read of a slot waits for the copy into it. A write waits for that too, and for the dot or the copy that is
reading it. A write to global memory waits for every copy that could still see it.
"""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from functools import partial, reduce
from typing import cast

from xdsl.ir import Operation

from tle_nvidia._overlap import copies
from tle_nvidia._overlap.dots import defer_dots
from tle_nvidia._overlap.gathers import share_addresses
from tle_nvidia._overlap.scoreboards import MAX_SLOTS, Barriers, Groups, Queue, barrier, unless_zero
from tle_nvidia._overlap.slots import FENCE, Slots, is_harmless, slot_of
from tle_nvidia._overlap.warp_groups import split_columns
from triton_tle import ir


def overlap(module: ir.Module, tiles: Sequence[ir.Tile]) -> None:
    split_columns(module)
    share_addresses(module, tiles)
    states = [Slots(tile) for tile in tiles if tile.slots <= MAX_SLOTS]
    inbound = Queue(tiles[0].allocation, "cp.async.wait_group")
    outbound = Queue(tiles[0].allocation, "cp.async.bulk.wait_group.read")
    for state in states:
        _find_sources(module, state, inbound)
    ops = ir.walk(module.kernel)
    views = {view: state for state in states for view in state.tile.reads}
    writes = list(_runs(ops, {store: state for state in states for store in state.tile.writes}, views))
    reads = list(_runs(ops, {view: state for view, state in views.items() if state.sources}, ()))
    for state in states:
        _defer_outbound(state, outbound)
    defer_dots(ops, states)
    for state in states:
        _drain(state, ops)
    for run in reads:
        _before_reads(run, inbound)
    for run in writes:
        _start_writes(run)


def _find_sources(module: ir.Module, state: Slots, queue: Queue) -> None:
    """A store that becomes a copy is left with no value, as a mark of its place."""
    for store in state.tile.writes:
        source = copies.from_pointers(module, state.tile, store) or copies.from_descriptor(store)
        if source is None:
            continue
        state.sources[store] = source
        load = cast(Operation, store.operands[0].owner)
        store.operands = store.operands[1:]
        ir.detach(load)
        if isinstance(source, copies.FromPointers):
            state.inbound = state.inbound or Groups(state.tile, queue)
        else:
            load.erase()
            source.detach()
            state.barriers = state.barriers or Barriers(state.tile)


def _runs(
    ops: list[Operation], accesses: dict[ir.HostOp, Slots], breaks: Container[Operation]
) -> Iterator[dict[Operation, Slots]]:
    """Groups of neighbouring accesses, to different tiles."""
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
    for view in state.tile.reads:
        for copy in [op for op in ir.readers(view.results[0]) if op.name == copies.TMA_OUT]:
            wait = cast(Operation, copy.next_op)
            if wait.name == "ttng.async_tma_store_wait":
                state.outbound = state.outbound or Groups(state.tile, queue)
                state.outbound.committed(ir.Builder(wait), slot_of(view.results[0]))
                ir.replace(wait)


def _drain(state: Slots, ops: list[Operation]) -> None:
    tile = state.tile
    alive = ops[ops.index(tile.allocation) : ops.index(tile.release)]
    stores = (
        [op for op in alive if op.parent is not None and copies.writes_global(op)] if state.sources else []
    )
    for op in [*stores, tile.release]:
        build = ir.Builder(op)
        boards = state.fillers + ([state.outbound] if state.outbound and op is tile.release else [])
        for board in boards:
            board.drain(build)
        # Each thread has waited for its own copies alone.
        if state.inbound or (op is tile.release and boards):
            barrier(build)
    if state.barriers:
        state.barriers.release(ir.Builder(tile.release))


def _before_reads(run: dict[Operation, Slots], queue: Queue) -> None:
    build = ir.Builder(list(run)[-1])
    for view, state in run.items():
        if state.barriers:
            state.barriers.wait(build, slot_of(view.results[0]))
    if copied := {view.results[0]: state.inbound for view, state in run.items() if state.inbound}:
        queue.wait(build, [(groups, slot_of(view)) for view, groups in copied.items()])
        if any(op.name != "ttg.local_load" for view in copied for op in ir.readers(view)):
            build.host(FENCE, [], [], "bCluster = false")
        barrier(build)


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
    barrier(build)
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
