"""Dots on shared memory, as the instructions of each group of warps."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import cast

from xdsl.ir import BlockArgument, SSAValue

from triton_tle._analysis.flow import reach
from triton_tle._codegen.copies import engines
from triton_tle._codegen.emitter import Thread
from triton_tle._codegen.registry import lowers
from triton_tle._codegen.swizzled import placed, swizzle_of
from triton_tle._interface import Panels, Product
from triton_tle._ir.layout import Coordinates, Layout
from triton_tle._ir.module import holder, loops_around
from triton_tle._ir.ops import tt
from triton_tle._ir.ops.engines import DotOp, ReadyOp, WaitDotsOp
from triton_tle._ir.swizzle import Swizzle
from triton_tle._ir.types import type_, type_of
from triton_tle._passes.engines.uses import DEPTH_BYTES, LEAST_COLUMNS, ROWS

#: The most columns of one instruction.
_WIDEST = 256
#: The bits of a thread's index below these say where in its group it is.
_GROUP_BITS = 7
#: A lane has the same columns of two rows this far apart.
_LOWER = 8


def _registers(layout: Layout) -> dict[Coordinates, int]:
    return {layout.coordinates(register): register for register in layout.distinct_registers}


def _words(thread: Thread, scalars: Sequence[SSAValue]) -> list[SSAValue]:
    if type_of(scalars[0]).bits == 32:
        return list(scalars)
    return thread.regroup([thread.as_integer(scalar) for scalar in scalars], "i32")


def _scalars(thread: Thread, words: Sequence[SSAValue], element: str) -> list[SSAValue]:
    if type_(element).bits == 32:
        return list(words)
    return [thread.convert(part, element) for part in thread.regroup(words, f"i{type_(element).bits}")]


def _in_memory(thread: Thread, op: DotOp, side: int, layout: Layout) -> Callable[[int, int], Panels]:
    """The part of a factor at a row or column of the result, and a depth. Each group of warps has its own."""
    index = -side  # The right factor's properties come last, whether or not the left has any.
    buffer, along_depth = op.touched_buffers()[index], bool(op.along_depth[index])
    swizzle, size = cast(Swizzle, swizzle_of(thread, buffer)), type_(op.right_element).bytes
    across, down = (swizzle.pitch, size) if along_depth else (size, swizzle.pitch)
    groups = {bit: basis[side] * across for bit, basis in enumerate(layout.threads) if bit >= _GROUP_BITS}
    corner = placed(thread, buffer, swizzle, thread.arith("addi", op.operands[side], thread.weigh(groups)))

    def part(position: int, depth: int) -> Panels:
        offset = swizzle.place(position * across + depth * down)
        return Panels(corner, offset, swizzle.width, swizzle.panel_bytes, along_depth)

    return part


def _in_registers(thread: Thread, value: SSAValue, rows: set[int]) -> dict[tuple[int, int], list[SSAValue]]:
    """A thread's four words of the left factor, for each first row and depth."""
    kind, held = type_of(value), thread.registers(value)
    numbers, run, step = _registers(thread.layout(kind)), 4 // kind.bytes, DEPTH_BYTES // kind.bytes

    def words(row: int, depth: int) -> list[SSAValue]:
        places = [
            (row + down, depth + half + i)
            for half in (0, step // 2)
            for down in (0, _LOWER)
            for i in range(run)
        ]
        return [
            thread.as_integer(word) for word in _words(thread, [held[numbers[place]] for place in places])
        ]

    return {
        (row, depth): words(row, depth) for row in sorted(rows) for depth in range(0, kind.shape[1], step)
    }


def _is_the_same_each_time(value: SSAValue, user: DotOp) -> bool:
    """Whether `user` is in a loop, and a compiler could compute `value` before that loop."""
    loop = next(iter(loops_around(user)), None)

    def inputs(value: SSAValue) -> Sequence[SSAValue]:
        return holder(value).operands if loop and loop.is_ancestor(holder(value)) else ()

    def varies(value: SSAValue) -> bool:
        """The lowerings of earlier ops have left inline assembly, which stays where it is, like a load."""
        op = holder(value)
        stays = isinstance(op, (tt.PointerAccess, tt.Dot)) or op.name == "llvm.inline_asm"
        return bool(inputs(value)) and (stays or isinstance(value, BlockArgument))

    return loop is not None and not any(map(varies, reach(value, inputs)))


@lowers(DotOp)
def _dot(thread: Thread, op: DotOp) -> list[SSAValue]:
    kind, vendor, held = type_of(op.sums), engines(thread), thread.registers(op.sums)
    layout = thread.layout(kind)
    numbers, columns = _registers(layout), LEAST_COLUMNS
    while columns < _WIDEST and (0, columns) in layout.registers:
        columns *= 2
    inside = [
        (down, at + i) for at in range(0, columns, LEAST_COLUMNS) for down in (0, _LOWER) for i in (0, 1)
    ]
    tiles = {
        (row, column): [numbers[row + down, column + across] for down, across in inside]
        for row, column in numbers
        if row % ROWS == 0 and column % columns == 0
    }
    sums = {
        at: None if op.from_zero else _words(thread, [held[r] for r in tile]) for at, tile in tiles.items()
    }
    fragments = _in_registers(thread, op.registers[0], {row for row, _ in tiles}) if op.registers else {}
    if fragments and _is_the_same_each_time(op.registers[0], op):
        renewed = iter(vendor.renew(thread, [word for words in fragments.values() for word in words]))
        fragments = {at: [next(renewed) for _ in words] for at, words in fragments.items()}
    left, right = None if fragments else _in_memory(thread, op, 0, layout), _in_memory(thread, op, 1, layout)
    elements = (op.left_element, op.right_element, kind.element)

    vendor.open_products(
        thread, [word for words in (*sums.values(), *fragments.values()) for word in words or ()]
    )
    results: dict[int, SSAValue] = {}
    for (row, column), tile in tiles.items():
        words = sums[row, column]
        for depth in range(0, op.depth, DEPTH_BYTES // type_(op.left_element).bytes):
            first = left(row, depth) if left else fragments[row, depth]
            words = vendor.multiply(thread, Product(first, right(column, depth), elements, columns), words)
        results.update(zip(tile, _scalars(thread, words or (), kind.element), strict=True))
    vendor.close_products(thread)
    return [thread.pack(results, kind)]


@lowers(WaitDotsOp)
def _wait(thread: Thread, op: WaitDotsOp) -> list[SSAValue]:
    engines(thread).wait_for_products(thread, op.pendings)
    return []


@lowers(ReadyOp)
def _ready(thread: Thread, op: ReadyOp) -> list[SSAValue]:
    kind, held = type_of(op.sums), thread.registers(op.sums)
    registers = thread.layout(kind).distinct_registers
    if len(registers) * kind.bytes < 4:  # No dot of ours gave it.
        return [op.sums]
    words = engines(thread).finished(thread, _words(thread, [held[register] for register in registers]))
    return [thread.pack(dict(zip(registers, _scalars(thread, words, kind.element), strict=True)), kind)]
