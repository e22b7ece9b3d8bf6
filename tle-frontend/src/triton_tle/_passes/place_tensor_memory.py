"""Reserves tensor memory when the kernel starts, and releases it on every path out."""

from __future__ import annotations

from typing import Any, cast

from xdsl import ir

from triton_tle._analysis import tmem_columns
from triton_tle._analysis.flow import returns
from triton_tle._analysis.lifetimes import allocations
from triton_tle._analysis.tmem_columns import WORD_BYTES, Block
from triton_tle._analysis.tmem_lifetimes import Lifetimes, reachable, successors
from triton_tle._errors import LimitError, MissingFeatureError
from triton_tle._ir import source
from triton_tle._ir.builder import Builder, replace
from triton_tle._ir.dialect import TmemAllocOp, TmemFreeOp, TmemReleaseOp, TmemReserveOp, TmemSlotOp
from triton_tle._ir.host import Module, location, type_, walk
from triton_tle._passes.reserve_scratch import allocate_scratch
from triton_tle.plugin import TensorMemory

_I32 = type_("i32")


def check_tensor_memory(module: Module, threads: int, memory: TensorMemory | None) -> None:
    first = next((op for op in walk(module.root) if isinstance(op, TmemAllocOp)), None)
    if first is None:
        return
    if memory is None:
        rule = "this GPU has no tensor memory; use scope=tle.gpu.smem"
        raise MissingFeatureError(source.error(module, first, rule).message)
    _fitted(module, Lifetimes(module), threads, memory)


def _fitted(module: Module, lifetimes: Lifetimes, threads: int, memory: TensorMemory) -> list[Block]:
    blocks = tmem_columns.blocks(lifetimes, threads, memory)
    total = 0
    for block in blocks:
        total += block.columns
        if total > memory.columns:
            buffer = next(iter(block.places))
            rule = (
                f"{buffer['label']} needs {block.columns} columns, rounded up to a power of two, and other "
                f"buffers take {total - block.columns}; shrink them, or free one first with tle.gpu.dealloc"
                + (f", or use {memory.lanes} threads or more" if threads < memory.lanes else "")
            )
            needed = sum(block.columns for block in blocks)
            advice = source.error(module, buffer, rule).message
            raise LimitError(needed, memory.columns, "columns of tensor memory", advice)
    return blocks


def place_tensor_memory(
    module: Module, threads: int, memory: TensorMemory, hosted: bool
) -> list[dict[str, Any]]:
    """Return what tools learn of the blocks. They are `hosted` if Triton allocates for this kernel too."""
    lifetimes = Lifetimes(module)
    blocks = _fitted(module, lifetimes, threads, memory)
    report = [
        {
            "columns": block.columns,
            "buffers": [buffer["label"] for buffer in block.places],
            "location": str(source.position(module, next(iter(block.places)))),
        }
        for block in blocks
    ]
    for family in tmem_columns.families(lifetimes, threads):
        for op in family.ops:
            if isinstance(op, TmemSlotOp):
                op["words"] = family.words(op["elements"])

    start = cast(ir.Operation, module.kernel.regions[0].blocks[0].first_op)
    build = Builder(start, location(lifetimes.buffers[0]))
    mailbox = None
    if not hosted:
        mailbox = max(allocations(module), default=-1) + 1
        allocate_scratch(build, mailbox, WORD_BYTES * len(blocks), "tensor memory's addresses")
    columns = [block.columns for block in blocks]
    reserve = build.tle(TmemReserveOp, [], [_I32] * len(blocks), columns=columns, scratch=mailbox)

    releases: dict[ir.Operation, list[tuple[ir.SSAValue, int]]] = {}
    per_lane = tmem_columns.sharers(threads, memory)
    for block, reserved in zip(blocks, reserve.results, strict=True):
        for end in _ends(module, lifetimes, block):
            releases.setdefault(end, []).append((reserved, block.columns))
        for buffer, place in block.places.items():
            buffer.operands = [reserved]
            buffer["offset"], buffer["words"], buffer["lanes"] = (
                place.start,
                block.columns // per_lane,
                memory.lanes,
            )
    for end, released in releases.items():
        operands, sizes = zip(*released, strict=True)
        Builder(end).tle(TmemReleaseOp, operands, [], columns=sizes, hosted=hosted)
    for op in lifetimes.ops:
        if isinstance(op, TmemFreeOp):
            replace(op)
    return report


def _ends(module: Module, lifetimes: Lifetimes, block: Block) -> list[ir.Operation]:
    """The ops before which to release the block: every path out of the kernel meets exactly one."""
    ends: list[ir.Operation] = []
    released: set[ir.Block | None] = set()
    for free, survivors in lifetimes.survivors.items():
        ours = lifetimes.named_by(free) <= block.places.keys() and survivors.isdisjoint(block.places)
        if ours and free.parent_op() is module.kernel and _is_final(free, block):
            ends.append(free)
            released.update(reachable(cast(ir.Block, free.parent)))
    return ends + [end for end in returns(module.kernel) if end.parent not in released]


def _is_final(free: ir.Operation, block: Block) -> bool:
    """Whether what follows `free` is reached only through it, and allocates nothing in the block."""
    own, *later = reachable(cast(ir.Block, free.parent))
    others = set(cast(ir.Region, own.parent).blocks) - {own, *later}
    if any(successor in later for other in others for successor in successors(other)):
        return False
    following = [*list(own.ops)[own.get_operation_index(free) :], *(op for part in later for op in part.ops)]
    return not any(inner in block.places for op in following for inner in (op, *walk(op)))
