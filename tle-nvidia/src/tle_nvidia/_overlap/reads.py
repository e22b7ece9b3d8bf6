"""Makes each read of a slot wait for the copy into it, with as few waits and barriers as will do."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.ir import Operation, SSAValue

from tle_nvidia._ops import FENCE
from tle_nvidia._overlap.copies import CP_ASYNC
from tle_nvidia._overlap.scoreboards import Queue
from tle_nvidia._overlap.slots import Run, Slots, runs, slot_of
from triton_tle import ir


@dataclass
class Wait:
    """For the copies into some slots, right before `anchor`."""

    anchor: Operation
    slots: list[tuple[Slots, SSAValue]]

    def insert(self, queue: Queue) -> None:
        build = ir.Builder(self.anchor)
        for state, slot in self.slots:
            if state.barriers:
                state.barriers.wait(build, slot)
        if copied := [(state.inbound, slot) for state, slot in self.slots if state.inbound]:
            queue.wait(build, copied)
            if any(state.inbound and state.feeds_engines for state, _ in self.slots):
                build.host(FENCE, [], [], "bCluster = false")
            queue.scope.barrier(build)


def plan_waits(ops: list[ir.Op], views: Mapping[ir.HostOp, Slots], writes: Sequence[Run]) -> list[Wait]:
    awaited = {view: state for view, state in views.items() if state.sources}
    early = {view: wait for view, state in awaited.items() if (wait := _before_loop(view, state))}
    waits: list[Wait] = []
    for run in runs(ops, {view: state for view, state in awaited.items() if view not in early}, ()):
        wait = Wait(list(run)[-1], [(state, slot_of(view.results[0])) for view, state in run.items()])
        if waits and _joins(waits[-1], wait, writes):
            waits[-1].slots += wait.slots
        else:
            waits.append(wait)
    return [*waits, *early.values()]


def _before_loop(view: ir.HostOp, state: Slots) -> Wait | None:
    """One wait before the outermost loop that never writes the buffer, if that is better than many inside.

    It is if the slot is always the same. It also is if the loop has `cp.async`s of Triton's pipeliner, since
    each of our waits would end those too.
    """
    slot = slot_of(view.results[0])
    fixed = ir.constant(slot)
    for loop in reversed(ir.loops_around(view)):
        if any(map(loop.is_ancestor, state.buffer.writes)):
            continue
        if fixed is not None or (state.inbound and any(op.name == CP_ASYNC for op in ir.walk(loop))):
            build, numbers = ir.Builder(loop), range(state.buffer.slots) if fixed is None else [fixed]
            return Wait(loop, [(state, build.full(number, ir.type_of(slot))) for number in numbers])
    return None


def _joins(first: Wait, second: Wait, writes: Sequence[Run]) -> bool:
    """Whether `first` can wait for both, which saves a barrier, as for the keys and values of attention.

    That is right if no write lies between them. It costs nothing if they mean the same slot of rings that are
    filled together.
    """
    (leader, slot), stores = first.slots[0], [store for run in writes for store in run]
    around = cast(Operation, first.anchor.parent_op())
    nearby = [run for run in writes if any(map(around.is_ancestor, run))]

    def fills(state: Slots) -> list[bool]:
        return [any(state is other for other in run.values()) for run in nearby]

    if first.anchor.parent is not second.anchor.parent or not all(
        state.inbound and other is slot and fills(state) == fills(leader) for state, other in second.slots
    ):
        return False
    op = first.anchor
    while op is not second.anchor and not any(map(op.is_ancestor, stores)):
        op = cast(Operation, op.next_op)
    return op is second.anchor
