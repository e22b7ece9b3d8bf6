"""Tells TLE's synchronisation from Triton's in LLVM IR, by giving each piece a source location of its own."""

from __future__ import annotations

import contextlib
import itertools
import re
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from unittest import mock

import triton
from xdsl.ir import Operation, SSAValue

from tle_emulator._llvm import syntax
from tle_emulator._llvm.debug import Positions
from triton_tle._codegen.emitter import Thread
from triton_tle._codegen.lower import LOWERINGS
from triton_tle._codegen.registry import Lower
from triton_tle._ir.module import locate, location
from triton_tle._ir.ops.engines import DrainOp, FenceOp, WaitDotsOp
from triton_tle._ir.ops.shared import BarrierOp
from triton_tle._ir.ops.signals import ArriveOp, NamedBarrierOp, WaitOp

#: What a barrier is for: the pass that orders accesses, or the inside of one scan or atomic.
ORDERING, INTERNAL = "ordering", "internal"
_OPS = {
    WaitOp: "wait",
    ArriveOp: "arrival",
    NamedBarrierOp: "named",
    WaitDotsOp: "dot-wait",
    FenceOp: "fence",
    DrainOp: "store-wait",
}
#: What orders partitions and engines. A pipe's acquire is a wait; its commit and release are arrivals.
SIGNALS = tuple(_OPS.values())
_FILES = {f"/tle-marks/{kind}": kind for kind in (ORDERING, INTERNAL, *SIGNALS)}
_LOCATED_CALL = re.compile(r"(?m)^  (?:tail )?call .*, !dbg !(\d+).*\n")
_numbers = itertools.count(1)


class Piece(NamedTuple):
    """One barrier, or the instructions of one op."""

    kind: str
    #: The made-up file and line that identify it, and all the copies that LLVM makes of it.
    mark: tuple[str, int]
    #: The line of the kernel that it stands for, or was put before.
    position: str


def _marked(kind: str, op: Operation) -> str:
    return f'callsite("/tle-marks/{kind}":{next(_numbers)}:1 at {location(op)})'


def _with_mark(kind: str, lower: Lower[Any]) -> Lower[Any]:
    def lower_marked(thread: Thread, op: Operation) -> Sequence[SSAValue]:
        return lower(Thread(op, thread.context, _marked(kind, op)), op)

    return lower_marked


@contextlib.contextmanager
def marking() -> Iterator[None]:
    """Mark the kernels that are compiled in this block, in a cache of their own."""
    unmarked = Thread.barrier

    def barrier(thread: Thread) -> None:
        unmarked(thread)
        op = thread.anchor.prev_op
        locate(op, _marked(ORDERING if isinstance(thread.anchor, BarrierOp) else INTERNAL, op))

    with (
        tempfile.TemporaryDirectory() as cache,
        triton.knobs.cache.scope(),
        mock.patch.object(Thread, "barrier", barrier),
        mock.patch.dict(LOWERINGS, {op: _with_mark(kind, LOWERINGS[op]) for op, kind in _OPS.items()}),
    ):
        triton.knobs.cache.dir = cache
        yield


def _marked_calls(ir: str) -> Iterator[tuple[str, Piece]]:
    positions = Positions(syntax.parse(ir).metadata)
    for call in _LOCATED_CALL.finditer(ir):
        mark, *callers = positions.frames(int(call[1]))
        if mark.file in _FILES:
            yield call[0], Piece(_FILES[mark.file], mark[:2], f"{callers[0].file}:{callers[0].line}")


def pieces(ir: str) -> list[Piece]:
    return [piece for _, piece in _marked_calls(ir)]


def replaced(ir: str, removed: Piece, line: str = "") -> str:
    """`ir` with `line` for each instruction of a piece."""
    for call, piece in list(_marked_calls(ir)):
        if piece.mark == removed.mark:
            ir = ir.replace(call, line)
    return ir
