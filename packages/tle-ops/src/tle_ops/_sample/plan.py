"""The tuning rules: from a batch's size and its settings to the kernels' constants."""

from __future__ import annotations

from dataclasses import dataclass

from tle_ops._constants import decoder
from tle_ops._device import Device
from tle_ops._sample.rejection import CHUNK
from tle_ops._sizes import ceil_power
from tle_ops._topk.plan import plan_program

MAX_VOCABULARY = 1 << 21
#: A top-k up to the last of these is selected and sorted. The method decides a token, so this is fixed.
ROOMS = (64, 1024)
#: For each thread, so that a processor holds 512.
REGISTERS = 128
#: The fewest chunks that a kernel has room for.
LEAST_CHUNKS = 512


@dataclass(frozen=True)
class Plan:
    #: For the results of `tle.select`, or 0 if no row has so small a top-k.
    room: int
    length: int
    programs: int
    #: Whether some row may have no such top-k, and whether one of those may have a larger.
    many: bool
    large_k: bool
    #: The elements of which rows are made, aligned.
    vector: int
    #: Those of a row, and the tiles that are read at a time.
    chunks: int
    tiles: int


decode_plan = decoder(Plan)


def plan_rows(
    rows: int, size: int, top_k: int | None, itemsize: int, vector: int, device: Device
) -> tuple[Plan, int]:
    """Also return a program's warps. `top_k` is `None` if each row has its own, and `size` if it has none."""
    few, many = top_k is None or top_k <= ROOMS[-1], top_k is None or top_k > ROOMS[-1]
    room = next(each for each in ROOMS if (top_k or ROOMS[-1]) <= each) if few else 0
    stage = plan_program(rows, size, ROOMS[0], itemsize, device)
    threads = min(max(stage.threads, 256) if many else stage.threads, device.threads)
    plan = Plan(
        room=room,
        length=stage.expected if few else 0,
        programs=stage.programs,
        many=many,
        large_k=many and top_k != size,
        vector=vector,
        chunks=max(ceil_power(size) // CHUNK.value, LEAST_CHUNKS) if many else 0,
        tiles=max(threads // 256, 1),
    )
    return plan, device.warps(threads)
