"""Loads, stores, atomics and barriers, thread by thread."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from typing import cast

from xdsl.ir import SSAValue

from triton_tle._codegen.emitter import Thread
from triton_tle._codegen.meshes import meshes
from triton_tle._codegen.registry import lowers
from triton_tle._codegen.signals import signals
from triton_tle._codegen.swizzled import SwizzledAddresses, swizzle_of
from triton_tle._interface import Atomic, Value, VoteLowering
from triton_tle._ir.layout import Layouts
from triton_tle._ir.ops.engines import CopyOp
from triton_tle._ir.ops.shared import AccessOp, AtomicOp, BarrierOp, LoadOp, StoreOp
from triton_tle._shapes import row_major


class _Access:
    def __init__(self, thread: Thread, op: AccessOp) -> None:
        self.thread, self.op = thread, op
        self.layout = thread.layout(op.data_type)
        swizzle = swizzle_of(thread, op.buffers[0])
        self.address = SwizzledAddresses(thread, op, swizzle) if swizzle else thread.registers(op.address)
        self.data = thread.registers(op.data[0])
        self._mask = thread.registers(op.mask)
        # An atomic must be one towards the peers too, even on the program's own memory.
        reached = any(thread.context.buffers[number].remote for number in op.buffers)
        self.memory = meshes(thread).accesses(bool(op.remote)) if reached else thread.vendor

    def mask(self, register: int) -> SSAValue | None:
        return None if self._mask.constant else self._mask[register]

    def pieces(self) -> Iterator[tuple[list[int], SSAValue | None]]:
        """The registers that each instruction moves, and its mask.

        A vector whose elements may differ in their masks moves whole if all are set, else one by one.
        """
        thread, (offsets, dim) = self.thread, self.layout.widest(self.op.vector or ())
        uniform = self._mask.constant is not None or len(offsets) == 1
        uniform = uniform or (self.op.uniform is not None and self.op.uniform[dim] >= len(offsets))
        for first in self.layout.distinct_registers:
            if first & max(offsets):
                continue
            group = [first | offset for offset in offsets]
            if uniform:
                yield group, self.mask(first)
                continue
            whole = reduce(
                lambda left, right: thread.arith("andi", left, right), (self._mask[r] for r in group)
            )
            yield group, whole
            for register in group:
                yield [register], thread.arith("xori", self._mask[register], whole)


@lowers(LoadOp)
def _load(thread: Thread, op: LoadOp) -> list[SSAValue]:
    access = _Access(thread, op)
    values: dict[int, SSAValue] = {}
    for group, mask in access.pieces():
        other = [values.get(register) or access.data[register] for register in group]
        loaded = access.memory.load(thread, access.address[group[0]], mask, other, bool(op.volatile))
        values.update(zip(group, loaded, strict=True))
    return [thread.pack(values, op.data_type)]


@lowers(StoreOp)
def _store(thread: Thread, op: StoreOp) -> list[SSAValue]:
    access = _Access(thread, op)
    owner = thread.first_of(access.layout.replica_threads)
    for group, mask in access.pieces():
        values = [access.data[register] for register in group]
        access.memory.store(
            thread, access.address[group[0]], thread.both(mask, owner), values, bool(op.volatile)
        )
    return []


@lowers(CopyOp)
def _copy(thread: Thread, op: CopyOp) -> list[SSAValue]:
    access, reads = _Access(thread, op), thread.registers(op.data[1])
    owner, always = thread.first_of(access.layout.replica_threads), reads.constant or op.data[1] is op.mask
    for (first, *others), mask in access.pieces():
        size, mask = (1 + len(others)) * op.data_type.bytes, thread.both(mask, owner)
        source, reading = access.data[first], None if always else reads[first]
        signals(thread).copy(thread, access.address[first], source, size, mask, reading)
    return []


@lowers(BarrierOp)
def _barrier(thread: Thread, op: BarrierOp) -> list[SSAValue]:
    thread.barrier()
    return []


def _scratch_of_atomic(op: AtomicOp, layouts: Layouts) -> int:
    """A shuffle takes the old value to replicas in the same warp. Those in others need memory."""
    shared = op.returns and layouts.of(op, op.data_type).replicated_over_warps
    return op.data_type.size * op.data_type.bytes if shared else 0


@lowers(AtomicOp, _scratch_of_atomic)
def _atomic(thread: Thread, op: AtomicOp) -> list[SSAValue]:
    scratch, access = thread.scratch(op), _Access(thread, op)
    layout = access.layout
    atomic = Atomic(op["kind"], op.element, op["ordering"], op.returns)
    if op.in_order is not None:
        return [thread.pack(_count_in_order(access, atomic, op.in_order), op.data_type)]
    owner = thread.first_of(layout.replica_threads)
    operands = [access.data, *map(thread.registers, op.data[1:])]
    old: dict[int, Value] = {}
    for register in layout.distinct_registers:
        mask, values = thread.both(access.mask(register), owner), [operand[register] for operand in operands]
        old[register] = access.memory.atomic(thread, atomic, access.address[register], mask, values)
    if not atomic.returns:
        return []
    if scratch is not None:
        old = _through_memory(access, old, owner, scratch)
    elif layout.replica_threads:
        first = thread.lane(without=layout.replica_threads)
        old = {register: thread.vendor.shuffle(thread, value, first) for register, value in old.items()}
    return [thread.pack(old, op.data_type)]


def _count_in_order(access: _Access, atomic: Atomic, bits: int) -> dict[int, SSAValue]:
    """Of the lanes with one address, the first adds for all, and each counts those before itself.

    The shuffle of the old value also keeps the warp's atomics in the order of their registers.
    """
    thread, votes = access.thread, cast(VoteLowering, access.thread.vendor.votes)
    lanes = f"i{thread.scope.lanes}"
    own = thread.arith("shli", thread.constant(1, lanes), thread.convert(thread.lane(), lanes))
    lower = thread.arith("subi", own, 1)

    def count(members: SSAValue) -> SSAValue:
        return thread.convert(thread.op("llvm.intr.ctpop", [members], lanes), "i32")

    old = {}
    for register in access.layout.distinct_registers:
        address, mask = access.address[register], access.mask(register)
        peers = votes.match(thread, thread.arith("shrui", address, 2), bits)
        if mask is not None:
            peers = thread.arith("andi", peers, votes.ballot(thread, mask))
        before = count(thread.arith("andi", peers, lower))
        leads = thread.both(mask, thread.compare("eq", before, 0))
        found = access.memory.atomic(thread, atomic, address, leads, [count(peers)])
        leader = count(thread.arith("andi", thread.arith("subi", peers, 1), thread.arith("xori", peers, -1)))
        leader = thread.arith("andi", leader, access.layout.lane_mask)
        old[register] = thread.arith("addi", thread.vendor.shuffle(thread, found, leader), before)
    return old


def _through_memory(
    access: _Access, values: dict[int, SSAValue], owner: SSAValue | None, scratch: SSAValue
) -> dict[int, SSAValue]:
    """Hand each value from the thread that owns it to its replicas in other warps."""
    thread, layout = access.thread, access.layout
    strides = [stride * access.op.data_type.bytes for stride in row_major(layout.shape)]

    def place(coordinates: tuple[int, ...]) -> int:
        return sum(at * stride for at, stride in zip(coordinates, strides, strict=True))

    base = thread.arith("addi", scratch, thread.weigh(dict(enumerate(map(place, layout.threads)))))
    addresses = {
        register: thread.arith("addi", base, place(layout.coordinates(register))) for register in values
    }
    for register, value in values.items():
        thread.vendor.store(thread, addresses[register], owner, [value], False)
    thread.barrier()
    return {
        r: thread.vendor.load(thread, addresses[r], None, [value], False)[0] for r, value in values.items()
    }
