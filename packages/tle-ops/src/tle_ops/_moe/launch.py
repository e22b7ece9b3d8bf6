"""The tuning rules: from a problem's size and a device's limits to launches."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from tle_ops._constants import encode
from tle_ops._device import describe
from tle_ops._launch import Kind, Launch
from tle_ops._moe.align import Plan, align, count_parts
from tle_ops._sizes import ceil_div, ceil_power

#: Two counters for each expert must fit the least shared memory of any vendor.
MAX_EXPERTS = 4096
THREADS = 512
#: Up to this many ids, each program counts them all, which costs less than a launch that shares the work.
RECOUNT = 32 * 1024
#: The ids that a thread loads at once to count them.
COUNT_UNROLL = 16
#: Each program reads the counts of all parts: at most this many.
MAX_COUNTS = 32 * 1024


Results = tuple[torch.Tensor, torch.Tensor, torch.Tensor]


@functools.lru_cache(maxsize=1024)
def prepare(
    driver: Any,
    place: torch.device,
    kinds: tuple[Kind, Kind | None],
    count: int,
    slots: int,
    block_size: int,
    experts: int,
    maps_ids: bool,
    stable: bool,
) -> Callable[[torch.Tensor, torch.Tensor | None, Results], None]:
    """A function of the ids, the map and the results. The map is for the ids, or else for the blocks."""
    device = describe(driver, place)
    room, shared = max(ceil_power(experts), 16), count > RECOUNT
    # A rank takes counters for each warp, so its time grows with them.
    warps = device.warps(THREADS // 2 if stable and shared else THREADS)
    threads = warps * device.lanes
    plan = Plan(
        experts=room,
        block=block_size,
        width=min(ceil_power(block_size), 128),
        threads=threads,
        counted=threads * (COUNT_UNROLL if count > 4 * threads and not shared else 4),
        placed=threads * (4 if shared else 1),
        stable=stable,
    )
    most = min(device.processors, max(MAX_COUNTS // room, 1)) if shared else device.processors
    share = ceil_div(count, most * plan.placed) * plan.placed
    parts = ceil_div(count, share)
    programs = max(parts, min(ceil_div(slots, 4 * threads), device.processors))
    counting = Launch(count_parts, parts, warps, count, share, experts, encode(plan))
    aligning = Launch(align, programs, warps, count, share, parts, slots, experts, encode(plan))

    def run(ids: torch.Tensor, expert_map: torch.Tensor | None, results: Results) -> None:
        id_map, block_map = (expert_map, None) if maps_ids else (None, expert_map)
        counts = None
        if shared:
            counts = ids.new_empty(parts * room, dtype=torch.int32)
            counting(ids, id_map, counts)
        aligning(ids, id_map, counts, block_map, *results)

    return run
