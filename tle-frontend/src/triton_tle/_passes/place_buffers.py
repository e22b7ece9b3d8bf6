"""Gives each buffer its offset in the arena, TLE's one block of shared memory."""

from __future__ import annotations

from triton_tle._analysis.lifetimes import allocations, lifetimes
from triton_tle._errors import LimitError, rounding_advice
from triton_tle._ir import source
from triton_tle._ir.dialect import AllocOp, Observed
from triton_tle._ir.host import Module

#: Reusing another buffer's bytes can cost a barrier, which a smaller buffer is not worth.
_WORTH_SHARING = 1024


def place_buffers(module: Module, limit: int) -> list[AllocOp]:
    """Return the buffers that are accessed, or whose addresses matter. The others take no room."""
    buffers = allocations(module)
    alive = {number: range(0) for number, buffer in buffers.items() if _is_known(buffer)} | lifetimes(module)
    placed: list[AllocOp] = []
    for number in sorted(alive, key=lambda number: (-buffers[number]["size"], number)):
        buffer, life = buffers[number], alive[number]
        offset = 0
        for other in sorted(placed, key=lambda other: int(other["offset"])):
            apart = life.stop <= alive[other["id"]].start or alive[other["id"]].stop <= life.start
            if (apart and _may_share(buffer, other)) or offset + buffer["size"] <= other["offset"]:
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
        advice += rounding_advice((buffer["label"], buffer["rounding"]) for buffer in placed)
        raise LimitError(arena_bytes(placed), limit, "shared memory", advice)
    return placed


def _is_known(buffer: AllocOp) -> bool:
    return bool(buffer["observed"] == Observed.ABSOLUTE)


def _may_share(*pair: AllocOp) -> bool:
    """Not if the kernel could find that they have one address.

    Nor a manual buffer, since nothing would order the last access to it before the first to its successor.
    """
    suits = all(buffer["size"] >= _WORTH_SHARING and buffer["sync"] == "auto" for buffer in pair)
    return suits and not all(map(_is_known, pair))


def arena_bytes(placed: list[AllocOp]) -> int:
    return max((buffer["offset"] + buffer["size"] for buffer in placed), default=0)
