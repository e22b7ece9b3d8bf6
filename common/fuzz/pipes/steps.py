"""The body of one partition: a loop, in each step of which it takes and gives one stage of each channel.

The order within a step is random, yet nothing deadlocks. A wait at step i depends only on what an earlier
partition does in step i, or on what any does in an earlier step.
"""

from __future__ import annotations

from collections.abc import Iterator

from fuzz import buffers, values
from fuzz.pipes import copies
from fuzz.pipes.channels import MOST_STEPS, WRITER, Channel
from fuzz.pipes.partition import Partition, is_matrix, scribble
from fuzz.pipes.products import multiply, observe_sums
from fuzz.pipes.reads import read
from fuzz.pipes.writes import fill
from fuzz.program import block
from fuzz.scope import Buffer, Index, Scope

#: Statements, with a `yield` wherever those of another task may come between.
Task = Iterator[None]


def _stages(scope: Scope, channel: Channel, end: int, step: str) -> dict[Buffer, Buffer]:
    fields = channel.readers.get(end, channel.fields)
    return {field: field._replace(name=scope.let("w", channel.slot(end, field, step))) for field in fields}


def use_alone(part: Partition, scope: Scope, field: Buffer, stage: Buffer, step: str) -> None:
    """Read a stage that nothing else writes meanwhile, and be done with it."""
    if is_matrix(field) and scope.chance(0.6):
        part.factors[stage] = False
        multiply(part, scope, step)
        del part.factors[stage]
    else:
        read(part, scope, stage, step)


def _pass_through(part: Partition, scope: Scope, buffer: Buffer, step: str) -> Task:
    for _ in range(scope.pick(1, 1, 2)):
        fill(part, scope, buffer, step)
        yield
        use_alone(part, scope, buffer, buffer, step)
        yield


def _send(part: Partition, scope: Scope, channel: Channel, step: str) -> Task:
    scope.lines += channel.take(WRITER, step)
    stages = list(_stages(scope, channel, WRITER, step).items())
    for index in scope.shuffled(len(stages)):
        yield
        field, stage = stages[index]
        if channel.counts_bytes and index == 0:
            copies.copy_in(part, scope, stage, step, channel.copy_options(step))
            continue
        fill(part, scope, stage, step)
        if not is_matrix(field) and scope.chance(0.15):
            scribble(scope, stage)
        elif scope.chance(0.1):
            use_alone(part, scope, field, stage, step)
    yield
    scope.lines += channel.give(WRITER, step)


def _use(part: Partition, scope: Scope, channel: Channel, stages: dict[Buffer, Buffer], step: str) -> Task:
    alone = len(channel.readers) == 1
    for field, stage in stages.items():
        yield
        if alone and not is_matrix(field) and scope.chance(0.15):
            scribble(scope, stage)
        if is_matrix(field) and scope.chance(0.7):
            for _ in range(scope.pick(1, 1, 1, 2)):
                multiply(part, scope, step)
        else:
            read(part, scope, stage, step)
    yield


def _receive(part: Partition, scope: Scope, channel: Channel, step: str, *, taken: bool, late: bool) -> Task:
    if not taken:
        scope.lines += channel.take(part.number, step)
    stages = _stages(scope, channel, part.number, step)
    if len(channel.readers) == 1 and scope.chance(0.15):
        field, stage = scope.pick(*stages.items())
        use_alone(part, scope, field, stage, step)
        fill(part, scope, stage, step)
    factors = {stage: late for field, stage in stages.items() if is_matrix(field)}
    part.factors |= factors
    yield from _use(part, scope, channel, stages, step)
    for stage in factors:
        del part.factors[stage]
    if not late:
        scope.lines += channel.give(part.number, step)


def _send_ahead(part: Partition, scope: Scope, channel: Channel, step: str, lead: int) -> Task:
    """To itself, `lead` steps before it reads."""
    counter, early = scope.name("n"), part.scope.inner(scope.name("out"))
    first = early.let("s", f"tl.cast({counter}, tl.int32)")
    _interleave(early, [_send(part, early, channel, first)])
    _nest_loop(part.scope, f"for {counter} in range(tl.minimum(steps, {lead})):", early, counter)
    ahead, inner = scope.let("s", f"{step} + {lead}"), scope.inner()
    _interleave(inner, [_send(part, inner, channel, ahead)])
    scope.results = inner.results
    scope.nest(f"if {ahead} < steps:", inner.lines)
    yield


def _nest_loop(scope: Scope, head: str, body: Scope, counter: str) -> None:
    results = f"{body.out} = {scope.claim(MOST_STEPS * body.results)} + {counter} * {body.results}"
    scope.nest(head, [results, *body.lines])


