"""How a matrix is shared among sub-groups and lanes, so that block reads and DPAS need move nothing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

from tle_intel._blocks import rules
from tle_intel._blocks.rules import BlockShape, Mode, Pair
from triton_tle import ir

#: A lane for each column.
COLUMNS: tuple[Pair, ...] = ((0, 1), (0, 2), (0, 4), (0, 8))


def turn(pair: Sequence[int]) -> Pair:
    return pair[1], pair[0]


def _powers(below: int) -> Iterator[int]:
    return (1 << bit for bit in range(below.bit_length() - 1))


class Share(ir.Layout):
    """A layout in which each sub-group holds one rectangle. Its `shape` is that of the rectangle."""

    @staticmethod
    def of(extent: Pair, lanes: tuple[Pair, ...], groups: tuple[Pair, ...]) -> Share:
        steps = [*((step, 0) for step in _powers(extent[0])), *((0, step) for step in _powers(extent[1]))]
        return Share(extent, tuple(step for step in steps if step not in lanes), lanes, groups)

    def turned(self, really: bool = True) -> Share:
        """That of the transposed matrix, with every element in the same register."""
        parts = (tuple(map(turn, part)) for part in (self.registers, self.lanes, self.warps))
        return Share(turn(self.shape), *parts) if really else self

    @cached_property
    def elements(self) -> list[tuple[int, ...]]:
        """What the first lane holds, by register."""
        return list(map(self.coordinates, range(self.register_count)))

    def block_shape(self, bits: int, prefer: Mode) -> BlockShape | None:
        """The largest whose reads give each lane its own elements. This share must be in memory's order."""
        fitting = (
            form
            for form in rules.block_shapes(bits, (self.shape[0], self.shape[1]))
            if form.lanes() == self.lanes
        )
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
    fitting = rules.block_shapes(bits, block)
    form = max(fitting, key=lambda t: (t.mode == prefer, t.mode == "plain", t.width, -t.rows * t.blocks))
    extent, steps = split(block, form.size(bits), groups, rows_first=form.mode != "transposed")
    return Share.of(extent, form.lanes(), steps)
