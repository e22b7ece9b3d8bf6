"""Tensor memory, thread by thread. A handle becomes the thread's own address of the view's first word."""

from __future__ import annotations

from collections.abc import Callable
from typing import cast

from xdsl.ir import SSAValue

from triton_tle._codegen.emitter import Thread
from triton_tle._codegen.registry import lowers
from triton_tle._interface import Emitter, TensorMemoryLowering
from triton_tle._ir.ops.tmem import (
    TmemAccessOp,
    TmemAllocOp,
    TmemLoadOp,
    TmemReleaseOp,
    TmemReserveOp,
    TmemSlotOp,
    TmemStoreOp,
)
from triton_tle._passes.tmem.columns import WORD_BYTES


def _vendor(thread: Thread) -> TensorMemoryLowering:
    return cast(TensorMemoryLowering, thread.vendor.tensor_memory)


def _in_first_warp(thread: Thread, action: Callable[[Emitter], None]) -> None:
    def build(emit: Emitter) -> list[SSAValue]:
        action(emit)
        return []

    thread.when(thread.first_of(-thread.scope.lanes), build)


@lowers(TmemReserveOp)
def _reserve(thread: Thread, op: TmemReserveOp) -> list[SSAValue]:
    vendor, mailbox = _vendor(thread), thread.scratch(op)
    if mailbox is None:
        return [vendor.borrow(thread, columns) for columns in op.columns]
    words = [thread.arith("addi", mailbox, WORD_BYTES * number) for number in range(len(op.columns))]
    _in_first_warp(thread, lambda emit: vendor.allocate(emit, words, op.columns))
    vendor.synchronise(thread, thread.barrier)
    return [thread.vendor.load(thread, word, None, [thread.constant(0)], False)[0] for word in words]


@lowers(TmemReleaseOp)
def _release(thread: Thread, op: TmemReleaseOp) -> list[SSAValue]:
    vendor = _vendor(thread)
    vendor.synchronise(thread, thread.barrier)
    if op.borrowed:
        for block in op.blocks:
            vendor.give_back(thread, block)
    else:
        _in_first_warp(thread, lambda emit: vendor.free(emit, list(op.blocks), op.columns))
    return []


@lowers(TmemAllocOp)
def _alloc(thread: Thread, op: TmemAllocOp) -> list[SSAValue]:
    lane, turn = (thread.arith(name, thread.id, op.lanes) for name in ("remui", "divui"))
    column = thread.arith("addi", thread.arith("muli", turn, op.words), op.offset)
    return [_vendor(thread).address(thread, op.block[0], lane, column)]


@lowers(TmemSlotOp)
def _slot(thread: Thread, op: TmemSlotOp) -> list[SSAValue]:
    return [thread.arith("addi", op.handle, thread.arith("muli", op.index, op.words))]


def _contents(thread: Thread, op: TmemAccessOp) -> list[int]:
    """The register of each element in a thread's words, in row-major order.

    A share of less than a word is repeated to fill it.
    """
    layout = thread.layout(op.data_type)
    registers = sorted(
        layout.distinct_registers, key=lambda number: layout.offset(layout.coordinates(number))
    )
    copies = max(WORD_BYTES // (op.share * op.data_type.bytes), 1)
    return [register for register in registers for _ in range(copies)]


@lowers(TmemLoadOp)
def _load(thread: Thread, op: TmemLoadOp) -> list[SSAValue]:
    registers, data = _contents(thread, op), op.data_type
    words = _vendor(thread).load(thread, op.handle, len(registers) * data.bytes // WORD_BYTES)
    return [thread.pack(dict(zip(registers, thread.regroup(words, data.element), strict=True)), data)]


@lowers(TmemStoreOp)
def _store(thread: Thread, op: TmemStoreOp) -> list[SSAValue]:
    data = thread.registers(op.value)
    words = thread.regroup([data[register] for register in _contents(thread, op)], "i32")
    _vendor(thread).store(thread, op.handle, words)
    return []
