"""Tells TLE's synchronisation from Triton's in LLVM IR, by giving each piece a source location of its own."""

from __future__ import annotations

import contextlib
import itertools
import re
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from unittest import mock

import triton
from xdsl.ir import Operation, SSAValue

from mutation import meshes
from tle_emulator._llvm import syntax
from tle_emulator._llvm.debug import Positions
from triton_tle._codegen.emitter import Thread
from triton_tle._codegen.lower import LOWERINGS
from triton_tle._codegen.registry import Lower
from triton_tle._ir.module import locate, location
from triton_tle._ir.ops.engines import DrainOp, FenceOp, WaitDotsOp
from triton_tle._ir.ops.meshes import MeshBarrierOp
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
_BARRIERS = {BarrierOp: ORDERING, MeshBarrierOp: meshes.AROUND}
_MEETINGS = (meshes.CLUSTER, meshes.ENTRY, meshes.EXIT)
_FILES = {f"/tle-marks/{kind}": kind for kind in (ORDERING, INTERNAL, meshes.AROUND, *SIGNALS, *_MEETINGS)}
_LOCATED_CALL = re.compile(r"(?m)^  (?P<result>%\S+ = )?(?:tail )?call .*, !dbg !(?P<node>\d+).*\n")
_numbers = itertools.count(1)


class Piece(NamedTuple):
    """One barrier, the instructions of one op, or one step of a barrier between programs."""

    kind: str
    #: The made-up file and line that identify it, and all the copies that LLVM makes of it.
    mark: tuple[str, int]
    #: The line of the kernel that it stands for, or was put before.
    position: str


def _marked(kind: str, op: Operation) -> str:
    return f'callsite("/tle-marks/{kind}":{next(_numbers)}:1 at {location(op)})'


def _with_mark(kind: str, lower: Lower[Any]) -> Lower[Any]:
    def lower_marked(thread: Thread, op: Operation) -> Sequence[SSAValue]:
        # A barrier between programs has a reason, "entry" or "exit", if the compiler added it.
        return lower(Thread(op, thread.context, _marked(op["reason"] or kind, op)), op)

    return lower_marked


@contextlib.contextmanager
def marking() -> Iterator[None]:
    """Mark the kernels that are compiled in this block, in a cache of their own."""
    unmarked, marked = Thread.barrier, _OPS | {MeshBarrierOp: meshes.CLUSTER}

    def barrier(thread: Thread) -> None:
        unmarked(thread)
        op = thread.anchor.prev_op
        locate(op, _marked(_BARRIERS.get(type(thread.anchor), INTERNAL), op))

    with (
        tempfile.TemporaryDirectory() as cache,
        triton.knobs.cache.scope(),
        mock.patch.object(Thread, "barrier", barrier),
        mock.patch.dict(LOWERINGS, {op: _with_mark(kind, LOWERINGS[op]) for op, kind in marked.items()}),
    ):
        triton.knobs.cache.dir = cache
        yield


def _edits(ir: str) -> Iterator[tuple[Piece, str, str]]:
    """Each line of each piece, with what stands there in the mutant."""
    positions, kernel = Positions(syntax.parse(ir).metadata), f"{zlib.crc32(ir.encode()):08x}"
    for found in _LOCATED_CALL.finditer(ir):
        call, frames = found[0], positions.frames(node := int(found["node"]))
        mark, kind = frames[0][:2], _FILES.get(frames[0].file)
        position = next((f"{frame.file}:{frame.line}" for frame in frames if frame.file not in _FILES), "")
        if (narrowed := meshes.narrowed(call)) != call:
            # The emulator finds an access's buffers by its location, so an atomic has to keep that.
            yield Piece(meshes.ATOMIC_SCOPE, (kernel, node), position), call, narrowed
        elif kind in _MEETINGS:
            if edit := meshes.without(call, kind):
                yield (piece := Piece(edit[0], mark, position)), call, edit[1]
                if kind == meshes.ENTRY:
                    yield from ((piece, line, "") for line in meshes.WORKERS_ARRIVAL.findall(ir))
        elif kind and not found["result"]:
            yield Piece(kind, mark, position), call, ""


def pieces(ir: str) -> list[Piece]:
    return [piece for piece, _, _ in _edits(ir)]


def replaced(ir: str, removed: Piece, line: str = "") -> str:
    """`ir` without a piece, and with `line` where each of its instructions was."""
    for piece, call, rest in list(_edits(ir)):
        if (piece.kind, piece.mark) == (removed.kind, removed.mark):
            ir = ir.replace(call, line + rest)
    return ir