def _compute(scope: Scope) -> Task:
    yield
    if scope.plan.statements_left > 0:
        block(scope, 2)


def _in_order(*tasks: Task) -> Task:
    for task in tasks:
        yield from task


def _interleave(scope: Scope, tasks: list[Task]) -> None:
    while tasks:
        task = scope.pick(*tasks)
        for _ in range(scope.pick(1, 2, 9)):
            if next(task, task) is task:
                tasks.remove(task)
                break


def _loop(part: Partition, channels: list[Channel], constants: dict[str, dict[Buffer, Buffer]]) -> None:
    scope, me = part.scope, part.number
    inputs = [channel for channel in channels if me in channel.readers and not channel.once]
    # These are released a step late, so that a `wgmma` may go on reading them.
    late = [channel for channel in inputs if channel.capacity > 1 and scope.chance(0.4)]
    closing = [channel for channel in inputs if channel.closes and channel.writer != me]
    driver = scope.pick(*closing) if closing and scope.chance(0.7) else None
    counter, body = scope.name("n"), scope.inner(scope.name("out"))
    step = body.let("s", f"tl.cast({counter}, tl.int32)")
    body.scalars += [Index(step, 0, MOST_STEPS - 1)] * 3
    tasks = [_compute(body) for _ in range(scope.pick(0, 0, 1))]
    tasks += [_pass_through(part, body, buffer, step) for buffer in part.private]
    for channel in channels:
        own: list[Task] = []
        if channel.writer == me and not channel.once:
            lead = scope.between(0, channel.capacity - 1 - (channel in late)) * (channel in inputs)
            own.append(
                _send_ahead(part, body, channel, step, lead) if lead else _send(part, body, channel, step)
            )
        if channel in inputs:
            own.append(_receive(part, body, channel, step, taken=channel is driver, late=channel in late))
        elif channel.name in constants:
            own.append(_use(part, body, channel, constants[channel.name], step))
        tasks.append(_in_order(*own))
    _interleave(body, tasks)
    for channel in late:
        body.nest(f"if {step} > 0:", channel.give(me, f"({step} - 1)"))
    if driver:
        scope.lines += [f"{counter} = steps * 0", *driver.take(me, counter)]
        body.lines += [f"{counter} += 1", *driver.take(me, counter)]
        head = f"while not {driver.is_closed(me, counter)}:"
    else:
        head = f"for {counter} in {scope.pick(*['range(steps)'] * 3, 'tl.range(steps, num_stages=3)')}:"
    _nest_loop(scope, head, body, counter)
    observe_sums(part)
    for channel in late:
        scope.nest("if steps > 0:", channel.give(me, "(steps - 1)"))
    # A reader may need the close before it makes the release that another channel's `finish` waits for.
    for channel in sorted(channels, key=lambda channel: not channel.closes):
        scope.lines += channel.finish() if channel.writer == me else []
    for channel in (channel for channel in inputs if channel.closes):
        scope.lines += [] if channel is driver else channel.take(me, "steps")
        values.observe(scope, f"tl.where({channel.is_closed(me, 'steps')}, 3, 5)", ())
        scope.lines += channel.give(me, "steps")


def _drain(part: Partition, channel: Channel) -> None:
    """One of the partitions that have the first field then reuses its storage."""
    scope, end = part.scope, WRITER if channel.writer == part.number else part.number
    scope.lines += channel.drain(end)
    field = channel.fields[0]
    heirs = [channel.writer, *(reader for reader, fields in channel.readers.items() if field in fields)]
    if heirs[channel.capacity % len(heirs)] == part.number:
        stage, step = field._replace(name=scope.let("w", channel.storage(end, field))), "program"
        fill(part, scope, stage, step)
        use_alone(part, scope, field, stage, step)
        observe_sums(part)


def write_body(part: Partition, channels: list[Channel]) -> None:
    scope, me, constants = part.scope, part.number, {}
    _interleave(scope, [_compute(scope)] * scope.chance(0.3))
    for channel in (channel for channel in channels if channel.once):
        if channel.writer == me:
            _interleave(scope, [_send(part, scope, channel, scope.let("s", "steps * 0"))])
        if me in channel.readers:
            scope.lines += channel.take(me, "0")
            stages = constants[channel.name] = _stages(scope, channel, me, "0")
            part.factors |= {stage: True for field, stage in stages.items() if is_matrix(field)}
    _loop(part, channels, constants)
    part.factors.clear()  # After `wait_drained`, another partition may overwrite them.
    for channel in channels:
        if channel.drains and me in (channel.writer, *channel.readers):
            _drain(part, channel)
    _interleave(scope, [_compute(scope)] * scope.chance(0.3))
    buffers.retire(scope)
