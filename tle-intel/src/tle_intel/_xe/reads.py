"""A block read, from the marker that keeps its shape through Triton's first stage to its tiles."""

from __future__ import annotations

import json
from itertools import product
from typing import ClassVar, NamedTuple, cast

from xdsl.ir import Operation, SSAValue

from tle_intel._blocks.loads import Load
from tle_intel._blocks.rewrite import Read
from tle_intel._blocks.rules import Mode, Pair, Tile
from tle_intel._xe.shares import Share, natural, turn
from tle_intel._xe.threads import I32, Thread, relayout, vector
from triton_tle import ir

BLOCK_READ = "llvm.genx.GenISA.LSC2DBlockRead"
_OPERANDS, _BLOCK = "xe.operands", "xe.block"
_DEFAULT_CACHING = 0


class Markers:
    """The offline target's paths."""

    lowers: ClassVar[bool] = True

    def read(self, build: ir.Builder, read: Read) -> SSAValue:
        base, *rest = (number.value for number in read.operands)
        pin = build.extern(_OPERANDS, [base, *(build.convert(value, "i32") for value in rest)], I32, False)
        type_, note = read.load.type, json.dumps([read.column_major, read.number])
        block = build.extern(_BLOCK, [build.reshaped("tt.splat", pin, type_.shape)], type_, False, note)
        return read.load.padded(build, block)

    def ordinary(self, build: ir.Builder, load: Load) -> SSAValue | None:
        """Triton lowers a descriptor's load itself, with whatever that descriptor asks for."""
        return None if load.of_descriptor else load.ordinary(build)


class Marker(NamedTuple):
    op: ir.HostOp
    column_major: bool
    remark: int

    @staticmethod
    def at(op: Operation) -> Marker | None:
        op = cast(ir.HostOp, op)
        if op.name != "tt.extern_elementwise" or op.string("symbol") != _BLOCK:
            return None
        return Marker(op, *json.loads(op.string("libpath")))


class Wish(NamedTuple):
    """What a dot would like a block to be read as."""

    share: Share
    mode: Mode


def lower_read(marker: Marker, wish: Wish | None, groups: int) -> tuple[Share, str]:
    """Returns the block's layout and, for the remark, what each sub-group reads."""
    type_, turned = ir.type_of(marker.op.results[0]), marker.column_major
    bits, shape = type_.bits, cast(Pair, type_.shape)
    share = wish.share.turned(turned) if wish else None
    tile = share.tile(bits, wish.mode) if share and wish else None
    if share is None or tile is None:
        # Lanes should run along the last dimension, as those of the stores that follow do.
        mode: Mode = "transposed" if turned else "plain"
        share = natural(turn(shape) if turned else shape, bits, groups, mode)
        tile = cast(Tile, share.tile(bits, mode))

    pin = cast(Operation, marker.op.operands[0].owner)
    while pin.name != "tt.extern_elementwise":
        pin = cast(Operation, pin.operands[0].owner)
    thread = Thread(marker.op)
    scalars, count = _read_share(thread, pin, share, tile, bits)
    placed = {turn(place) if turned else place: scalar for place, scalar in scalars.items()}
    block = thread.convert(thread.pack(placed, share.turned(turned), shape), type_.element)
    ir.replace(marker.op, [relayout(thread, block, type_.encoding)])
    ir.replace(pin)
    return share.turned(turned), f"{count} x {tile}"


def _corner(thread: Thread, share: Share, y: SSAValue, x: SSAValue) -> list[SSAValue]:
    """Where this sub-group's rectangle starts."""
    corner, group = [y, x], thread.call("_Z16get_sub_group_idv", [], I32)
    for bit, step in enumerate(share.groups):
        is_set = thread.arith("andi", thread.arith("shrui", group, bit), 1)
        corner = [
            thread.arith("addi", at, thread.arith("muli", is_set, by))
            for at, by in zip(corner, step, strict=True)
        ]
    return corner


def _read_share(
    thread: Thread, pin: Operation, share: Share, tile: Tile, bits: int
) -> tuple[dict[Pair, SSAValue], int]:
    base, *extents, x, y = pin.operands
    surface = [base, *(thread.arith("subi", extent, 1) for extent in extents)]
    y, x = _corner(thread, share, y, x)
    form = [
        *map(thread.number, (tile.bits, tile.width, tile.rows, tile.blocks)),
        *(thread.full(tile.mode == mode, ir.type_("i1")) for mode in ("transposed", "vnni")),
        thread.number(_DEFAULT_CACHING),
    ]
    (length, unit), elements = tile.result, tile.elements(bits)
    starts = list(product(*(range(0, *each) for each in zip(share.extent, tile.size(bits), strict=True))))
    scalars = {}
    for top, left in starts:
        across = thread.arith("shrsi", thread.arith("addi", x, left), (tile.bits // bits).bit_length() - 1)
        operands = [*surface, across, thread.arith("addi", y, top), *form]
        whole = thread.call(f"{BLOCK_READ}.v{length}i{unit}", operands, vector(length, f"i{unit}"))
        for (row, column), part in zip(elements, thread.parts(whole, len(elements), f"i{bits}"), strict=True):
            scalars[top + row, left + column] = part
    return scalars, len(starts)
