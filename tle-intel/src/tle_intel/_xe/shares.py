"""How a matrix is shared among sub-groups and lanes, so that block reads and DPAS need move nothing."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from tle_intel._blocks import rules
from tle_intel._blocks.rules import Mode, Pair, Tile

#: A lane for each column.
COLUMNS: tuple[Pair, ...] = ((0, 1), (0, 2), (0, 4), (0, 8))


def turn(pair: Pair) -> Pair:
    return pair[1], pair[0]


def _powers(below: int) -> Iterator[int]:
    return (1 << bit for bit in range(below.bit_length() - 1))


@dataclass(frozen=True)
class Share:
    """A linear layout in which each sub-group holds one rectangle, of the size `extent`.

    Each set bit of a register's, lane's or sub-group's number moves the element by one of these pairs.
    Sub-groups that differ in a bit which moves by nothing hold copies.
    """

    extent: Pair
    registers: tuple[Pair, ...]
    lanes: tuple[Pair, ...]
    groups: tuple[Pair, ...]

    @staticmethod
    def of(extent: Pair, lanes: tuple[Pair, ...], groups: tuple[Pair, ...]) -> Share:
        steps = [*((step, 0) for step in _powers(extent[0])), *((0, step) for step in _powers(extent[1]))]
        return Share(extent, tuple(step for step in steps if step not in lanes), lanes, groups)

    def turned(self, really: bool = True) -> Share:
        """That of the transposed matrix, with every element in the same register."""
        parts = (tuple(map(turn, part)) for part in (self.registers, self.lanes, self.groups))
        return Share(turn(self.extent), *parts) if really else self

    @cached_property
    def elements(self) -> list[Pair]:
        """What the first lane holds, by register."""
        found = [(0, 0)]
        for down, right in self.registers:
            found += [(row + down, column + right) for row, column in found]
        return found

    @property
    def encoding(self) -> str:
        register, lane, warp = ([list(p) for p in part] for part in (self.registers, self.lanes, self.groups))
        return f"#ttg.linear<{{register = {register}, lane = {lane}, warp = {warp}, block = []}}>"

    def tile(self, bits: int, prefer: Mode) -> Tile | None:
        """The largest whose reads give each lane its own elements. This share must be in memory's order."""
        fitting = (tile for tile in rules.tiles(bits, self.extent) if tile.lanes() == self.lanes)
        return max(fitting, key=lambda t: (t.mode == prefer, len(t.elements(bits))), default=None)


def split(shape: Pair, least: Pair, groups: int, rows_first: bool) -> tuple[Pair, tuple[Pair, ...]]:
    """Halve a matrix for each bit of a sub-group's number. Gives the extent, and each bit's step."""
    (rows, columns), steps = shape, list[Pair]()
    for _ in _powers(groups):
        down, across = rows > least[0], columns > least[1]
        if down and (rows_first or rows >= columns or not across):
            rows //= 2
            steps.append((rows, 0))
        elif across:
            columns //= 2
            steps.append((0, columns))
        else:
            steps.append((0, 0))
    return (rows, columns), tuple(reversed(steps))


def natural(block: Pair, bits: int, groups: int, prefer: Mode) -> Share:
    """For a block, in memory's order, that no dot has a wish for."""
    fitting = rules.tiles(bits, block)
    tile = max(fitting, key=lambda t: (t.mode == prefer, t.mode == "plain", t.width, -t.rows * t.blocks))
    extent, steps = split(block, tile.size(bits), groups, rows_first=tile.mode != "transposed")
    return Share.of(extent, tile.lanes(), steps)
