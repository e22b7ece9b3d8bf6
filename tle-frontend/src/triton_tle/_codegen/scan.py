"""The exclusive scan: level by level up the axis for the sums, then back down for the offsets."""

from __future__ import annotations

from typing import cast

from xdsl.ir import SSAValue

from triton_tle._codegen.emitter import Thread
from triton_tle._codegen.registry import lowers
from triton_tle._codegen.scan_plan import Level, plan_scan
from triton_tle._ir.layout import Layouts
from triton_tle._ir.ops.registers import CumsumOp
from triton_tle._ir.types import type_of

Sums = dict[int, SSAValue]
#: `None` is the sum of nothing, which need not be added.
Offsets = dict[int, SSAValue | None]

#: From this many warps on, scanning their sums with shuffles beats adding them up in every thread.
_MANY_WARPS = 8


def _scratch_bytes(op: CumsumOp, layouts: Layouts) -> int:
    kind = type_of(op.input)
    return max(
        (
            level.scratch.stop
            for level in plan_scan(layouts.of(op, kind), op.axis, kind.bytes)
            if level.scratch
        ),
        default=0,
    )


@lowers(CumsumOp, _scratch_bytes)
def _cumsum(thread: Thread, op: CumsumOp) -> list[SSAValue]:
    scan, axis = _Scan(thread, op, thread.scratch(op)), op.axis
    registers = thread.registers(op.input)
    values = {number: registers[number] for number in scan.layout.distinct_registers}
    offsets, totals = scan.run(values, plan_scan(scan.layout, axis, scan.type.bytes))
    exclusive = thread.pack({number: offset or scan.zero for number, offset in offsets.items()}, scan.type)
    by_place = {}
    for number, total in totals.items():
        place = scan.layout.coordinates(number)
        by_place[place[:axis] + place[axis + 1 :]] = total
    rest = thread.layout(type_of(op.total))
    total = thread.pack(
        {n: by_place[rest.coordinates(n)] for n in rest.distinct_registers}, type_of(op.total)
    )
    return [exclusive, total]


def _mask(bits: tuple[int, ...]) -> int:
    return sum(1 << bit for bit in bits)


