"""Tells TLE's barriers from Triton's and the user's in LLVM IR, by a source location of their own."""

from __future__ import annotations

import contextlib
import itertools
import re
import tempfile
from collections.abc import Iterator
from typing import NamedTuple
from unittest import mock

import triton

from tle_emulator._llvm import syntax
from tle_emulator._llvm.debug import Positions
from triton_tle._codegen.emitter import Thread
from triton_tle._ir.module import locate, location
from triton_tle._ir.ops.shared import BarrierOp

#: What a barrier is for: the pass that orders accesses, or the inside of one scan or atomic.
ORDERING, INTERNAL = "ordering", "internal"
_FILES = {f"/tle-barriers/{kind}": kind for kind in (ORDERING, INTERNAL)}
_LOCATED_CALL = re.compile(r"(?m)^  (?:tail )?call .*, !dbg !(\d+).*\n")
_numbers = itertools.count(1)


class Barrier(NamedTuple):
    kind: str
    #: The made-up file and line that identify it, and all the copies that LLVM makes of it.
    mark: tuple[str, int]
    #: The line of the kernel that it was put before.
    position: str


@contextlib.contextmanager
def marking() -> Iterator[None]:
    """Mark the barriers of the kernels that are compiled in this block, in a cache of their own."""
    unmarked = Thread.barrier

    def barrier(thread: Thread) -> None:
        unmarked(thread)
        op, kind = thread.anchor.prev_op, ORDERING if isinstance(thread.anchor, BarrierOp) else INTERNAL
        locate(op, f'callsite("/tle-barriers/{kind}":{next(_numbers)}:1 at {location(op)})')

    with (
        tempfile.TemporaryDirectory() as cache,
        triton.knobs.cache.scope(),
        mock.patch.object(Thread, "barrier", barrier),
    ):
        triton.knobs.cache.dir = cache
        yield


def _marked_calls(ir: str) -> Iterator[tuple[str, Barrier]]:
    positions = Positions(syntax.parse(ir).metadata)
    for call in _LOCATED_CALL.finditer(ir):
        mark, *callers = positions.frames(int(call[1]))
        if mark.file in _FILES:
            yield call[0], Barrier(_FILES[mark.file], mark[:2], f"{callers[0].file}:{callers[0].line}")


def barriers(ir: str) -> list[Barrier]:
    return [barrier for _, barrier in _marked_calls(ir)]


def without(ir: str, removed: Barrier) -> str:
    for call, barrier in list(_marked_calls(ir)):
        if barrier.mark == removed.mark:
            ir = ir.replace(call, "")
    return ir
