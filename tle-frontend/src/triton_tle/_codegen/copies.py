"""Copies by the copy engine, and the fences and waits around them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import cast

from xdsl.ir import SSAValue

from triton_tle._codegen.emitter import Thread
from triton_tle._codegen.registry import lowers
from triton_tle._codegen.signals import signals
from triton_tle._codegen.swizzled import placed, swizzle_of
from triton_tle._interface import EngineLowering
from triton_tle._ir.ops.engines import (
    BulkLoadOp,
    BulkOp,
    BulkStoreOp,
    ClearOp,
    DrainOp,
    FenceOp,
    FinishCopiesOp,
)
from triton_tle._ir.swizzle import Swizzle


def engines(thread: Thread) -> EngineLowering:
    return cast(EngineLowering, thread.vendor.engines)


def _panels(thread: Thread, op: BulkOp, at: Sequence[SSAValue]) -> Iterator[tuple[SSAValue, list[SSAValue]]]:
    """The address and the coordinates of each panel of the block."""
    swizzle = cast(Swizzle, swizzle_of(thread, op.buffer))
    corner = placed(thread, op.buffer, swizzle, op.operands[0])
    for column in range(0, op.row_bytes, swizzle.width):
        moved = thread.arith("addi", at[-1], column // op.element_bytes)
        yield thread.arith("addi", corner, swizzle.place(column)), [*at[:-1], moved]


@lowers(BulkLoadOp)
def _load(thread: Thread, op: BulkLoadOp) -> list[SSAValue]:
    first = thread.compare("eq", thread.id, 0)
    engines(thread).expect(thread, op.cell, op.rows * op.row_bytes, first)
    for address, at in _panels(thread, op, op.at):
        engines(thread).load(thread, address, op.descriptor, at, op.cell, first)
    return []


@lowers(BulkStoreOp)
def _store(thread: Thread, op: BulkStoreOp) -> list[SSAValue]:
    first = thread.compare("eq", thread.id, 0)
    for address, at in _panels(thread, op, op.at):
        engines(thread).store(thread, address, op.descriptor, at, first)
    return []


@lowers(DrainOp)
def _drain(thread: Thread, op: DrainOp) -> list[SSAValue]:
    engines(thread).drain(thread)
    return []


@lowers(FinishCopiesOp)
def _finish(thread: Thread, op: FinishCopiesOp) -> list[SSAValue]:
    signals(thread).finish_copies(thread)
    thread.barrier()
    return []


@lowers(FenceOp)
def _fence(thread: Thread, op: FenceOp) -> list[SSAValue]:
    engines(thread).fence(thread)
    return []


@lowers(ClearOp)
def _clear(thread: Thread, op: ClearOp) -> list[SSAValue]:
    (buffer,) = op.touched_buffers()
    size = thread.context.buffers[buffer].size
    width = min(size & -size, thread.context.vector_bytes)
    zeros = thread.regroup([thread.constant(0, "i8")] * width, f"i{8 * min(width, 4)}")
    own = thread.arith("muli", thread.id, width)
    first, sweep = thread.arith("addi", thread.address_of_buffer(buffer), own), width * thread.scope.threads
    for done in range(0, size, sweep):
        mask = thread.compare("ult", own, size - done) if done + sweep > size else None
        thread.vendor.store(thread, thread.arith("addi", first, done), mask, zeros, False)
    return []
