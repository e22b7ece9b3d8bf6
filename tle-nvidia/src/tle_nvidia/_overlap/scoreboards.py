"""What is in flight for each slot of a tile. Slots are chosen at run time, so this is kept in registers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

from xdsl.ir import Block, Operation, Region, SSAValue

from triton_tle import ir

#: A tile with more slots is filled synchronously.
MAX_SLOTS = 8
_I32, _I64 = ir.type_("i32"), ir.type_("i64")
_ENCODING = "#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>"
_PENDING = 128


def assembly(build: ir.Builder, text: str, *numbers: SSAValue) -> None:
    constraints = ir.syntax.quote(",".join([*"r" * len(numbers), "~{memory}"]))
    properties = f"asm_string = {ir.syntax.quote(text)}, constraints = {constraints}, has_side_effects"
    build.host("llvm.inline_asm", numbers, [], properties)


def _unless_zero(build: ir.Builder, number: SSAValue) -> ir.Builder:
    """A builder for code that runs if `number` is not zero."""
    end = ir.host_op("scf.yield").create()
    build.host("scf.if", [build.compare("ne", number, 0)], [], regions=[Region(Block([end])), Region()])
    return ir.Builder(end, ir.location(build.anchor))


class _Cell:
    """A variable that starts as zero. LLVM keeps it in a register."""

    def __init__(self, inside: Operation, type_: ir.Type = _I32) -> None:
        build = ir.Builder(cast(Operation, ir.function_of(inside).regions[0].blocks[0].first_op))
        self._type, one = type_, build.full(1, _I32)
        self._pointer = build.value("llvm.alloca", [one], ir.type_("!llvm.ptr"), f"elem_type = {type_.data}")
        self.set(build, build.full(0, type_))

    def get(self, build: ir.Builder) -> SSAValue:
        return build.value("llvm.load", [self._pointer], self._type)

    def set(self, build: ir.Builder, value: SSAValue) -> None:
        build.host("llvm.store", [value, self._pointer], [])


class Queue:
    """Copies that finish in the order of their commits, and are waited for by how many may remain."""

    def __init__(self, inside: Operation, wait: str) -> None:
        self.wait, self.commits = wait, _Cell(inside)
        #: The most that can be in flight.
        self.depth = 0


class Groups:
    """A tile's copies in a `Queue`. Each slot has a byte: whether one is pending, and its commit's number."""

    def __init__(self, tile: ir.Tile, queue: Queue) -> None:
        self._queue, self._stamps = queue, _Cell(tile.allocation, _I64)
        queue.depth += tile.slots

    @staticmethod
    def _shift(build: ir.Builder, slot: SSAValue) -> SSAValue:
        return build.convert(build.arith("shli", slot, 3), "i64")

    def committed(self, build: ir.Builder, slot: SSAValue) -> None:
        number = build.arith("addi", self._queue.commits.get(build), 1)
        self._queue.commits.set(build, number)
        stamp = build.convert(build.arith("ori", build.arith("andi", number, _PENDING - 1), _PENDING), "i64")
        shift = self._shift(build, slot)
        others = build.arith("andi", self._stamps.get(build), self._without(build, shift))
        self._stamps.set(build, build.arith("ori", others, build.arith("shli", stamp, shift)))

    @staticmethod
    def _without(build: ir.Builder, shift: SSAValue) -> SSAValue:
        return build.arith("xori", build.arith("shli", build.full(255, _I64), shift), -1)

    def wait(self, build: ir.Builder, slot: SSAValue) -> None:
        """For this thread's share. A number that wraps, or misses Triton's own commits, only waits longer."""
        stamps, shift = self._stamps.get(build), self._shift(build, slot)
        stamp = build.convert(build.arith("shrui", stamps, shift), "i32")
        self._stamps.set(build, build.arith("andi", stamps, self._without(build, shift)))
        build = _unless_zero(build, build.arith("andi", stamp, _PENDING))
        newer = build.arith("andi", build.arith("subi", self._queue.commits.get(build), stamp), _PENDING - 1)
        # The instruction takes a literal.
        most = min(self._queue.depth, 16) - 1
        steps = (
            f"setp.{'ge' if count == most else 'eq'}.u32 p, $0, {count}; @p {self._queue.wait} {count};"
            for count in range(most + 1)
        )
        assembly(build, f"{{ .reg .pred p; {' '.join(steps)} }}", newer)

    def drain(self, build: ir.Builder) -> None:
        pending = build.convert(build.compare("ne", self._stamps.get(build), 0), "i32")
        assembly(_unless_zero(build, pending), f"{self._queue.wait} 0;")
        self._stamps.set(build, build.full(0, _I64))


class Barriers:
    """An mbarrier for each slot, and a bit for each that says how often it has been armed."""

    def __init__(self, tile: ir.Tile) -> None:
        self._slots, self._parities = tile.slots, _Cell(tile.allocation)
        build = ir.Builder(tile.allocation)
        self._memory = build.value("ttg.local_alloc", [], self._descriptor(f"{tile.slots}x1"))
        for slot in self._every(build):
            build.host("ttng.init_barrier", [self._of(build, slot)], [], "count = 1 : i32")

    @staticmethod
    def _descriptor(sizes: str) -> ir.Type:
        return ir.type_(f"!ttg.memdesc<{sizes}xi64, {_ENCODING}, #ttg.shared_memory, mutable>")

    def _every(self, build: ir.Builder) -> Sequence[SSAValue]:
        return [build.full(slot, _I32) for slot in range(self._slots)]

    def _of(self, build: ir.Builder, slot: SSAValue) -> SSAValue:
        return build.value("ttg.memdesc_index", [self._memory, slot], self._descriptor("1"))

    def arm(self, build: ir.Builder, slot: SSAValue) -> SSAValue:
        """Every thread must have finished `wait` for the slot, or it could miss that phase for ever."""
        bit = build.arith("shli", build.full(1, _I32), slot)
        self._parities.set(build, build.arith("xori", self._parities.get(build), bit))
        return self._of(build, slot)

    def wait(self, build: ir.Builder, slot: SSAValue) -> None:
        """For the phase that was armed last. A barrier that never was counts as past the phase before."""
        parity = build.arith("andi", build.arith("shrui", self._parities.get(build), slot), 1)
        operands = [self._of(build, slot), build.arith("xori", parity, 1)]
        build.host("ttng.wait_barrier", operands, [], "operandSegmentSizes = array<i32: 1, 1, 0, 0>")

    def drain(self, build: ir.Builder) -> None:
        for slot in self._every(build):
            self.wait(build, slot)

    def release(self, build: ir.Builder) -> None:
        for slot in self._every(build):
            build.host("ttng.inval_barrier", [self._of(build, slot)], [])
        build.host("ttg.local_dealloc", [self._memory], [])


class Dots:
    """A bit for each slot that the `wgmma` in flight reads."""

    def __init__(self, tile: ir.Tile) -> None:
        self._slots = _Cell(tile.allocation)

    def reading(self, build: ir.Builder, slots: Sequence[SSAValue]) -> None:
        bits = build.full(0, _I32)
        for slot in slots:
            bits = build.arith("ori", bits, build.arith("shli", build.full(1, _I32), slot))
        self._slots.set(build, bits)

    def wait(self, build: ir.Builder, slot: SSAValue) -> None:
        busy = build.arith("andi", build.arith("shrui", self._slots.get(build), slot), 1)
        assembly(build, "{ .reg .pred p; setp.ne.u32 p, $0, 0; @p wgmma.wait_group.sync.aligned 0; }", busy)
