"""Gives each buffer its offset in the arena, TLE's one block of shared memory."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count

from triton_tle._analysis.liveness import allocations, live_ranges
from triton_tle._errors import LimitError, rounding_advice
from triton_tle._ir import source
from triton_tle._ir.builder import Builder
from triton_tle._ir.module import Module, find
from triton_tle._ir.ops.shared import AllocOp, Observed
from triton_tle._ir.types import type_
from triton_tle._passes.context import Context
from triton_tle._shapes import BUFFER_ALIGNMENT

#: Reusing another buffer's bytes can cost a barrier, which a smaller buffer is not worth.
_WORTH_SHARING = 1024


def check_arena(module: Module, context: Context) -> None:
    """Refuse before layouts are chosen what cannot fit. The offsets are not final."""
    buffers = find(module.root, AllocOp)
    if sum(buffer.size + buffer.alignment for buffer in buffers) > context.limits.shared_bytes:
        place_buffers(module, context)


def place_buffers(module: Module, context: Context) -> None:
    """First fit, largest first. A buffer that is neither accessed nor observed takes no room."""
    buffers = allocations(module)
    alive = {number: range(0) for number, buffer in buffers.items() if _is_known(buffer)} | live_ranges(
        module
    )
    placed = context.placed = []
    for number in sorted(alive, key=lambda number: (-buffers[number].size, number)):
        buffer, life = buffers[number], alive[number]
        offset = 0
        for other in sorted(placed, key=lambda other: other.offset):
            apart = life.stop <= alive[other.id].start or alive[other.id].stop <= life.start
            if (apart and _may_share(buffer, other)) or offset + buffer.size <= other.offset:
                continue
            end = other.offset + other.size
            offset = max(offset, end + -end % buffer.alignment)
        buffer.offset = offset
        placed.append(buffer)
    if arena_bytes(placed) > context.limits.shared_bytes:
        largest = "; ".join(
            f"{b.label} ({source.position(module, b)}) has {b.size} bytes" for b in placed[:3]
        )
        advice = f"Shrink the buffers, or let them share storage with alias=. The largest: {largest}."
        advice += rounding_advice((buffer.label, buffer.rounding or "") for buffer in placed)
        raise LimitError(arena_bytes(placed), context.limits.shared_bytes, "shared memory", advice)


def _is_known(buffer: AllocOp) -> bool:
    return buffer.observed == Observed.ABSOLUTE


def _may_share(*pair: AllocOp) -> bool:
    """Not if the kernel could find that they have one address.

    Nor a manual buffer, or one that peers reach, since nothing would order the last access to it before the
    first to its successor.
    """
    suits = all(
        buffer.size >= _WORTH_SHARING and buffer.sync == "auto" and not (buffer.exclusive or buffer.remote)
        for buffer in pair
    )
    return suits and not all(map(_is_known, pair))


def arena_bytes(placed: list[AllocOp]) -> int:
    return max((buffer.offset + buffer.size for buffer in placed), default=0)


def unused_ids(module: Module) -> Iterator[int]:
    return count(max(allocations(module), default=-1) + 1)


def allocate_scratch(build: Builder, number: int, size: int, label: str) -> None:
    values = {"size": size, "alignment": BUFFER_ALIGNMENT, "sync": "auto", "label": label}
    build.tle(AllocOp, [], [type_("i8").pointers()], id=number, **values)
