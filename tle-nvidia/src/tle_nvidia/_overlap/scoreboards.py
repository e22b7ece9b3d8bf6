"""What is in flight for each slot of a staged buffer. Slots are chosen at run time, so registers hold it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce

from xdsl.ir import SSAValue

from tle_nvidia._ops import INIT_BARRIER, INVALIDATE_BARRIER
from triton_tle import ir

#: A buffer with more slots is filled synchronously.
MAX_SLOTS = 8
_I32, _I64 = ir.type_("i32"), ir.type_("i64")
#: The top bit of a slot's byte in `Groups`.
_PENDING = 128
#: The largest count that is waited for exactly. A larger one waits for more than it must.
_DEEPEST = 16


def assembly(build: ir.Builder, text: str, *numbers: SSAValue) -> None:
    thread = ir.ThreadBuilder(build.anchor, build.location)
    thread.assembly(text, ",".join([*"r" * len(numbers), "~{memory}"]), numbers)


def wait_for_dots(build: ir.Builder) -> None:
    assembly(build, "wgmma.wait_group.sync.aligned 0;")


def _branch(build: ir.Builder, condition: SSAValue) -> list[ir.Builder]:
    """Builders for the code that runs if `condition` holds, and if not."""
    branch = build.branch(condition)
    return [ir.Builder(branch.terminator(side), ir.location(build.anchor)) for side in (0, 1)]


def unless_zero(build: ir.Builder, number: SSAValue) -> ir.Builder:
    return _branch(build, build.compare("ne", number, 0))[0]


def _bit(build: ir.Builder, bits: SSAValue, place: SSAValue) -> SSAValue:
    return build.arith("andi", build.arith("shrui", bits, place), 1)


class _Cell:
    """A variable that starts as zero. LLVM keeps it in a register."""

    def __init__(self, scope: ir.Scope, type_: ir.Type = _I32) -> None:
        build = ir.Builder(scope.entry)
        self._type, one = type_, build.full(1, _I32)
        self._pointer = build.value("llvm.alloca", [one], ir.type_("!llvm.ptr"), f"elem_type = {type_.data}")
        self.set(build, build.full(0, type_))

    def get(self, build: ir.Builder) -> SSAValue:
        return build.value("llvm.load", [self._pointer], self._type)

    def set(self, build: ir.Builder, value: SSAValue) -> None:
        build.host("llvm.store", [value, self._pointer], [])


class Queue:
    """Copies that finish in the order of their commits, and are waited for by how many may remain."""

    def __init__(self, scope: ir.Scope, instruction: str) -> None:
        self.scope, self.instruction, self.commits = scope, instruction, _Cell(scope)
        #: The most that can be in flight.
        self.depth = 0

    def wait(self, build: ir.Builder, slots: Sequence[tuple[Groups, SSAValue]]) -> None:
        """Wait for this thread's copies into the slots. A count that is too low only waits longer."""
        newer = reduce(partial(build.arith, "minui"), (groups.take(build, slot) for groups, slot in slots))
        self._search(build, newer, range(min(self.depth, _DEEPEST)))

    def _search(self, build: ir.Builder, newer: SSAValue, counts: range) -> None:
        """`wait_group` needs an immediate, so branch on the run-time count in a binary search."""
        if len(counts) == 1:
            return assembly(build, f"{self.instruction} {counts[0]};")
        half = len(counts) // 2
        sides = _branch(build, build.compare("ult", newer, counts[half]))
        self._search(sides[0], newer, counts[:half])
        return self._search(sides[1], newer, counts[half:])


class Groups:
    """A buffer's copies in a `Queue`. A slot's byte says whether one is pending, and in which commit."""

    def __init__(self, buffer: ir.Tile, queue: Queue) -> None:
        self._word = _I32 if buffer.slots <= _I32.bytes else _I64
        self._queue, self._stamps = queue, _Cell(buffer.scope, self._word)
        queue.depth += buffer.slots

    def _shift(self, build: ir.Builder, slot: SSAValue) -> SSAValue:
        return build.convert(build.arith("shli", slot, 3), self._word.element)

    def committed(self, build: ir.Builder, slot: SSAValue) -> None:
        number = build.arith("addi", self._queue.commits.get(build), 1)
        self._queue.commits.set(build, number)
        stamp = build.arith("ori", build.arith("andi", number, _PENDING - 1), _PENDING)
        stamp, shift = build.convert(stamp, self._word.element), self._shift(build, slot)
        others = build.arith("andi", self._stamps.get(build), self._without(build, shift))
        self._stamps.set(build, build.arith("ori", others, build.arith("shli", stamp, shift)))

    def _without(self, build: ir.Builder, shift: SSAValue) -> SSAValue:
        return build.arith("xori", build.arith("shli", build.full(255, self._word), shift), -1)

    def _stamp(self, build: ir.Builder, slot: SSAValue) -> SSAValue:
        return build.convert(build.arith("shrui", self._stamps.get(build), self._shift(build, slot)), "i32")

    def busy(self, build: ir.Builder, slot: SSAValue) -> SSAValue:
        return build.arith("andi", self._stamp(build, slot), _PENDING)

    def take(self, build: ir.Builder, slot: SSAValue) -> SSAValue:
        """Mark the slot as done. Return how many commits followed its own, or many if none was pending."""
        newer = build.arith("subi", self._queue.commits.get(build), self._stamp(build, slot))
        idle = build.arith("xori", self.busy(build, slot), _PENDING)
        others = self._without(build, self._shift(build, slot))
        self._stamps.set(build, build.arith("andi", self._stamps.get(build), others))
        return build.arith("ori", build.arith("andi", newer, _PENDING - 1), idle)

    def wait(self, build: ir.Builder, slot: SSAValue) -> None:
        self._queue.wait(build, [(self, slot)])

    def drain(self, build: ir.Builder) -> None:
        pending = _branch(build, build.compare("ne", self._stamps.get(build), 0))[0]
        assembly(pending, f"{self._queue.instruction} 0;")
        self._stamps.set(build, build.full(0, self._word))


