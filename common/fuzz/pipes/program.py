"""A whole program from a seed: its partitions' functions, and the places from which it starts them."""

from __future__ import annotations

import itertools
import random
from dataclasses import dataclass, field

from fuzz import buffers, values
from fuzz.pipes.channels import WRITER, Channel
from fuzz.pipes.network import Budget, choose_channels, choose_factor, choose_warps, random_field
from fuzz.pipes.partition import Partition, is_matrix
from fuzz.pipes.products import observe_sums
from fuzz.pipes.steps import use_alone, write_body
from fuzz.pipes.writes import fill
from fuzz.program import (
    ARGUMENTS,
    PARAMETERS,
    PRELUDE,
    PROGRAMS,
    SCALARS,
    HostDescriptor,
    Program,
    block,
    function,
    random_shape,
)
from fuzz.scope import Buffer, Plan, Scope

_STEPS = ("three + 4", "three * 2 + program + 1", "three + program * 2", "program * 7", "three - 2 + program")
#: With these, the default partition keeps at least as many, even among 20 warps.
_REGISTERS = (80, 88, 96)
_RING_BYTES, _ELEMENTS = 48 * 1024, 1024


@dataclass
class _Kernel:
    warps: int
    serial: bool
    budget: Budget
    descriptors: dict[str, HostDescriptor] = field(default_factory=dict)


