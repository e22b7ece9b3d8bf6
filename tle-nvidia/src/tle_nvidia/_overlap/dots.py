"""Lets a `wgmma` whose factors are both staged run on while copies are started."""

from __future__ import annotations

from typing import cast

from xdsl.ir import Operation, SSAValue

from tle_nvidia._ops import DOT, DOT_WAIT, FENCE
from tle_nvidia._overlap.scoreboards import Dots, wait_for_dots
from tle_nvidia._overlap.slots import Slots, is_harmless, slot_of
from triton_tle import ir


def defer_dots(ops: list[ir.Op], states: list[Slots]) -> list[Operation]:
    """Return the dots that stay as Triton made them."""
    writes = {store for state in states for store in state.buffer.writes}
    others: list[Operation] = [op for op in ops if op.name == DOT]
    for dot in list(others):
        factors = [found for value in dot.operands[:2] if (found := _factor(value, states))]
        in_memory = [value for value in dot.operands[:2] if not ir.type_of(value).shape]
        # A buffer that `cp.async` fills has its own fence before each read, and what TMA wrote needs none.
        fenced = all(state.inbound or len(state.sources) == len(state.buffer.writes) for state, _ in factors)
        if fenced and len(factors) == len(in_memory) and dot.prev_op and dot.prev_op.name == FENCE:
            ir.replace(dot.prev_op)
        wait = cast(ir.HostOp, dot.next_op)
        # With 8-bit factors, Triton adds partial sums in registers as each finishes.
        if len(factors) < 2 or wait.name != DOT_WAIT or factors[0][0].buffer.type.bits < 16:
            continue
        if done := _into_next_iteration(dot, wait) or _past_writes(wait, writes):
            others.remove(dot)
            for state in {id(state): state for state, _ in factors}.values():
                state.dots = state.dots or Dots(state.buffer)
                state.dots.reading(ir.Builder(dot), [slot for other, slot in factors if other is state])
                state.dots.reading(ir.Builder(cast(Operation, done.next_op)), [])
    return others


def finish_loops(dots: list[Operation], scope: ir.Scope) -> None:
    """Make all warps wait, right after a loop, for a dot that Triton's pipeliner has left running in it.

    A buffer's release may come before Triton's own wait. Triton takes the release's barrier to mean that
    nothing reads the factors any more, and would reuse their memory.
    """
    for loop in dict.fromkeys(cast(Operation, dot.parent_op()) for dot in dots if _runs_on(dot)):
        if loop.name == "scf.for":
            build = ir.Builder(cast(Operation, loop.next_op), ir.location(loop))
            wait_for_dots(build)
            scope.barrier(build)


def _runs_on(dot: Operation) -> bool:
    after = cast(ir.HostOp, dot.next_op)
    return after.name != DOT_WAIT or after.integers("pendings") != [0]


def _factor(value: SSAValue, states: list[Slots]) -> tuple[Slots, SSAValue] | None:
    """The buffer and the slot that a dot reads."""
    if transpose := ir.producer(value, "ttg.memdesc_trans"):
        return _factor(transpose.operands[0], states)
    return next(((state, slot_of(value)) for state in states if value.owner in state.buffer.reads), None)


def _into_next_iteration(dot: Operation, wait: ir.HostOp) -> Operation | None:
    """If a loop's only dot just accumulates, wait for the one before it. Return the wait after the loop."""
    loop, sums = cast(Operation, dot.parent_op()), dot.operands[2]
    if loop.name != "scf.for" or sum(op.name == DOT for op in ir.walk(loop)) > 1:
        return None
    body = loop.regions[0].block
    carried = list[SSAValue](body.args[1:])
    if sums not in carried or len(list(sums.uses)) > 1:
        return None
    if [(use.operation, use.index) for use in wait.results[0].uses] != [(body.last_op, carried.index(sums))]:
        return None
    wait.property_text = "pendings = 1 : i32"
    result = loop.results[carried.index(sums)]
    uses = list(result.uses)
    done = ir.Builder(cast(Operation, loop.next_op)).host(
        DOT_WAIT, [result], [ir.type_of(result)], "pendings = 0 : i32"
    )
    for use in uses:
        use.operation.operands[use.index] = done.results[0]
    return done


def _past_writes(wait: Operation, writes: set[ir.HostOp]) -> Operation | None:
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
        return None
    ir.detach(wait)
    return ir.Builder(cast(Operation, last.next_op), ir.location(wait)).insert(wait)
