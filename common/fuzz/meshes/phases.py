"""The rules that keep a phase free of races, and the barrier that starts the next phase."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

from fuzz.meshes.teams import Team
from fuzz.scope import Scope, Shape

#: What every function of a program takes, before its stores and the meshes.
PARAMETERS = "x, out, program, rank, three"


class Store(NamedTuple):
    """A buffer or a view of one. If `in_global`, a pointer to one copy for each rank in global memory."""

    name: str
    shape: Shape
    dtype: str
    in_global: bool = False


class Sharing(Enum):
    #: A member has one copy to itself: that of the member `shift` places further on.
    OWNED = auto()
    #: Member `n` has slot `n` of every copy to itself.
    SPLIT = auto()
    #: All members read any copy.
    READ = auto()
    #: All members apply one commutative `atomic` to any copy, and ignore its results.
    COMBINED = auto()


class Rule(NamedTuple):
    sharing: Sharing
    shift: int = 0
    atomic: str = ""

    @property
    def is_exclusive(self) -> bool:
        return self.sharing in (Sharing.OWNED, Sharing.SPLIT)


LOCAL = Rule(Sharing.OWNED)


@dataclass(kw_only=True)
class Block(Scope):
    team: Team
    #: The shape of the cluster's mesh, or nothing in a cooperative grid.
    cluster: Shape
    #: The ways to divide the cluster into teams.
    divisions: list[list[Team]] = field(default_factory=list)
    #: The stores that it may access now.
    rules: dict[Store, Rule] = field(default_factory=dict)
    #: Whether all the team's members run it equally often, so that it may hold a barrier.
    may_meet: bool = True
    may_fork: bool = False
    #: The rank of the only program that runs it, if a branch has singled one out.
    only: int | None = None

    @property
    def sub_meshes(self) -> list[Team]:
        return [team for teams in self.divisions for team in teams]

    @property
    def meshes(self) -> list[str]:
        return ["MESH", *(team.mesh for team in self.sub_meshes)]

    def signature(self, name: str, parameters: str) -> str:
        return f"{name}({', '.join([parameters, *(f'{mesh}: tl.constexpr' for mesh in self.meshes)])})"

    def inner(self, out: str | None = None) -> Block:
        inner = super().inner(out)
        assert isinstance(inner, Block)
        return replace(inner, rules=dict(self.rules))

    def callee(self) -> Block:
        """The body of a function that takes `PARAMETERS` and the stores."""
        return replace(self.inner("out"), scalars=[], words=[])


def commutative_atomics(dtype: str) -> list[str]:
    if dtype in ("int32", "int64"):
        return ["add", "add", "min", "max", "and", "or", "xor"]
    return {"float32": ["add", "add", "max"], "float16": ["add"]}.get(dtype, [])


def _random_rule(block: Block, store: Store) -> Rule:
    if not (block.cluster or store.in_global):
        return LOCAL
    size = block.team.size
    rules = [Rule(Sharing.READ), Rule(Sharing.OWNED, block.between(1, size) % size)] * 2 + [LOCAL]
    if len(store.shape) > 1 and store.shape[0] >= size:
        rules += [Rule(Sharing.SPLIT)] * 2
    if atomics := commutative_atomics(store.dtype):
        rules += [Rule(Sharing.COMBINED, atomic=block.pick(*atomics))] * 2
    return block.pick(*rules)


def random_rules(block: Block) -> dict[Store, Rule]:
    return {store: _random_rule(block, store) for store in block.rules}


def local_rules(block: Block) -> dict[Store, Rule]:
    return dict.fromkeys(block.rules, LOCAL)


def barrier_of(block: Block) -> str:
    implied = block.cluster and block.team.is_whole and block.chance(0.2)
    return f"tle.distributed_barrier({'' if implied else block.team.mesh})"


def meet(block: Block, rules: dict[Store, Rule] | None = None) -> None:
    """Start a phase, with random rules unless they are given."""
    block.lines.append(barrier_of(block))
    block.rules = random_rules(block) if rules is None else dict(rules)
