"""Tensor memory, thread by thread. A handle becomes the thread's own address of the view's first word."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import cast

from xdsl.ir import SSAValue

from triton_tle._analysis.tmem_columns import WORD_BYTES
from triton_tle._ir.dialect import (
    TmemAccessOp,
    TmemAllocOp,
    TmemLoadOp,
    TmemOp,
    TmemReleaseOp,
    TmemReserveOp,
    TmemSlotOp,
    TmemStoreOp,
)
from triton_tle._lowering.threads import Thread
from triton_tle.plugin import Emitter, TensorMemoryLowering


def lower_tensor_memory(thread: Thread, op: TmemOp, mailbox: SSAValue | None) -> Sequence[SSAValue]:
    vendor = cast(TensorMemoryLowering, thread.vendor.tensor_memory)
    match op:
        case TmemReserveOp():
            return _reserve(thread, vendor, op["columns"], mailbox)
        case TmemAllocOp():
            lane, turn = (thread.arith(name, thread.id, op["lanes"]) for name in ("remui", "divui"))
            column = thread.arith("addi", thread.arith("muli", turn, op["words"]), op["offset"])
            return [vendor.address(thread, op.block[0], lane, column)]
        case TmemSlotOp():
            return [thread.arith("addi", op.handle, thread.arith("muli", op.index, op["words"]))]
        case TmemLoadOp():
            return [_load(thread, vendor, op)]
        case TmemStoreOp():
            data = thread.registers(op.value)
            values = [data[register] for register in _contents(thread, op)]
            vendor.store(thread, op.handle, thread.regroup(values, "i32"))
        case TmemReleaseOp():
            vendor.synchronise(thread, thread.barrier)
            if op["hosted"]:
                for block in op.blocks:
                    vendor.give_back(thread, block)
            else:
                _in_first_warp(thread, lambda emit: vendor.free(emit, list(op.blocks), op["columns"]))
    return []


def _in_first_warp(thread: Thread, action: Callable[[Emitter], None]) -> None:
    def build(emit: Emitter) -> list[SSAValue]:
        action(emit)
        return []

    thread.when(thread.first_of(~thread.target.layouts["i32"].lane_mask), build)


def _reserve(
    thread: Thread, vendor: TensorMemoryLowering, columns: Sequence[int], mailbox: SSAValue | None
) -> list[SSAValue]:
    if mailbox is None:
        return [vendor.borrow(thread, count) for count in columns]
    words = [thread.arith("addi", mailbox, WORD_BYTES * number) for number in range(len(columns))]
    _in_first_warp(thread, lambda emit: vendor.allocate(emit, words, columns))
    vendor.synchronise(thread, thread.barrier)
    return [thread.vendor.load(thread, word, None, [thread.constant(0)], False)[0] for word in words]


def _contents(thread: Thread, op: TmemAccessOp) -> list[int]:
    """The register of each element in a thread's words, in row-major order. Repeats fill a period's word."""
    layout = thread.target.layouts[op.data_type.data]
    registers = sorted(
        layout.distinct_registers, key=lambda number: layout.offset(layout.coordinates(number))
    )
    copies = max(WORD_BYTES // (op["share"] * op.data_type.bytes), 1)
    return [register for register in registers for _ in range(copies)]


def _load(thread: Thread, vendor: TensorMemoryLowering, op: TmemLoadOp) -> SSAValue:
    registers, data = _contents(thread, op), op.data_type
    words = vendor.load(thread, op.handle, len(registers) * data.bytes // WORD_BYTES)
    return thread.pack(dict(zip(registers, thread.regroup(words, data.element), strict=True)), data)
