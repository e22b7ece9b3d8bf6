"""A block read, from the op that keeps its shape through Triton's first stage to its instructions."""

from __future__ import annotations

from itertools import product
from typing import ClassVar, NamedTuple, cast

from xdsl.dialects.builtin import IntAttr
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, prop_def, result_def, var_operand_def

from tle_intel._blocks.loads import Load
from tle_intel._blocks.rewrite import Read
from tle_intel._blocks.rules import BlockShape, Mode, Pair
from tle_intel._xe.shares import Share, natural, turn
from tle_intel._xe.threads import I32, Thread, vector
from triton_tle import ir

BLOCK_READ = "llvm.genx.GenISA.LSC2DBlockRead"
_DEFAULT_CACHING = 0


@irdl_op_definition
class BlockReadOp(ir.TleOp):
    """A block of a matrix. `surface` has the values of `rules.Operands`."""

    name = "xe.block_read"
    CARRIER: ClassVar[ir.Carrier] = ir.Carrier.FIXED

    surface = var_operand_def(ir.Type)
    result = result_def(ir.Type)
    column_major = prop_def(IntAttr)
    #: The position of its remark.
    remark = prop_def(IntAttr)


class OwnReads:
    """The offline target's paths."""

    lowers: ClassVar[bool] = True

    def read(self, build: ir.Builder, read: Read) -> SSAValue:
        base, *rest = (number.value for number in read.operands)
        operands = [base, *(build.convert(value, "i32") for value in rest)]
        op = build.tle(
            BlockReadOp, operands, [read.load.type], column_major=read.column_major, remark=read.number
        )
        return read.load.padded(build, *ir.carry(op))

    def ordinary(self, build: ir.Builder, load: Load) -> SSAValue | None:
        """Triton lowers a descriptor's load itself, with whatever that descriptor asks for."""
        return None if load.of_descriptor else load.ordinary(build)


class Wish(NamedTuple):
    """What a dot would like a block to be read as."""

    share: Share
    mode: Mode


def lower_read(op: BlockReadOp, wish: Wish | None, groups: int) -> tuple[Share, str]:
    """Returns the block's layout and, for the remark, what each sub-group reads."""
    type_, turned = ir.type_of(op.result), bool(op["column_major"])
    bits, shape = type_.bits, cast(Pair, type_.shape)
    share = wish.share.turned(turned) if wish else None
    form = share.block_shape(bits, wish.mode) if share and wish else None
    if share is None or form is None:
        # Lanes should run along the last dimension, as those of the stores that follow do.
        mode: Mode = "transposed" if turned else "plain"
        share = natural(turn(shape) if turned else shape, bits, groups, mode)
        form = cast(BlockShape, share.block_shape(bits, mode))

    thread = Thread(op)
    scalars, count = _read_share(thread, op, share, form, bits)
    placed = {turn(place) if turned else place: scalar for place, scalar in scalars.items()}
    block = thread.convert(thread.pack(placed, share.turned(turned), shape), type_.element)
    ir.replace(op, [thread.in_layout(block, type_.encoding)])
    return share.turned(turned), f"{count} x {form}"


def _corner(thread: Thread, share: Share, y: SSAValue, x: SSAValue) -> list[SSAValue]:
    """Where this sub-group's rectangle starts."""
    corner, group = [y, x], thread.call("_Z16get_sub_group_idv", [], I32)
    for bit, step in enumerate(share.warps):
        is_set = thread.arith("andi", thread.arith("shrui", group, bit), 1)
        corner = [
            thread.arith("addi", at, thread.arith("muli", is_set, by))
            for at, by in zip(corner, step, strict=True)
        ]
    return corner


def _read_share(
    thread: Thread, op: BlockReadOp, share: Share, form: BlockShape, bits: int
) -> tuple[dict[tuple[int, ...], SSAValue], int]:
    base, *extents, x, y = op.surface
    surface = [base, *(thread.arith("subi", extent, 1) for extent in extents)]
    y, x = _corner(thread, share, y, x)
    immediates = [
        *map(thread.constant, (form.bits, form.width, form.rows, form.blocks)),
        *(thread.full(form.mode == mode, ir.type_("i1")) for mode in ("transposed", "vnni")),
        thread.constant(_DEFAULT_CACHING),
    ]
    (length, unit), elements = form.result, form.elements(bits)
    starts = list(product(*(range(0, *each) for each in zip(share.shape, form.size(bits), strict=True))))
    scalars: dict[tuple[int, ...], SSAValue] = {}
    for top, left in starts:
        across = thread.arith("shrsi", thread.arith("addi", x, left), (form.bits // bits).bit_length() - 1)
        operands = [*surface, across, thread.arith("addi", y, top), *immediates]
        whole = thread.call(f"{BLOCK_READ}.v{length}i{unit}", operands, vector(length, f"i{unit}"))
        for (row, column), part in zip(elements, thread.parts(whole, len(elements), f"i{bits}"), strict=True):
            scalars[top + row, left + column] = part
    return scalars, len(starts)
