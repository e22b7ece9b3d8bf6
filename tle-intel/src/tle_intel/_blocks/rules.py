"""When a block may be read with Xe's 2D block read. Nothing else states these rules.

They follow Khronos' cl_intel_subgroup_2d_block_io. Here a pair is (row, column) in memory, where columns
are adjacent; a column-major block is turned before it is judged.
"""

from __future__ import annotations

from typing import Literal, NamedTuple

from tle_intel._blocks.numbers import Condition, Number, any_of, every

Pair = tuple[int, int]
Mode = Literal["plain", "vnni", "transposed"]

_BASE_ALIGNMENT, _PITCH_ALIGNMENT, _WORD = 64, 16, 4
_LEAST_WIDTH, _MOST = 64, 2**24
#: An offset beyond this is outside every surface, and adding a block's size to it cannot overflow.
_FAR = 2**30

#: What each rule asks, by the name that remarks give it.
RULES = {
    "rank": "the block has two dimensions",
    "element type": "elements have 8, 16 or 32 bits",
    "volatile": "the load may be cached",
    "origin": "the block pointer or descriptor can be traced to where it was made",
    "global memory": "the base cannot point into a TLE buffer",
    "last stride": "one of the strides is the constant 1",
    "tile size": "the block holds at least one whole tile",
    "base alignment": "the base is aligned to 64 bytes, or can be moved back to that",
    "width": "a row has 64 to 2^24 bytes, and a multiple of 4",
    "height": "there are 1 to 2^24 rows",
    "pitch": "rows lie a multiple of 16 bytes apart, from the width to 2^24",
    "x offset": "the block starts a multiple of 4 bytes into its rows",
    "boundary check": "a dimension without a boundary check stays inside the shape",
    "tf32": "the descriptor does not round to tf32",
}


class BlockShape(NamedTuple):
    """One read: `blocks` blocks side by side, each of `rows` rows of `width` units of `bits` bits."""

    mode: Mode
    bits: int
    width: int
    rows: int
    blocks: int

    def size(self, element_bits: int) -> Pair:
        return self.rows, self.blocks * self.width * self.bits // element_bits

    def lanes(self) -> tuple[Pair, ...]:
        """How far each bit of a lane's number moves its elements."""
        if self.mode == "transposed":
            return (1, 0), (2, 0), (4, 0), (8, 0)
        first = max(self.width // 16, 1)
        return (0, first), (0, 2 * first), (0, 4 * first), (0, 8 * first) if self.width > 8 else (1, 0)

    def elements(self, element_bits: int) -> list[Pair]:
        """What lane 0 receives, from the lowest bits of the result on."""
        if self.mode == "transposed":
            return [(0, column) for column in range(self.size(element_bits)[1])]
        return [
            (row, block * self.width + column)
            for block in range(self.blocks)
            for row in range(0, self.rows, max(16 // self.width, 1))
            for column in range(max(self.width // 16, 1))
        ]

    @property
    def result(self) -> tuple[int, int]:
        """The length of the vector that a lane receives, and the bits of its elements."""
        unit = self.bits * max(self.width // 16, 1) if self.mode == "plain" else 32
        return self.bits * self.width * self.rows * self.blocks // 16 // unit, unit

    def __str__(self) -> str:
        return f"{self.mode} {self.bits}b {self.rows}r{self.width}x{self.blocks}c"


#: Mode, bits, width, rows and blocks. The extension has a few more: those whose result is no vector or
#: does not fill its registers, and the transposed read of 32 rows.
_SHAPES: tuple[tuple[Mode, int, int, tuple[int, ...], tuple[int, ...]], ...] = (
    ("plain", 8, 32, (2, 4, 8, 16, 32), (1, 2)),
    ("plain", 16, 16, (2, 4, 8, 16, 32), (1, 2)),
    ("plain", 32, 16, (2, 4, 8, 16, 32), (1,)),
    ("plain", 32, 8, (4, 8, 16, 32), (1, 2)),
    ("vnni", 8, 16, (32,), (1, 2, 4)),
    ("vnni", 16, 16, (16, 32), (1, 2)),
    ("transposed", 32, 8, (16,), (1,)),
)


def block_shapes(element_bits: int, block: Pair) -> list[BlockShape]:
    """Those that fit in the block. The transposed read moves narrower elements as parts of its words."""
    legal = (
        BlockShape(mode, bits, width, rows, blocks)
        for mode, bits, width, all_rows, all_blocks in _SHAPES
        for rows in all_rows
        for blocks in all_blocks
        if element_bits == bits or (mode == "transposed" and element_bits in (8, 16))
    )
    return [
        shape for shape in legal if all(a <= b for a, b in zip(shape.size(element_bits), block, strict=True))
    ]


class Access(NamedTuple):
    """A block in a matrix. All but the address counts elements."""

    address: Number
    element_bytes: int
    size: tuple[Number, Number]
    stride: Number
    offset: tuple[Number, Number]
    block: Pair
    #: For each dimension, whether what lies outside the matrix is padded.
    checked: tuple[bool, bool]


class Operands(NamedTuple):
    """Of the read. Width and pitch are in bytes, and `x` in elements."""

    base: Number
    width: Number
    height: Number
    pitch: Number
    x: Number
    y: Number


def operands(access: Access) -> Operands:
    """An unaligned base moves back, and the surface grows to the left by as much."""
    address, unit, (rows, columns), stride, (y, x), *_ = access
    slack = address % _BASE_ALIGNMENT
    x, y = x.clamp(-_FAR, _FAR) + slack // unit, y.clamp(-_FAR, _FAR)
    return Operands(address - slack, columns * unit + slack, rows, stride * unit, x, y)


def conditions(access: Access, moves_base: bool) -> dict[str, Condition]:
    """The rules that depend on values. `moves_base` says that the read will be given `operands`."""
    address, unit, (rows, columns), stride, (_, x), block, checked = access
    build = address.build
    slack = address % _BASE_ALIGNMENT if moves_base else Number.of(build, 0)
    width, pitch = columns * unit, stride * unit
    inside = [
        every(build, offset >= 0, offset <= size - extent)
        for offset, size, extent, padded in zip(access.offset, access.size, block, checked, strict=True)
        if not padded
    ]
    # Left of a base that was moved lies data, where a negative offset must find padding.
    movable = moves_base and every(build, address.is_multiple(_WORD), x >= 0)
    # Limits are compared in elements, so that a product which overflows cannot pass.
    return {
        "base alignment": any_of(build, address.is_multiple(_BASE_ALIGNMENT), movable),
        "width": every(
            build, columns >= _LEAST_WIDTH // unit, columns <= _MOST // unit, width.is_multiple(_WORD)
        ),
        "height": every(build, rows >= 1, rows <= _MOST),
        "pitch": every(
            build,
            *(stride >= 0, stride <= _MOST // unit),
            *(pitch >= width + slack, pitch.is_multiple(_PITCH_ALIGNMENT)),
        ),
        "x offset": (x * unit).is_multiple(_WORD),
        "boundary check": every(build, *inside),
    }
