"""Barriers between partitions, thread by thread."""

from __future__ import annotations

from typing import cast

from xdsl.ir import SSAValue

from triton_tle._codegen.emitter import Thread
from triton_tle._codegen.registry import lowers
from triton_tle._interface import SignalLowering
from triton_tle._ir.ops.signals import (
    CELL_BYTES,
    ArriveOp,
    InitBarriersOp,
    MeetOp,
    NamedBarrierOp,
    WaitOp,
)

_FEW = 32


def signals(thread: Thread) -> SignalLowering:
    return cast(SignalLowering, thread.vendor.signals)


@lowers(InitBarriersOp)
def _initialise(thread: Thread, op: InitBarriersOp) -> list[SSAValue]:
    """One thread sets up a few barriers fastest, since its addresses are then constants."""
    spread = thread.scope.threads if op.count > _FEW else 1
    own = thread.id if spread > 1 else thread.constant(0)
    for first in range(0, op.count, spread):
        cell = thread.arith(
            "addi", op.cell, thread.arith("muli", thread.arith("addi", own, first), CELL_BYTES)
        )
        mask = thread.compare("ult", thread.id, min(spread, op.count - first))
        signals(thread).initialise(thread, cell, op.arrivals * op.weight, mask)
    return []


@lowers(WaitOp)
def _wait(thread: Thread, op: WaitOp) -> list[SSAValue]:
    signals(thread).wait(thread, op.cell, op.parity)
    return []


@lowers(ArriveOp)
def _arrive(thread: Thread, op: ArriveOp) -> list[SSAValue]:
    if op.after_copies:
        signals(thread).hold_for_copies(thread, op.cell)
    share = op.count * op.weight // thread.scope.threads
    if op.by_warp:
        signals(thread).arrive_as_warp(thread, op.cell, share, thread.compare("eq", thread.lane(), 0))
    else:
        signals(thread).arrive(thread, op.cell, share)
    return []


@lowers(MeetOp)
def _meet(thread: Thread, op: MeetOp) -> list[SSAValue]:
    signals(thread).meet(thread, op.cell, op.weight // thread.scope.threads)
    return []


@lowers(NamedBarrierOp)
def _named(thread: Thread, op: NamedBarrierOp) -> list[SSAValue]:
    signals(thread).named(thread, op.number, op.threads, bool(op.waits))
    return []
