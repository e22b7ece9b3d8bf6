"""Branches, loops, helpers, sub-meshes and partitions, and the mix of statements in them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from fuzz.meshes import accesses, values
from fuzz.meshes.phases import (
    PARAMETERS,
    Block,
    Rule,
    Sharing,
    Store,
    barrier_of,
    local_rules,
    meet,
    random_rules,
)
from fuzz.meshes.places import place_in
from fuzz.program import function
from fuzz.scope import Index

_MAX_DEPTH, _MAX_TRIPS = 2, 3
_REGISTERS = 80


def statements(block: Block, most: int) -> None:
    mix: dict[Callable[[Block], None], float] = {accesses.access: 12, accesses.bulk: 0.5, _sum_over_peers: 2}
    if block.may_meet:
        mix |= {meet: 4, accesses.allocate: 0.7, accesses.forget: 0.7}
    if block.depth < _MAX_DEPTH and block.plan.statements_left > 1:
        mix |= {_branch: 2, _loop: 2, _call: 1.5}
        if block.may_meet and block.divisions and block.team.is_whole:
            mix[_sub_meshes] = 2
        if block.may_meet and block.may_fork:
            mix[_partitions] = 4
    for statement in block.plan.random.choices(list(mix), list(mix.values()), k=block.between(1, most)):
        block.plan.statements_left -= 1
        statement(block)


def _body(block: Block) -> None:
    """Statements that end with the rules that they began with, so that they may be repeated or skipped."""
    rules = dict(block.rules)
    statements(block, 2)
    if block.may_meet:
        meet(block)
        statements(block, 2)
        meet(block, rules)


def _nest(block: Block, head: str, inner: Block) -> None:
    block.results = inner.results
    block.nest(head, inner.lines)


def _branch(block: Block) -> None:
    together, chosen = block.may_meet and block.chance(0.3), block.pick(*block.team.ranks)
    if together:  # `program - rank` is the same throughout a cluster.
        condition = f"(program - rank + three) % {block.pick(2, 3)} == 0"
    else:
        condition = block.pick(f"rank == {chosen}", f"{values.scalar(block)} % 2 == {block.pick(0, 1)}")
    for head in [f"if {condition}:", "else:"][: block.pick(1, 2)]:
        only = chosen if head == f"if rank == {chosen}:" else block.only
        _body(inner := replace(block.inner(), may_meet=together, only=only))
        _nest(block, head, inner)


def _loop(block: Block) -> None:
    together, turn = block.may_meet and block.chance(0.6), block.name("n")
    differing = "(program - rank + 2)" if together else values.scalar(block)
    trips = block.pick("2", "three", f"{differing} % {_MAX_TRIPS + 1}")
    inner = replace(block.inner(block.name("out")), may_meet=together)
    inner.scalars.append(Index(turn, 0, _MAX_TRIPS - 1))
    _body(inner)
    results = f"{inner.out} = {block.claim(_MAX_TRIPS * inner.results)} + {turn} * {inner.results}"
    block.nest(f"for {turn} in range({trips}):", [results, *inner.lines])


def _sum_over_peers(block: Block) -> None:
    """A short loop that only reads, so that the compiler may start its remote loads early."""
    stores = [store for store, rule in block.rules.items() if rule.sharing is Sharing.READ]
    if not stores:
        return accesses.access(block)
    turn, inner = block.name("n"), block.inner()
    inner.scalars, inner.words = [Index(turn, 0, _MAX_TRIPS)] * 3, []
    place = place_in(inner, block.pick(*stores), distinct=False)
    loaded = inner.let("t", f"tl.load({place.name}{f', {place.mask}, 0' * bool(place.mask)})")
    total = block.let("t", values.word(block, place.shape))
    inner.lines.append(f"{total} = {total} * 3 + ({values.decode(loaded, place.dtype)})")
    block.nest(f"for {turn} in range({block.between(2, _MAX_TRIPS + 1)}):", inner.lines)
    values.result(block, total, place.shape)
    return None


def _define(
    block: Block, body: Block, stores: list[Store], decorator: str = "@triton.jit"
) -> tuple[str, str]:
    """Add a function, and return its name and the arguments of a call."""
    name, parameters = block.name("helper"), ", ".join([PARAMETERS, *(store.name for store in stores)])
    block.plan.helpers.append(function(decorator, block.signature(name, parameters), body.lines))
    return name, ", ".join([parameters.replace("out", block.claim(body.results)), *block.meshes])


def _call(block: Block) -> None:
    inlined = block.chance(0.5)
    body = replace(block.callee(), may_meet=block.may_meet and block.chance(0.6))
    body.may_fork &= inlined
    statements(body, 4)
    decorator = "@triton.jit" if inlined else "@triton.jit(noinline=True)"
    block.lines.append("{}({})".format(*_define(block, body, list(block.rules), decorator)))
    block.rules = {store: rule for store, rule in body.rules.items() if store in block.rules}


def _sub_meshes(block: Block) -> None:
    """Teams go through phases of their own. Before and after, every program keeps to its own copies."""
    local = local_rules(block)
    if block.rules != local:
        meet(block, local)
    for team in block.pick(*block.divisions):
        inner = replace(block.inner(), team=team)
        if block.chance(0.5):
            _body(inner)
            _nest(block, f"if {team.has_me}:", inner)
            continue
        for _ in range(block.between(1, 2)):  # Every program calls these barriers, and the others pass them.
            block.lines.append(barrier_of(inner))
            phase = replace(block.inner(), team=team, rules=random_rules(inner), may_meet=False)
            statements(phase, 3)
            _nest(block, f"if {team.has_me}:", phase)
        block.lines.append(barrier_of(inner))


def _deal(block: Block, rules: dict[Store, Rule], parts: list[Block]) -> None:
    """An exclusive rule holds for one of a program's partitions, and any other rule for all of them."""
    owners = {store: block.pick(*parts) for store in rules}
    for part in parts:
        part.rules = {
            store: rule for store, rule in rules.items() if owners[store] is part or not rule.is_exclusive
        }


def _partitions(block: Block) -> None:
    """Some partitions go through phases together. One may stay out, with stores whose rules then stand."""
    parts = [replace(block.callee(), may_meet=False, may_fork=False) for _ in range(block.between(2, 3))]
    meeting, stores, kept = parts, list(block.rules), {}
    if block.chance(0.4):
        loner, *meeting = (parts[index] for index in block.shuffled(len(parts)))
        loner.rules = kept = {store: rule for store, rule in block.rules.items() if block.chance(0.3)}
        statements(loner, 2)
    for phase in range(block.between(1, 3)):
        if phase:
            block.rules = random_rules(block) | kept
            for part in meeting:
                part.lines.append(barrier_of(block))
        _deal(block, {store: rule for store, rule in block.rules.items() if store not in kept}, meeting)
        for part in meeting:
            if part.rules:
                statements(part, 2)
    calls = ", ".join("({}, ({}))".format(*_define(block, part, stores)) for part in parts)
    warps = [block.pick(1, 2, 4) for _ in parts[1:]]
    block.lines.append(f"tle.gpu.warp_specialize([{calls}], {warps}, {[_REGISTERS] * len(warps)})")
