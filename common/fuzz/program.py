"""A whole program from a seed: its control flow, its helpers and the mix of its statements."""

from __future__ import annotations

import random
from collections.abc import Callable
from typing import NamedTuple

from fuzz import accesses, addresses, buffers, collectives, descriptors, dots, tensors, values
from fuzz.scope import Index, Plan, Scope, Shape

#: The kernel's scalar arguments. Triton specialises on the first being a multiple of 16.
ARGUMENTS = {"sixteen": 16, "three": 3}
PROGRAMS = 2
_MAX_THREADS, _MAX_TRIPS, _MAX_DEPTH = 1024, 3, 3
SCALARS = (Index("sixteen", 15, 16), Index("three", 2, 3), Index("program", 0, PROGRAMS - 1))
PARAMETERS = f"x, out, program, {', '.join(ARGUMENTS)}"
PRELUDE = """INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)


@triton.jit
def for_dot(factor):  # Triton's interpreter multiplies the bits of bfloat16 as integers.
    return factor.to(tl.float32) if INTERPRETED else factor"""


class HostDescriptor(NamedTuple):
    """Of a contiguous tensor that starts at this word of the input."""

    start: int
    dtype: str
    shape: Shape
    block: Shape


class Program(NamedTuple):
    text: str
    warps: int
    #: How many words of results all its instances write.
    results: int
    #: The kernel's last arguments.
    descriptors: tuple[HostDescriptor, ...] = ()


