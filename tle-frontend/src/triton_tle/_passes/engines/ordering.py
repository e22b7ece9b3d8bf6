"""Orders the threads' own accesses with those of the engines, so that a kernel needs no fences."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from typing import cast

from xdsl.ir import Block

from triton_tle._analysis.liveness import allocations
from triton_tle._analysis.stability import writes
from triton_tle._ir import source
from triton_tle._ir.builder import Builder
from triton_tle._ir.effects import Effect
from triton_tle._ir.module import (
    Module,
    ancestors,
    defining,
    find,
    following,
    function_of,
    location,
    loops_around,
    walk,
)
from triton_tle._ir.ops import llvm, tt, ttg
from triton_tle._ir.ops.base import Op
from triton_tle._ir.ops.engines import (
    BulkLoadOp,
    BulkOp,
    BulkStoreOp,
    ClearOp,
    CopyOp,
    DotOp,
    DrainOp,
    FenceOp,
    FinishCopiesOp,
)
from triton_tle._ir.ops.meshes import MeshBarrierOp
from triton_tle._ir.ops.shared import AccessOp
from triton_tle._ir.ops.signals import ArriveOp, ArrivingOp, InitBarriersOp, WaitOp
from triton_tle._ir.ops.tle import TleOp
from triton_tle._ir.regions import Regions
from triton_tle._ir.scope import Scope
from triton_tle._ir.swizzle import Swizzle
from triton_tle._ir.types import type_of
from triton_tle._passes.context import Context

#: After one of these, an engine may read what the thread has stored.
_TELLING = (ArrivingOp, MeshBarrierOp, DotOp, BulkOp)


def insert_fences(module: Module, context: Context) -> None:
    """A thread fences its stores to a swizzled buffer before it tells anyone, or starts an engine itself.

    It cannot fence a copy that is still in flight, so whoever waits for that does.
    """
    swizzled = {number for number, buffer in allocations(module).items() if buffer.swizzle}
    ops = walk(module.root)
    counting_bytes = {number for op in ops if isinstance(op, BulkLoadOp) for number in op.cells}
    unfenced: set[Block | None] = set()
    for op in ops:
        tells = isinstance(op, _TELLING) or op.REGIONS not in (None, Regions.SCALAR)
        if op.parent in unfenced and (tells or op.next_op is None):
            Builder(op).tle(FenceOp, [], [])
            unfenced.remove(op.parent)
        stores = isinstance(op, ClearOp) or (
            isinstance(op, AccessOp) and writes(op) and not isinstance(op, CopyOp)
        )
        if (stores and swizzled.intersection(cast(TleOp, op).touched_buffers())) or (
            isinstance(op, InitBarriersOp) and counting_bytes.intersection(op.buffers)
        ):
            unfenced.add(op.parent)
    if any(isinstance(op, CopyOp) and swizzled.intersection(op.buffers) for op in ops):
        pipes = {
            buffer for op in ops if isinstance(op, ArriveOp) and op.after_copies for buffer in op.buffers
        }
        for op in ops:
            if isinstance(op, WaitOp) and op.call == "wait" and pipes.intersection(op.buffers):
                Builder(following(op), location(op)).tle(FenceOp, [], [])


def drain_stores(module: Module, context: Context) -> None:
    """A copy out of one scope's own buffer runs on until the next write to it. Others end at once."""
    touching: dict[int, list[TleOp]] = defaultdict(list)
    for op in find(module.root, TleOp):
        for number in op.touched_buffers():
            touching[number].append(op)
    for number, ops in touching.items():
        stores, scopes = [op for op in ops if isinstance(op, BulkStoreOp)], set(map(context.scopes.of, ops))
        places = [(following(op), op) for op in stores]
        if stores and len(scopes) == 1:
            earlier = takewhile(lambda op: not isinstance(op, BulkStoreOp), ops)
            before = {op for op in earlier if not _may_follow(op, stores)}
            changes: list[Op] = [
                op for op in ops if op not in before and (writes(op) or isinstance(op, ClearOp))
            ]
            places = [(op, stores[0]) for op in (*changes, *scopes.pop().exits)]
        for anchor, store in places:
            Builder(anchor, location(store)).tle(DrainOp, [], [], buffers=[number])


def finish_copies(module: Module, context: Context) -> None:
    """A copy stands for a load, so its partition must not change global memory while it is in flight."""
    started: dict[Scope | None, list[Op]] = defaultdict(list)

    def partition(op: Op) -> Scope | None:
        """None for the kernel's own warps, which also run its helpers."""
        return context.scopes.of(op) if any(isinstance(o, ttg.Partitions) for o in ancestors(op)) else None

    for copy in find(module.root, CopyOp):
        started[partition(copy)].append(copy)
    seen: set[Op] = set()
    finished: Block | None = None
    for op in walk(module.root) if started else ():
        if isinstance(op, (CopyOp, tt.Call)) or op.regions:
            seen.add(op)
            finished = None
        changes = context.effects(op) & (Effect.WRITES_GLOBAL | Effect.UNKNOWN)
        if not changes or isinstance(op, tt.Call) or op.parent is finished:
            continue
        copies = started[partition(op)]
        elsewhere = any(function_of(copy) is not module.kernel for copy in (op, *copies))
        if copies and (elsewhere or seen.intersection(copies) or _may_follow(op, copies)):
            Builder(op).tle(FinishCopiesOp, [], [])
            finished = op.parent


def _may_follow(op: Op, later: Sequence[Op]) -> bool:
    """Whether a loop or a jump can bring `op` after one of these, although it is written before them."""
    jumps = any(len(region.blocks) > 1 for outer in ancestors(op) for region in outer.regions)
    return jumps or any(loop.is_ancestor(each) for loop in loops_around(op) for each in later)


def check_descriptors(module: Module, context: Context) -> None:
    """Triton has now chosen how each descriptor swizzles its blocks, which must be as its buffer expects."""
    buffers = allocations(module)
    for op in find(module.root, BulkOp):
        number = defining(op.operands[1], llvm.PtrToInt)
        opened = number and defining(number.operands[0], llvm.Cast)
        encoding = opened and module.encoding(type_of(opened.operands[0]).block.encoding)
        width = Swizzle(*buffers[op.buffer].swizzle or ()).width
        if (
            not encoding
            or encoding.integer("swizzlingByteWidth") != width
            or encoding.fields["transposed"] == "true"
        ):
            rule = "Triton arranges this descriptor's blocks for another of its uses; give the copy its own"
            raise source.error(module, op, rule)