class _Scan:
    def __init__(self, thread: Thread, op: CumsumOp, scratch: SSAValue | None) -> None:
        self.thread, self.vendor, self.scratch = thread, thread.vendor, scratch
        self.type, self.reverse = type_of(op.input), bool(op.reverse)
        self.layout = thread.layout(self.type)
        self.zero = thread.constant(0, self.type.element)

    def _add(self, left: SSAValue | None, right: SSAValue | None) -> SSAValue | None:
        if left is None or right is None:
            return left or right
        return self.thread.arith("addi" if self.type.is_integer else "addf", left, right)

    def run(self, values: Sums, levels: list[Level]) -> tuple[Offsets, Sums]:
        if not levels:
            return dict.fromkeys(values), values
        level = levels[0]
        step = {"registers": self._registers, "lanes": self._lanes, "warps": self._warps}[level.kind]
        inner, sums = step(values, level)
        outer, totals = self.run(sums, levels[1:])
        merged = _mask(level.bits) if level.kind == "registers" else 0
        return {
            number: self._add(outer[number & ~merged], offset) for number, offset in inner.items()
        }, totals

    def _registers(self, values: Sums, level: Level) -> tuple[Offsets, Sums]:
        members = [0]
        for bit in level.bits:
            members += [member | 1 << bit for member in members]
        offsets: Offsets = {}
        sums: Sums = {}
        for first in (number for number in values if not number & _mask(level.bits)):
            running = None
            for member in reversed(members) if self.reverse else members:
                offsets[first | member] = running
                running = self._add(running, values[first | member])
            sums[first] = cast(SSAValue, running)
        return offsets, sums

    def _from_lane(self, value: SSAValue, lane: SSAValue, is_first: SSAValue) -> SSAValue:
        moved = self.vendor.shuffle(
            self.thread, value, self.thread.arith("andi", lane, self.layout.lane_mask)
        )
        return self.thread.select(is_first, self.zero, moved)

    def _lanes(self, values: Sums, level: Level) -> tuple[Offsets, Sums]:
        thread, mask, spacing = self.thread, _mask(level.bits), 1 << level.bits[0]
        is_first = thread.compare("eq", thread.arith("andi", thread.id, mask), mask if self.reverse else 0)
        previous = thread.arith("addi", thread.id, spacing if self.reverse else -spacing)
        last = thread.arith("ori", thread.lane(without=mask), 0 if self.reverse else mask)
        scans = {
            n: self.vendor.scan(thread, v, spacing, 1 << len(level.bits), self.reverse)
            for n, v in values.items()
        }
        # Taking a float away again would round twice.
        offsets: Offsets = {
            number: thread.arith("subi", scan, values[number])
            if self.type.is_integer
            else self._from_lane(scan, previous, is_first)
            for number, scan in scans.items()
        }
        return offsets, {number: self.vendor.shuffle(thread, scan, last) for number, scan in scans.items()}

    def _warps(self, values: Sums, level: Level) -> tuple[Offsets, Sums]:
        """Scratch memory holds a row of the warps' sums for each register and each kind of thread."""
        thread, width, count = self.thread, self.type.bytes, 1 << len(level.bits)
        rank = thread.weigh({bit: 1 << power for power, bit in enumerate(level.bits)})
        rank = thread.arith("xori", rank, count - 1) if self.reverse else rank
        kind = thread.weigh({bit: count * width << power for power, bit in enumerate(level.others)})
        base = thread.arith("addi", cast(SSAValue, self.scratch), kind)
        pitch = count * width << len(level.others)
        rows = {n: thread.arith("addi", base, level.scratch.start + i * pitch) for i, n in enumerate(values)}
        writer = thread.first_of((1 << len(self.layout.threads)) - 1 & ~_mask(level.bits + level.others))
        own = thread.arith("muli", rank, width)
        for number, value in values.items():
            self.vendor.store(
                thread, thread.arith("addi", rows[number], own), writer, [thread.as_integer(value)], False
            )
        thread.barrier()
        lanes = self.layout.lane_mask
        together = _MANY_WARPS <= count <= lanes + 1 and not _mask(level.others) & lanes
        scan_row = self._row_by_lanes if together else self._row_by_thread
        scans = {number: scan_row(row, count, rank) for number, row in rows.items()}
        return {n: offset for n, (offset, _) in scans.items()}, {n: total for n, (_, total) in scans.items()}

    def _read(self, address: SSAValue, count: int) -> list[SSAValue]:
        other = [self.thread.constant(0, f"i{self.type.bits}")] * count
        loaded = self.vendor.load(self.thread, address, None, other, False)
        return [self.thread.cast(value, self.type.element) for value in loaded]

    def _row_by_lanes(self, row: SSAValue, count: int, rank: SSAValue) -> tuple[SSAValue, SSAValue]:
        thread = self.thread
        mine = thread.arith("muli", thread.arith("andi", thread.id, count - 1), self.type.bytes)
        (value,) = self._read(thread.arith("addi", row, mine), 1)
        if self.vendor.reductions and self.type.element == "i32":
            ends = rank, thread.constant(count)
            terms = (
                thread.select(thread.compare("ult", thread.lane(), end), value, self.zero) for end in ends
            )
            before, total = (self.vendor.reductions.reduce(thread, "addi", term) for term in terms)
            return before, total
        scan = self.vendor.scan(thread, value, 1, count, False)
        offset = self._from_lane(scan, thread.arith("addi", rank, -1), thread.compare("eq", rank, 0))
        return offset, self.vendor.shuffle(thread, scan, thread.constant(count - 1))

    def _row_by_thread(self, row: SSAValue, count: int, rank: SSAValue) -> tuple[SSAValue, SSAValue]:
        thread, width = self.thread, self.type.bytes
        vector = min(count, thread.context.vector_bytes // width)
        starts = (thread.arith("addi", row, start * width) for start in range(0, count, vector))
        running, *sums = (value for start in starts for value in self._read(start, vector))
        offset = self.zero
        for position, value in enumerate(sums, 1):
            offset = thread.select(thread.compare("eq", rank, position), running, offset)
            running = cast(SSAValue, self._add(running, value))
        return offset, running
