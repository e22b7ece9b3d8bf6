"""Gives each buffer its offset in the arena, TLE's one block of shared memory."""

from __future__ import annotations

from triton_tle._analysis.lifetimes import allocations, lifetimes
from triton_tle._errors import LimitError
from triton_tle._ir import source
from triton_tle._ir.dialect import AllocOp
from triton_tle._ir.host import Module

#: Reusing another buffer's bytes can cost a barrier, which a smaller buffer is not worth.
_WORTH_SHARING = 1024


def place_buffers(module: Module, limit: int) -> list[AllocOp]:
    """Return the buffers that are accessed. The others take no room."""
    buffers, alive = allocations(module), lifetimes(module)
    placed: list[AllocOp] = []
    for number in sorted(alive, key=lambda number: (-buffers[number]["size"], number)):
        buffer, life = buffers[number], alive[number]
        offset = 0
        for other in sorted(placed, key=lambda other: int(other["offset"])):
            apart = life.stop <= alive[other["id"]].start or alive[other["id"]].stop <= life.start
            if (apart and _shares(buffer) and _shares(other)) or offset + buffer["size"] <= other["offset"]:
                continue
            end = other["offset"] + other["size"]
            offset = max(offset, end + -end % buffer["alignment"])
        buffer["offset"] = offset
        placed.append(buffer)
    if arena_bytes(placed) > limit:
        largest = "; ".join(
            f"{b['label']} ({source.position(module, b)}) has {b['size']} bytes" for b in placed[:3]
        )
        advice = f"Shrink the buffers, or let them share storage with alias=. The largest: {largest}."
        raise LimitError(arena_bytes(placed), limit, "shared memory", advice)
    return placed


def _shares(buffer: AllocOp) -> bool:
    """Nothing would order the last access to a manual buffer before the first to its successor."""
    return bool(buffer["size"] >= _WORTH_SHARING and buffer["sync"] == "auto")


def arena_bytes(placed: list[AllocOp]) -> int:
    return max((buffer["offset"] + buffer["size"] for buffer in placed), default=0)
