"""The sets of programs that meet at barriers: the grid, a cluster, or a rectangle of a cluster's mesh."""

from __future__ import annotations

import itertools
from typing import NamedTuple

from fuzz.scope import Scope


class Team(NamedTuple):
    #: The name of its mesh.
    mesh: str
    rows: range
    columns: range
    #: How many columns the whole mesh has.
    width: int
    #: The indices that cut its mesh from the whole one.
    key: tuple[int | slice, ...] = ()

    @property
    def ranks(self) -> list[int]:
        return [row * self.width + column for row in self.rows for column in self.columns]

    @property
    def size(self) -> int:
        return len(self.ranks)

    @property
    def is_whole(self) -> bool:
        return self.mesh == "MESH"

    @property
    def has_me(self) -> str:
        return f"({sum(1 << rank for rank in self.ranks)} >> rank & 1) == 1"

    @property
    def me(self) -> str:
        """The running program's index in `ranks`."""
        if self.is_whole:
            return "rank"
        row = f"(rank // {self.width} - {self.rows.start}) // {self.rows.step}"
        column = f"(rank % {self.width} - {self.columns.start}) // {self.columns.step}"
        return f"({row} * {len(self.columns)} + {column})"

    def rank_at(self, index: str) -> str:
        """The element of `ranks` at a run-time index, which wraps around."""
        index, count = f"({index}) % {self.size}", len(self.columns)
        if self.is_whole:
            return index
        down = self.rows.step * self.width
        return f"{self.ranks[0]} + {index} // {count} * {down} + {index} % {count} * {self.columns.step}"


def _slice(part: range) -> slice:
    return slice(part.start, part.stop, part.step)


def divide(scope: Scope, whole: Team, axes: int) -> list[Team]:
    """One or two sub-meshes that have no member in common."""
    by_rows = len(whole.rows) > 1 and (whole.width == 1 or scope.chance(0.5))
    axis = whole.rows if by_rows else whole.columns
    cuts = sorted({0, len(axis), *(scope.between(1, len(axis) - 1) for _ in range(2))})
    parts = [axis[low:high] for low, high in itertools.pairwise(cuts)]
    parts = scope.pick(parts, parts, [axis[::2], axis[1::2]])
    teams = []
    for index in scope.shuffled(len(parts))[: scope.pick(1, 2, 2)]:
        rows, columns = (parts[index], whole.columns) if by_rows else (whole.rows, parts[index])
        row = rows.start if len(rows) == 1 and scope.chance(0.5) else _slice(rows)
        teams.append(Team(scope.name("TEAM"), rows, columns, whole.width, (row, _slice(columns))[-axes:]))
    return teams