def generate(seed: int, *, serial: bool = False) -> Program:
    source = random.Random(seed)
    kernel = _Kernel(source.choice([4] * 12 + [8] * 4 + [1, 2]), serial, Budget(_RING_BYTES))
    shapes = [random_shape(source, 128, _ELEMENTS // 2) for _ in range(source.randint(1, 2))]
    plan = Plan(source, [*shapes * 3, ()], _ELEMENTS, 8 * 1024, statements_left=source.randint(0, 5))
    scope = Scope(plan, [*SCALARS])
    for _ in range(2 if scope.chance(0.12) else 1):
        scope.pick(_once, _once, _once, _in_a_loop, _in_a_helper)(kernel, scope)
    buffers.retire(scope)
    head = ["program = tl.program_id(0)", f"out += program * {scope.results}"]
    signature = f"kernel({', '.join(['x', 'out', *ARGUMENTS, *kernel.descriptors])})"
    text = "\n\n\n".join([PRELUDE, *plan.helpers, function("@triton.jit", signature, head + scope.lines)])
    return Program(text, kernel.warps, PROGRAMS * scope.results, tuple(kernel.descriptors.values()))


def _once(kernel: _Kernel, scope: Scope) -> None:
    _run(kernel, scope, None, "0")


def _in_a_loop(kernel: _Kernel, scope: Scope) -> None:
    counter, body = scope.name("n"), scope.inner(scope.name("out"))
    _run(kernel, body, scope, f"tl.cast({counter}, tl.int32)")
    results = f"{body.out} = {scope.claim(2 * body.results)} + {counter} * {body.results}"
    scope.nest(f"for {counter} in range(three - 1):", [results, *body.lines])


def _in_a_helper(kernel: _Kernel, scope: Scope) -> None:
    name, body = scope.name("helper"), Scope(scope.plan, [*SCALARS])
    kernel.budget.ring_bytes //= 2  # Each call has its own rings.
    _run(kernel, body, None, "0")
    buffers.retire(body)
    parameters = ", ".join([PARAMETERS, *kernel.descriptors])
    scope.plan.helpers.append(function("@triton.jit", f"{name}({parameters})", body.lines))
    for _ in range(2):
        scope.lines.append(f"{name}({parameters.replace('out', scope.claim(body.results))})")


def _run(kernel: _Kernel, scope: Scope, around: Scope | None, turn: str) -> None:
    """Start some partitions. Within a loop, channels may be declared in the block `around` it."""
    warps, default = choose_warps(scope, kernel.warps)
    if scope.chance(0.06):
        warps, default = [kernel.warps], 0
    factor = choose_factor(scope)
    channels = choose_channels(around or scope, warps, factor, kernel.budget, kernel.serial)
    if scope.plan.statements_left > 0 and scope.chance(0.3):
        block(scope, 2)
    for channel in channels:
        channel.persistent = around is not None and not channel.once and scope.chance(0.6)
        (around if around and channel.persistent else scope).lines.extend(channel.declare())
    # Only the entry and the join order the accesses to these: one that all partitions read, and some that one
    # partition writes.
    outside = Partition(default, kernel.warps, scope, kernel.serial, kernel.descriptors)
    constants = [_filled(kernel, outside, factor)] if scope.chance(0.25) else []
    private = [[_filled(kernel, outside, factor)] if scope.chance(0.15) else [] for _ in warps]
    common = {"steps": scope.let("steps", scope.pick(*_STEPS)), "turn": turn}
    calls = []
    for number, own in enumerate(private):
        part = Partition(
            number, warps[number], Scope(scope.plan, [*SCALARS]), kernel.serial, kernel.descriptors, own
        )
        part.factors |= dict.fromkeys(filter(is_matrix, constants), True)
        passed = common | {buffer.name: buffer.name for buffer in constants + own}
        calls.append(_partition(scope, part, number == default, channels, passed))
    _start(kernel, scope, calls, warps, default)
    for buffer in itertools.chain(constants, *private):
        use_alone(outside, scope, buffer, buffer, "program")
    observe_sums(outside)
    buffers.retire(scope)


def _filled(kernel: _Kernel, outside: Partition, factor: str | None) -> Buffer:
    buffer = random_field(outside.scope, factor, kernel.budget.ring_bytes)
    kernel.budget.ring_bytes -= buffer.elements * values.bytes_of(buffer.dtype)
    outside.scope.lines.append(f"{buffer.name} = tle.gpu.alloc({list(buffer.shape)}, tl.{buffer.dtype})")
    fill(outside, outside.scope, buffer, "program")
    return buffer


def _start(
    kernel: _Kernel, scope: Scope, calls: list[tuple[str, str]], warps: list[int], default: int
) -> None:
    workers = [number for number in range(len(warps)) if number != default]
    workers = [workers[index] for index in scope.shuffled(len(workers))]
    registers = [scope.pick(*_REGISTERS) for _ in workers]
    returned = scope.name("t")
    if kernel.serial or not workers:
        for number, (name, arguments) in enumerate(calls):
            scope.lines.append(f"{returned} = " * (number == default) + f"{name}({arguments})")
    else:
        pairs = "".join("({}, ({})), ".format(*calls[number]) for number in (default, *workers))
        counts = [warps[number] for number in workers]
        scope.lines.append(f"{returned} = tle.gpu.warp_specialize([{pairs}], {counts}, {registers})")
    values.result(scope, returned, scope.plan.shapes[0])


def _partition(
    scope: Scope, part: Partition, is_default: bool, channels: list[Channel], passed: dict[str, str]
) -> tuple[str, str]:
    """Write its function, and return the name and the arguments."""
    name, own, number = scope.name("partition"), part.scope, part.number
    if scope.chance(0.25):
        buffers.allocate(scope)
        own.buffers.append(lent := scope.buffers[-1]._replace(twin=None))
        passed[lent.name] = lent.name
        scope.lines += ["tl.debug_barrier()"] * lent.manual
    own.words += [word for word in scope.words[-2:] if is_default or not word.shape]
    passed |= {word.name: word.name for word in own.words}
    known = set(part.descriptors)
    write_body(part, channels)
    if is_default:
        own.lines.append(f"return {values.word(own, scope.plan.shapes[0])}")
    for channel in channels:
        for end in [WRITER] * (channel.writer == number) + [number] * (number in channel.readers):
            passed |= channel.arguments(end)
    passed |= {descriptor: descriptor for descriptor in part.descriptors if descriptor not in known}
    scope.plan.helpers.append(
        function("@triton.jit", f"{name}({', '.join([PARAMETERS, *passed])})", own.lines)
    )
    return name, ", ".join([PARAMETERS.replace("out", scope.claim(own.results)), *passed.values()])