class Barriers:
    """An mbarrier for each slot, with a bit that says if it is armed and one for the parity of its phase.

    They are armed and awaited in assembly, or Triton would put a barrier between any two uses of them.
    """

    def __init__(self, buffer: ir.Tile) -> None:
        self._slots, self._parities, self._armed = buffer.slots, _Cell(buffer.scope), _Cell(buffer.scope)
        build = ir.Builder(buffer.allocation)
        self._memory = build.value("ttg.local_alloc", [], self._descriptor(buffer.slots, 1))
        for slot in self._every(build):
            build.host(INIT_BARRIER, [self._of(build, slot)], [], "count = 1 : i32")
        buffer.scope.barrier(build)
        self._first = ir.ThreadBuilder(buffer.allocation).address_of(self._memory)

    @staticmethod
    def _descriptor(*shape: int) -> ir.Type:
        return ir.MemDesc(shape, "i64", str(ir.Encoding.swizzled(1))).type

    def _every(self, build: ir.Builder) -> Sequence[SSAValue]:
        return [build.full(slot, _I32) for slot in range(self._slots)]

    def _of(self, build: ir.Builder, slot: SSAValue) -> SSAValue:
        return build.value("ttg.memdesc_index", [self._memory, slot], self._descriptor(1))

    def _address(self, build: ir.Builder, slot: SSAValue) -> SSAValue:
        return build.arith("addi", self._first, build.arith("shli", slot, 3))

    def arm(self, build: ir.Builder, slot: SSAValue, size: int) -> SSAValue:
        """Every thread must have finished `wait` for the slot, or it could miss that phase for ever."""
        bit = build.arith("shli", build.full(1, _I32), slot)
        self._armed.set(build, build.arith("ori", self._armed.get(build), bit))
        self._parities.set(build, build.arith("xori", self._parities.get(build), bit))
        thread = build.extern("__tle_thread_id", [], _I32, pure=True)
        expect = f"@first mbarrier.arrive.expect_tx.shared.b64 _, [$0], {size};"
        text = f"{{ .reg .pred first; setp.eq.u32 first, $1, 0; {expect} }}"
        assembly(build, text, self._address(build, slot), thread)
        return self._of(build, slot)

    def busy(self, build: ir.Builder, slot: SSAValue) -> SSAValue:
        return _bit(build, self._armed.get(build), slot)

    def wait(self, build: ir.Builder, slot: SSAValue) -> None:
        """For the phase that was armed last. A barrier that never was counts as past the phase before."""
        parity = build.arith("xori", _bit(build, self._parities.get(build), slot), 1)
        test = "mbarrier.try_wait.parity.shared.b64 done, [$0], $1;"
        text = f"{{ .reg .pred done; again: {test} @!done bra.uni again; }}"
        assembly(build, text, self._address(build, slot), parity)
        others = build.arith("xori", build.arith("shli", build.full(1, _I32), slot), -1)
        self._armed.set(build, build.arith("andi", self._armed.get(build), others))

    def drain(self, build: ir.Builder) -> None:
        build = unless_zero(build, self._armed.get(build))
        for slot in self._every(build):
            self.wait(build, slot)

    def release(self, build: ir.Builder) -> None:
        for slot in self._every(build):
            build.host(INVALIDATE_BARRIER, [self._of(build, slot)], [])
        build.host("ttg.local_dealloc", [self._memory], [])


class Dots:
    """A bit for each slot that the `wgmma` in flight reads."""

    def __init__(self, buffer: ir.Tile) -> None:
        self._slots = _Cell(buffer.scope)

    def reading(self, build: ir.Builder, slots: Sequence[SSAValue]) -> None:
        bits = build.full(0, _I32)
        for slot in slots:
            bits = build.arith("ori", bits, build.arith("shli", build.full(1, _I32), slot))
        self._slots.set(build, bits)

    def busy(self, build: ir.Builder, slot: SSAValue) -> SSAValue:
        return _bit(build, self._slots.get(build), slot)

    def wait(self, build: ir.Builder, slot: SSAValue) -> None:
        wait_for_dots(build)
