"""How the bytes of a buffer are arranged for tensor cores and the copy engine."""

from __future__ import annotations

from typing import NamedTuple

#: The bytes that always stay together, and those of one row of shared memory's banks.
PIECE, BANKS = 16, 128
#: The pattern repeats after this many rows.
PERIOD = 8


class Swizzle(NamedTuple):
    """The buffer is a sequence of matrices, each of `rows` rows of `pitch` bytes. All are powers of two.

    A matrix is cut into *panels* that are `width` bytes wide, and these are stored one after the other.
    Within a panel, the pieces of each row change places by an exclusive or with the row's number, so that a
    column of pieces lies in different banks. The mapping is linear: `place(a ^ b) == place(a) ^ place(b)`.
    """

    width: int
    rows: int
    pitch: int

    @property
    def panel_bytes(self) -> int:
        return self.rows * self.width

    @property
    def alignment(self) -> int:
        return PERIOD * self.width

    @property
    def mixed(self) -> int:
        """The bits of a place that the exclusive or changes."""
        return self.width - PIECE

    @property
    def moves(self) -> list[tuple[int, int]]:
        """Masks that divide an offset's bits, each with how far they move to the left."""
        panels, rows = self.pitch - self.width, (self.rows - 1) * self.pitch
        shift = self.width.bit_length() - self.pitch.bit_length()
        return [(~(panels | rows), 0), (panels, self.rows.bit_length() - 1), (rows, shift)]

    def place(self, offset: int) -> int:
        """Where the byte at this row-major offset is."""
        moved = sum((offset & mask) << by if by >= 0 else (offset & mask) >> -by for mask, by in self.moves)
        return moved ^ (moved // (BANKS // PIECE) & self.mixed)
