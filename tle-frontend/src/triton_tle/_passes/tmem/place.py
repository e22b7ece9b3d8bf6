"""Reserves tensor memory when the kernel starts, and releases it on every path out."""

from __future__ import annotations

from typing import cast

from xdsl.ir import Block, Operation, Region, SSAValue

from triton_tle._errors import LimitError, MissingFeatureError
from triton_tle._interface import TensorMemory
from triton_tle._ir import source
from triton_tle._ir.builder import Builder, replace
from triton_tle._ir.module import Module, find, location, walk
from triton_tle._ir.ops.tmem import TmemAllocOp, TmemFreeOp, TmemOp, TmemReleaseOp, TmemReserveOp, TmemSlotOp
from triton_tle._ir.types import I32
from triton_tle._passes.context import Context
from triton_tle._passes.placement.buffers import allocate_scratch, unused_ids
from triton_tle._passes.tmem.columns import WORD_BYTES, ColumnBlock, column_blocks, families, sharers
from triton_tle._passes.tmem.liveness import Liveness, reachable, successors


def check_tensor_memory(module: Module, context: Context) -> None:
    """Refuse before layouts are chosen what cannot be placed after."""
    buffers, memory = find(module.root, TmemAllocOp), context.limits.tensor_memory
    if not buffers:
        return
    if memory is None:
        rule = "this GPU has no tensor memory; use scope=tle.gpu.smem"
        raise MissingFeatureError(source.error(module, buffers[0], rule).message)
    _fitted(module, Liveness(module), context.scopes.kernel.threads, memory)


def _fitted(module: Module, liveness: Liveness, threads: int, memory: TensorMemory) -> list[ColumnBlock]:
    blocks = column_blocks(liveness, threads, memory)
    total = 0
    for block in blocks:
        total += block.columns
        if total > memory.columns:
            buffer = next(iter(block.places))
            rule = (
                f"{buffer.label} needs {block.columns} columns, rounded up to a power of two, and other "
                f"buffers take {total - block.columns}; shrink them, or free one first with tle.gpu.dealloc"
                + (f", or use {memory.lanes} threads or more" if threads < memory.lanes else "")
            )
            needed = sum(block.columns for block in blocks)
            advice = source.error(module, buffer, rule).message
            raise LimitError(needed, memory.columns, "columns of tensor memory", advice)
    return blocks


def place_tensor_memory(module: Module, context: Context) -> None:
    """If Triton allocates tensor memory for this kernel too, the blocks are borrowed from its allocation."""
    context.metadata["tle_tensor_memory"] = []
    memory, lowering, scope = (
        context.limits.tensor_memory,
        context.vendor.lowering.tensor_memory,
        context.scopes.kernel,
    )
    if not memory or not lowering or not find(module.root, TmemOp):
        return
    threads, borrowed = scope.threads, lowering.host_allocates({op.name for op in walk(module.root)})
    liveness = Liveness(module)
    blocks = _fitted(module, liveness, threads, memory)
    context.metadata["tle_tensor_memory"] = [
        {
            "columns": block.columns,
            "buffers": [buffer.label for buffer in block.places],
            "location": str(source.position(module, next(iter(block.places)))),
        }
        for block in blocks
    ]
    for family in families(liveness, threads):
        for op in family.ops:
            if isinstance(op, TmemSlotOp):
                op.words = family.words(op.elements)

    build = Builder(scope.entry, location(liveness.buffers[0]))
    mailbox = None
    if not borrowed:
        mailbox = next(unused_ids(module))
        allocate_scratch(build, mailbox, WORD_BYTES * len(blocks), "tensor memory's addresses")
    columns = [block.columns for block in blocks]
    reserve = build.tle(TmemReserveOp, [], [I32] * len(blocks), columns=columns, scratch=mailbox)

    releases: dict[Operation, list[tuple[SSAValue, int]]] = {}
    per_lane = sharers(threads, memory)
    for block, reserved in zip(blocks, reserve.results, strict=True):
        for end in _ends(module, liveness, block):
            releases.setdefault(end, []).append((reserved, block.columns))
        for buffer, place in block.places.items():
            buffer.operands = [reserved]
            buffer.offset, buffer.words, buffer.lanes = place.start, block.columns // per_lane, memory.lanes
    for end, released in releases.items():
        operands, sizes = zip(*released, strict=True)
        Builder(end).tle(TmemReleaseOp, operands, [], columns=sizes, borrowed=borrowed)
    for op in liveness.ops:
        if isinstance(op, TmemFreeOp):
            replace(op)


def _ends(module: Module, liveness: Liveness, block: ColumnBlock) -> list[Operation]:
    """The ops before which to release the block: every path out of the kernel meets exactly one."""
    ends: list[Operation] = []
    released: set[Block | None] = set()
    for free, survivors in liveness.survivors.items():
        ours = liveness.named_by(free) <= block.places.keys() and survivors.isdisjoint(block.places)
        if ours and free.parent_op() is module.kernel and _is_final(free, block):
            ends.append(free)
            released.update(reachable(cast(Block, free.parent)))
    return ends + [end for end in module.kernel.returns if end.parent not in released]


def _is_final(free: Operation, block: ColumnBlock) -> bool:
    """Whether what follows `free` is reached only through it, and allocates nothing in the block."""
    own, *later = reachable(cast(Block, free.parent))
    others = set(cast(Region, own.parent).blocks) - {own, *later}
    if any(successor in later for other in others for successor in successors(other)):
        return False
    following = [*list(own.ops)[own.get_operation_index(free) :], *(op for part in later for op in part.ops)]
    return not any(inner in block.places for op in following for inner in (op, *walk(op)))