def generate(seed: int, lanes: int) -> Program:
    """The same seed gives the same program, on every target with this many lanes in a warp."""
    source = random.Random(seed)
    warps = min(source.choice([1, 2, 4, 4, 8, 16]), _MAX_THREADS // lanes)
    threads = warps * lanes
    elements = min(16 * threads, 4096)
    shapes = [random_shape(source, threads, elements // 2) for _ in range(source.randint(1, 3))]
    plan = Plan(
        source, [*shapes * 3, ()], elements, bytes_left=24 * 1024, statements_left=source.randint(6, 14)
    )
    scope = Scope(plan, [*SCALARS])
    while plan.statements_left > 0:
        block(scope, 3)
        if scope.chance(0.03):
            scope.nest(f"if {values.condition(scope)}:", ["return"])
    buffers.retire(scope)
    values.observe(scope, values.word(scope, shapes[0]), shapes[0])
    head = ["program = tl.program_id(0)", f"out += program * {scope.results}"]
    kernel = function("@triton.jit", f"kernel(x, out, {', '.join(ARGUMENTS)})", head + scope.lines)
    return Program("\n\n\n".join([PRELUDE, *plan.helpers, kernel]), warps, PROGRAMS * scope.results)


def random_shape(source: random.Random, threads: int, most: int) -> Shape:
    count = min(source.choice([1, 4, 16, 64, *(threads * n // 2 for n in (1, 2, 2, 4, 8, 8, 16))]), most)
    bits, rank = count.bit_length() - 1, source.choice([1, 1, 2, 2, 3])
    if rank == 2 and source.random() < 0.5:
        return 1 << bits // 2, 1 << bits - bits // 2
    cuts = sorted(source.randint(0, bits) for _ in range(rank - 1))
    return tuple(1 << high - low for low, high in zip([0, *cuts], [*cuts, bits], strict=True))


def function(decorator: str, signature: str, lines: list[str]) -> str:
    return "\n    ".join([f"{decorator}\ndef {signature}:", *(lines or ["pass"])])


def block(scope: Scope, most: int) -> None:
    mix = _STATEMENTS | (_NESTING if scope.depth < _MAX_DEPTH and scope.plan.statements_left > 1 else {})
    for statement in scope.plan.random.choices(list(mix), list(mix.values()), k=scope.between(1, most)):
        scope.plan.statements_left -= 1
        statement(scope)


def _branch(scope: Scope) -> None:
    buffers.any_buffer(scope)
    for head in [f"if {values.condition(scope)}:", "else:"][: scope.pick(1, 2)]:
        inner = scope.inner()
        block(inner, 2)
        if inner.chance(0.3):
            buffers.swap(inner)
        scope.results = inner.results
        scope.nest(head, inner.lines)


def _loop(scope: Scope) -> None:
    buffer, step, walker = buffers.any_buffer(scope), scope.pick(1, 2, 4, 16), None
    if buffer.contiguous and buffer.elements > _MAX_TRIPS * step and scope.chance(0.4):
        walker = buffers.new_place(scope, buffer, _MAX_TRIPS * step)
    trips = scope.pick("2", "three", values.wrap(scope, values.scalar(scope), _MAX_TRIPS + 1).text)
    counter, turn = scope.name("n"), scope.name("s")
    inner = scope.inner(scope.name("out"))
    inner.scalars += [Index(turn, 0, _MAX_TRIPS - 1)] * 3
    if walker:
        inner.pick(accesses.load, accesses.store)(inner, walker)
        inner.lines.append(f"{walker.name} += {step}")
    block(inner, 3)
    if inner.chance(0.5):
        buffers.swap(inner)
    body = [
        f"{turn} = tl.cast({counter}, tl.int32)",
        f"{inner.out} = {scope.claim(_MAX_TRIPS * inner.results)} + {turn} * {inner.results}",
        *inner.lines,
    ]
    if scope.chance(0.25):
        limit = scope.let("n", f"tl.cast({trips}, tl.int32)")
        scope.lines.append(f"{counter} = {limit} * 0")
        scope.nest(f"while {counter} < {limit}:", [*body, f"{counter} += 1"])
        return
    forms = [f"range({trips})", f"tle.gpu.pipeline({trips}, num_stages=3)", "tl.static_range(2)"]
    # Triton 3.6 crashes on a branch that unrolling a constant loop has left dead.
    forms.append(forms[0] if trips == "2" else f"tl.range({trips}, loop_unroll_factor=2)")
    scope.nest(f"for {counter} in {scope.pick(*forms, forms[0])}:", body)


def _call(scope: Scope) -> None:
    inlined, name = scope.chance(0.5), scope.name("helper")
    buffer = buffers.any_buffer(scope)
    # A function that is not inlined takes and returns only scalars.
    words = [word for word in scope.words[-3:] if inlined or not word.shape]
    places = [place for place in scope.places[-2:] if inlined or not place.shape]
    inner = Scope(scope.plan, [*SCALARS], words, [buffer._replace(name=scope.name("w"), twin=None)], places)
    passed = [word.name for word in words]
    for place in places:
        keys = None if place.keys.distinct else place.keys.text
        passed += filter(None, [place.name, place.mask, keys])
    signature = f"{name}({', '.join([PARAMETERS, inner.buffers[0].name, *passed])})"
    inner.depth = scope.depth + 1
    block(inner, 3)
    shape = scope.shape() if inlined else ()
    inner.lines.append(f"return {values.word(inner, shape)}")
    decorator = "@triton.jit" if inlined else "@triton.jit(noinline=True)"
    scope.plan.helpers.append(function(decorator, signature, inner.lines))
    twin = next((other.name for other in scope.buffers if other.name == buffer.twin), buffer.name)
    for argument in [buffer.name, twin][: scope.pick(1, 2)]:
        shared = PARAMETERS.replace("out", scope.claim(inner.results))
        values.result(scope, f"{name}({', '.join([shared, argument, *passed])})", shape)


def _barrier(scope: Scope) -> None:
    scope.lines.append("tl.debug_barrier()")


_STATEMENTS: dict[Callable[[Scope], None], float] = {
    buffers.allocate: 2,
    buffers.view: 4,
    buffers.retire: 0.7,
    accesses.load: 6,
    accesses.store: 6,
    accesses.update: 2,
    accesses.atomic: 6,
    accesses.claim: 1.5,
    accesses.whole: 3,
    tensors.scan: 2.5,
    tensors.tile: 2.5,
    tensors.reduce: 2,
    tensors.rearrange: 0.5,
    tensors.histogram: 0.5,
    collectives.sort: 0.5,
    collectives.topk: 0.5,
    collectives.select: 0.2,
    collectives.rank: 0.4,
    collectives.histogram: 0.3,
    dots.dot: 3.5,
    descriptors.copy: 2,
    addresses.compare: 1.5,
    addresses.choose: 2.5,
    tensors.assign: 1.5,
    _barrier: 0.3,
}
_NESTING: dict[Callable[[Scope], None], float] = {_loop: 5, _branch: 3, _call: 3}
