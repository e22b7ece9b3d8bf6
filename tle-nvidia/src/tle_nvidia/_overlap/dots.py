"""Lets a `wgmma` on staged buffers run on while copies are started, and into the next iteration."""

from __future__ import annotations

from typing import cast

from xdsl.ir import Operation, SSAValue

from tle_nvidia._ops import DOT, DOT_WAIT, FENCE
from tle_nvidia._overlap.scoreboards import Dots, wait_for_dots
from tle_nvidia._overlap.slots import Slots, is_harmless, slot_of
from triton_tle import ir

#: A buffer, and the slot of it that a dot reads.
Factor = tuple[Slots, SSAValue]


def defer_dots(ops: list[ir.Op], states: list[Slots]) -> list[Operation]:
    """Return the dots that Triton's pipeliner has itself left running."""
    writes = {store for state in states for store in state.buffer.writes}
    dots = [op for op in ops if op.name == DOT]
    running: list[Operation] = [dot for dot in dots if _runs_on(dot)]
    for dot in dots:
        factors = [found for value in dot.operands[:2] if (found := _factor(value, states))]
        _move_fence(dot, factors, states)
        # With 8-bit factors, Triton adds partial sums in registers as each finishes.
        if not factors or dot in running or factors[0][0].buffer.type.bits < 16:
            continue
        wait = cast(ir.HostOp, dot.next_op)
        started = ir.Builder(cast(Operation, wait.next_op), ir.location(dot))
        if ends := _into_next_iteration(dot, wait, len(factors)) or _past_writes(wait, writes):
            for state in {id(state): state for state, _ in factors}.values():
                state.dots = state.dots or Dots(state.buffer)
                state.dots.reading(started, [slot for other, slot in factors if other is state])
                for end in ends:
                    state.dots.reading(ir.Builder(cast(Operation, end.next_op)), [])
    return running


def _move_fence(dot: Operation, factors: list[Factor], states: list[Slots]) -> None:
    """Triton takes each slot for a copy that threads have just stored, and puts a proxy fence before its dot.

    A buffer with asynchronous copies has its own fences. That for another factor can go before the loops that
    the factor outlives.
    """
    fence = dot.prev_op
    if not (fence and fence.name == FENCE and factors and all(state.sources for state, _ in factors)):
        return
    private = [
        value for value in dot.operands[:2] if ir.MemDesc.describes(value) and not _factor(value, states)
    ]
    if not private:
        ir.replace(fence)
    elif loops := [loop for loop in ir.loops_around(dot) if not loop.is_ancestor(_storage(private[0]))]:
        ir.detach(fence)
        ir.Builder(loops[-1], ir.location(fence)).insert(fence)


def _storage(descriptor: SSAValue) -> Operation:
    """The op that made it, before any transposes."""
    transpose = ir.producer(descriptor, "ttg.memdesc_trans")
    return _storage(transpose.operands[0]) if transpose else ir.holder(descriptor)


def finish_loops(dots: list[Operation], scope: ir.Scope) -> None:
    """Make all warps wait, right after a loop, for a dot that Triton's pipeliner has left running in it.

    A buffer's release may come before Triton's own wait. Triton takes the release's barrier to mean that
    nothing reads the factors any more, and would reuse their memory.
    """
    for loop in dict.fromkeys(cast(Operation, dot.parent_op()) for dot in dots):
        if loop.name == "scf.for":
            build = ir.Builder(cast(Operation, loop.next_op), ir.location(loop))
            wait_for_dots(build)
            scope.barrier(build)


def _runs_on(dot: Operation) -> bool:
    after = cast(ir.HostOp, dot.next_op)
    return after.name != DOT_WAIT or after.integers("pendings") != [0]


def _factor(value: SSAValue, states: list[Slots]) -> Factor | None:
    if view := ir.producer(value, "ttg.memdesc_trans", "ttg.memdesc_subslice"):
        return _factor(view.operands[0], states)
    return next(((state, slot_of(value)) for state in states if value.owner in state.buffer.reads), None)


def _into_next_iteration(dot: Operation, wait: ir.HostOp, staged: int) -> list[Operation]:
    """Let a loop's last dot run on, if only the next iteration takes its sums. Return the waits for it."""
    loop = cast(Operation, dot.parent_op())
    if loop.name != "scf.for" or staged < sum(map(ir.MemDesc.describes, dot.operands[:2])):
        return []
    body, dots = loop.regions[0].block, [op for op in ir.walk(loop) if op.name == DOT]
    taken = [(use.operation, use.index) for result in wait.results for use in result.uses]
    if dots[-1] is not dot or len(taken) != 1 or taken[0][0] is not body.last_op:
        return []
    if wait.results[0].first_use is None or any(op.parent is not body or _runs_on(op) for op in dots):
        return []
    carried, result = body.args[1 + taken[0][1]], loop.results[taken[0][1]]
    ends: list[Operation] = []
    if len(dots) == 1:
        # It must only accumulate. The registers of a factor would be overwritten while it reads them.
        if staged < 2 or dot.operands[2] is not carried or len(list(carried.uses)) > 1:
            return []
        wait.property_text = "pendings = 1 : i32"
    elif ended := _behind_first_dot(dots[0], carried):
        ends.append(ended)
        ir.replace(wait, wait.operands)
    else:
        return []
    return [*ends, _wait_for(ir.Builder(cast(Operation, loop.next_op)), result)]


def _behind_first_dot(first: Operation, carried: SSAValue) -> Operation | None:
    """If `carried` is not used before the wait for a loop's first dot, pass it through that. Return the wait.

    This is the form that Triton's pipeliner gives such loops. With a wait that leaves the first dot running
    alone, ptxas would run every `wgmma` of the kernel one at a time.
    """
    users, op = [use.operation for use in carried.uses], cast(Operation | None, first)
    while op is not None:
        if any(map(op.is_ancestor, users)):
            return None
        op = op.prev_op
    wait, uses = cast(ir.HostOp, first.next_op), list(carried.uses)
    operands = [*wait.operands, carried]
    longer = ir.Builder(wait).host(DOT_WAIT, operands, list(map(ir.type_of, operands)), wait.property_text)
    ir.replace(wait, longer.results)
    for use in uses:
        use.operation.operands[use.index] = longer.results[-1]
    return longer


def _wait_for(build: ir.Builder, sums: SSAValue) -> Operation:
    """Make all uses of `sums` follow a wait for every dot."""
    uses = list(sums.uses)
    done = build.host(DOT_WAIT, [sums], [ir.type_of(sums)], "pendings = 0 : i32")
    for use in uses:
        use.operation.operands[use.index] = done.results[0]
    return done


def _past_writes(wait: Operation, writes: set[ir.HostOp]) -> list[Operation]:
    """Move the wait behind the writes to buffers that come before the first use of the result."""
    users = {use.operation for result in wait.results for use in result.uses}
    op, last = wait.next_op, None
    while op is not None:
        parts = (
            [part for part in ir.walk(op) if part.name != "scf.yield" or part in users]
            if op.name == "scf.if"
            else [op]
        )
        if any(part in users or not (part in writes or is_harmless(part)) for part in parts):
            break
        op, last = op.next_op, op if writes.intersection(parts) else last
    if last is None:
        return []
    ir.detach(wait)
    return [ir.Builder(cast(Operation, last.next_op), ir.location(wait)).insert(wait)]
