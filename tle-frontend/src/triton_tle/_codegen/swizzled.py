"""From the row-major offsets that a kernel computes to addresses in a swizzled buffer."""

from __future__ import annotations

from functools import cached_property

from xdsl.ir import SSAValue

from triton_tle._codegen.emitter import Thread
from triton_tle._ir.ops.shared import AccessOp
from triton_tle._ir.swizzle import BANKS, PIECE, Swizzle


def swizzle_of(thread: Thread, buffer: int) -> Swizzle | None:
    numbers = thread.context.buffers[buffer].swizzle
    return None if numbers is None else Swizzle(*numbers)


def placed(thread: Thread, buffer: int, swizzle: Swizzle, offset: SSAValue) -> SSAValue:
    """`Swizzle.place` at run time, as an address."""
    moved = thread.constant(0)
    for mask, by in swizzle.moves:
        part = thread.arith("shli" if by >= 0 else "shrui", thread.arith("andi", offset, mask), abs(by))
        moved = thread.arith("ori", moved, part)
    mixing = thread.arith("andi", thread.arith("divui", moved, BANKS // PIECE), swizzle.mixed)
    return thread.arith("addi", thread.address_of_buffer(buffer), thread.arith("xori", moved, mixing))


class SwizzledAddresses:
    """Those of an access, by register.

    In an aligned block, a register's offset differs from the first one's in constant bits. So one translation
    serves them all, and all but a few bits go into the instructions' own offsets.
    """

    def __init__(self, thread: Thread, op: AccessOp, swizzle: Swizzle) -> None:
        self._thread, self._op, self._swizzle = thread, op, swizzle
        self._offsets, self._layout = thread.registers(op.address), thread.layout(op.data_type)

    def _placed(self, register: int) -> SSAValue:
        return placed(self._thread, self._op.buffers[0], self._swizzle, self._offsets[register])

    @cached_property
    def _first(self) -> SSAValue:
        return self._placed(0)

    def __getitem__(self, register: int) -> SSAValue:
        if self._op.block is None:
            return self._placed(register)
        step = self._swizzle.place(sum(map(int.__mul__, self._layout.coordinates(register), self._op.block)))
        flipped = self._thread.arith("xori", self._first, step & self._swizzle.mixed)
        return self._thread.arith("addi", flipped, step & ~self._swizzle.mixed)
