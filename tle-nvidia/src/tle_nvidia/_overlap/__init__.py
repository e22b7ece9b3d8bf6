"""Lets the copies and dots of tiles overlap: each starts where it stands, and is waited for when it must be.

A read of a slot waits for the copy into it. A write waits for that too, and for the dot or the copy that is
reading it. A write to global memory waits for every copy that could still see it.
"""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import cast

from xdsl.ir import Operation, SSAValue

from tle_nvidia._overlap import copies
from tle_nvidia._overlap.scoreboards import MAX_SLOTS, Barriers, Dots, Groups, Queue, unless_zero
from tle_nvidia._overlap.warp_groups import split_columns
from triton_tle import ir

_DOT, _FENCE = "ttng.warp_group_dot", "ttng.fence_async_shared"
#: Accesses with only these, and pure ops, between them share one barrier.
_HARMLESS = ("tt.load", "ttg.memdesc_index", "ttg.memdesc_trans", "tt.get_program_id")


@dataclass
class _Slots:
    """A tile, and whichever scoreboards it needs."""

    tile: ir.Tile
    sources: dict[Operation, copies.FromPointers | copies.FromDescriptor] = field(default_factory=dict)
    inbound: Groups | None = None
    barriers: Barriers | None = None
    outbound: Groups | None = None
    dots: Dots | None = None

    @property
    def fillers(self) -> list[Groups | Barriers]:
        return [board for board in (self.inbound, self.barriers) if board]

    @property
    def boards(self) -> list[Groups | Barriers | Dots]:
        return [*self.fillers, *(board for board in (self.outbound, self.dots) if board)]


def overlap(module: ir.Module, tiles: Sequence[ir.Tile]) -> None:
    split_columns(module)
    states = [_Slots(tile) for tile in tiles if tile.slots <= MAX_SLOTS]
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
    for dot in (op for op in ops if op.name == _DOT):
        _defer_dot(cast(ir.HostOp, dot), states)
    for state in states:
        _drain(state, ops)
    for run in reads:
        _before_reads(run, inbound)
    for run in writes:
        _start_writes(run)


def _slot(view: SSAValue) -> SSAValue:
    return cast(Operation, view.owner).operands[1]


def _barrier(build: ir.Builder) -> None:
    name, properties = ir.BARRIER
    build.host(name, [], [], properties)


def _find_sources(module: ir.Module, state: _Slots, queue: Queue) -> None:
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
    ops: list[Operation], accesses: dict[ir.HostOp, _Slots], breaks: Container[Operation]
) -> Iterator[dict[Operation, _Slots]]:
    """Groups of neighbouring accesses, to different tiles."""
    run: dict[Operation, _Slots] = {}
    for op in ops:
        state = accesses.get(cast(ir.HostOp, op))
        harmless = not op.regions and op not in breaks and (ir.is_pure(op) or op.name in _HARMLESS)
        if run and (any(state is other for other in run.values()) or not (state or harmless)):
            yield run
            run = {}
        if state:
            run[op] = state


def _defer_outbound(state: _Slots, queue: Queue) -> None:
    for view in state.tile.reads:
        for copy in [op for op in ir.readers(view.results[0]) if op.name == copies.TMA_OUT]:
            wait = cast(Operation, copy.next_op)
            if wait.name == "ttng.async_tma_store_wait":
                state.outbound = state.outbound or Groups(state.tile, queue)
                state.outbound.committed(ir.Builder(wait), _slot(view.results[0]))
                ir.replace(wait)


def _operand(value: SSAValue, states: list[_Slots]) -> tuple[_Slots, SSAValue] | None:
    """The tile and the slot that a dot reads."""
    if transpose := ir.producer(value, "ttg.memdesc_trans"):
        return _operand(transpose.operands[0], states)
    return next(((state, _slot(value)) for state in states if value.owner in state.tile.reads), None)


def _defer_dot(dot: ir.HostOp, states: list[_Slots]) -> None:
    """Let a dot that only accumulates in its loop run on into the next iteration."""
    operands = [found for value in dot.operands[:2] if (found := _operand(value, states))]
    in_memory = [value for value in dot.operands[:2] if not ir.type_of(value).shape]
    only_copied = all(len(state.sources) == len(state.tile.writes) for state, _ in operands)
    if only_copied and len(operands) == len(in_memory) and dot.prev_op and dot.prev_op.name == _FENCE:
        ir.replace(dot.prev_op)
    loop, wait, sums = cast(Operation, dot.parent_op()), cast(ir.HostOp, dot.next_op), dot.operands[2]
    if len(operands) < 2 or loop.name != "scf.for" or wait.name != f"{_DOT}_wait":
        return
    arguments, uses = list[SSAValue](loop.regions[0].block.args[1:]), list(wait.results[0].uses)
    if (
        sums not in arguments
        or len(list(sums.uses)) > 1
        or [(use.operation, use.index) for use in uses]
        != [(loop.regions[0].block.last_op, arguments.index(sums))]
        or sum(op.name == _DOT for op in ir.walk(loop)) > 1
        or operands[0][0].tile.type.bits < 16  # Their partial sums are added in registers as they finish.
    ):
        return
    wait.property_text = "pendings = 1 : i32"
    after, result = ir.Builder(cast(Operation, loop.next_op)), loop.results[arguments.index(sums)]
    users = list(result.uses)
    done = after.value(wait.name, [result], ir.type_of(result), "pendings = 0 : i32")
    for use in users:
        use.operation.operands[use.index] = done
    for state in {id(state): state for state, _ in operands}.values():
        state.dots = state.dots or Dots(state.tile)
        state.dots.reading(ir.Builder(dot), [slot for other, slot in operands if other is state])
        state.dots.reading(after, [])


def _drain(state: _Slots, ops: list[Operation]) -> None:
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
            _barrier(build)
    if state.barriers:
        state.barriers.release(ir.Builder(tile.release))


def _before_reads(run: dict[Operation, _Slots], queue: Queue) -> None:
    build = ir.Builder(list(run)[-1])
    for view, state in run.items():
        if state.barriers:
            state.barriers.wait(build, _slot(view.results[0]))
    if copied := {view.results[0]: state.inbound for view, state in run.items() if state.inbound}:
        queue.wait(build, [(groups, _slot(view)) for view, groups in copied.items()])
        if any(op.name != "ttg.local_load" for view in copied for op in ir.readers(view)):
            build.host(_FENCE, [], [], "bCluster = false")
        _barrier(build)


def _start_writes(run: dict[Operation, _Slots]) -> None:
    build = ir.Builder(list(run)[-1])
    waits = [(board, _slot(store.operands[-1])) for store, state in run.items() for board in state.boards]
    if not waits:
        return
    # A ring's slot is idle by the time it is written, so that case takes one branch.
    busy = [board.busy(build, slot) for board, slot in waits]
    rare = unless_zero(build, reduce(partial(build.arith, "ori"), busy))
    for (board, slot), flag in zip(waits, busy, strict=True):
        board.wait(unless_zero(rare, flag), slot)
    _barrier(build)
    for store, state in run.items():
        source, view = state.sources.get(store), store.operands[-1]
        here = ir.Builder(build.anchor, ir.location(store))
        if isinstance(source, copies.FromPointers):
            source.start(here, view)
            cast(Groups, state.inbound).committed(here, _slot(view))
        elif source:
            source.start(here, view, cast(Barriers, state.barriers).arm(here, _slot(view), source.size))
        else:
            here.host(store.name, store.operands, [])
        ir.detach(store)
