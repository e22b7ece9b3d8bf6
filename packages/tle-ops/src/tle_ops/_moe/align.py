"""A counting sort in which no program waits for another.

Each program learns how many ids of each expert there are in all, and how many come before its own share.
From that it places its share of the ids, and pads its share of the blocks.
"""

from __future__ import annotations

from dataclasses import dataclass

import triton
import triton.language as tl

import triton_tle.language as tle
from tle_ops._constants import decoder


@dataclass(frozen=True)
class Plan:
    """The compile-time constants. All sizes but `block` are powers of two."""

    #: Room for the experts.
    experts: int
    #: A block's slots, and how many of them are padded at a time.
    block: int
    width: int
    threads: int
    #: The ids that a program counts at a time, and places at a time.
    counted: int
    placed: int
    #: Whether each expert's ids keep their order.
    stable: bool

    @property
    def expert_bits(self) -> int:
        return self.experts.bit_length() - 1


decode_plan = decoder(Plan)


@triton.jit(do_not_specialize=["experts"])
def count_parts(
    ids: tl.tensor,
    id_map: tl.tensor,
    counts: tl.tensor,
    count: tl.tensor,
    share: tl.tensor,
    experts: tl.tensor,
    PLAN_JSON: tl.constexpr,
) -> None:
    PLAN: tl.constexpr = decode_plan(PLAN_JSON)
    own = tle.gpu.alloc([PLAN.experts], tl.int32, init_value=0)
    first = tl.program_id(0) * share
    end = first + tl.minimum(share, count - first)
    for start in range(first, end, PLAN.counted):
        _places, expert, valid = _read(ids, id_map, start, end, experts, PLAN.counted)
        tl.atomic_add(tle.gpu.local_ptr(own, (expert,)), 1, mask=valid, sem="relaxed", scope="cta")
    tl.store(counts + tl.program_id(0) * PLAN.experts + tl.arange(0, PLAN.experts), own.load())


@triton.jit(do_not_specialize=["parts", "slots", "experts"])
def align(
    ids: tl.tensor,
    id_map: tl.tensor,
    counts: tl.tensor,
    expert_map: tl.tensor,
    order: tl.tensor,
    owners: tl.tensor,
    used: tl.tensor,
    count: tl.tensor,
    share: tl.tensor,
    parts: tl.tensor,
    slots: tl.tensor,
    experts: tl.tensor,
    PLAN_JSON: tl.constexpr,
) -> None:
    """`counts` holds those of each part, or is `None`. Programs after the first `parts` only pad.

    Ids go through `id_map` before they are grouped, and the blocks' experts through `expert_map` afterwards.
    Either may be `None`.
    """
    PLAN: tl.constexpr = decode_plan(PLAN_JSON)
    first = tl.minimum(tl.program_id(0), parts - 1) * share
    if counts is None:
        before, totals = _count(ids, id_map, first, count, experts, PLAN)
    else:
        before, totals = _add_parts(counts, parts, PLAN)
    starts, padded = tle.cumsum(tl.cdiv(totals, PLAN.block) * PLAN.block)
    tl.store(used, padded, mask=tl.program_id(0) == 0)
    cursors = tle.gpu.alloc([PLAN.experts], tl.int32, init_value=starts + before)

    if tl.program_id(0) < parts:
        end = first + tl.minimum(share, count - first)
        upcoming = _load(ids, first, end, PLAN.placed)
        for start in range(first, end, PLAN.placed):
            places, expert, valid = _experts_of(upcoming, id_map, start, end, experts)
            upcoming = _load(ids, start + PLAN.placed, end, PLAN.placed)
            cursor = tle.gpu.local_ptr(cursors, (expert,))
            if PLAN.stable:
                # A rank counts the tile's ids of all lower experts too.
                ranks, sizes = tle.rank(expert, PLAN.experts, valid)
                free = cursors.load()
                cursors.store(free - tle.cumsum(sizes)[0])
                slot = tl.load(cursor, mask=valid, other=0) + ranks
                cursors.store(free + sizes)
            else:
                slot = tl.atomic_add(cursor, 1, mask=valid, sem="relaxed", scope="cta")
            tl.store(order + slot, places, mask=valid)
    # Only now, so that it shares its bytes with the buffers above.
    ends = tle.gpu.alloc([PLAN.experts], tl.int32, init_value=starts + totals)
    _pad(tle.gpu.local_ptr(ends, (0,)), expert_map, order, owners, padded, count, slots, PLAN)


@triton.jit
def _read(
    ids: tl.tensor,
    id_map: tl.tensor,
    start: tl.tensor,
    end: tl.tensor,
    experts: tl.tensor,
    SIZE: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    places, expert, valid = _experts_of(_load(ids, start, end, SIZE), id_map, start, end, experts)
    return places, expert, valid


@triton.jit
def _load(ids: tl.tensor, start: tl.tensor, end: tl.tensor, SIZE: tl.constexpr) -> tl.tensor:
    places = start + tl.arange(0, SIZE)
    return tl.load(ids + places, mask=places < end, other=0)


@triton.jit
def _experts_of(
    expert: tl.tensor, id_map: tl.tensor, start: tl.tensor, end: tl.tensor, experts: tl.tensor
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """The places of these ids, their experts, and which of them count."""
    places = start + tl.arange(0, expert.numel)
    valid = (places < end) & _is_expert(expert, experts)
    if id_map is not None:
        expert = tl.load(id_map + expert.to(tl.int32), mask=valid, other=-1)
        valid = _is_expert(expert, experts)
    return places, expert.to(tl.int32), valid


@triton.jit
def _is_expert(ids: tl.tensor, experts: tl.tensor) -> tl.tensor:
    if ids.dtype.primitive_bitwidth < 32:
        ids = ids.to(tl.int32)
    return (ids >= 0) & (ids < experts.to(ids.dtype))


@triton.jit
def _count(
    ids: tl.tensor,
    id_map: tl.tensor,
    first: tl.tensor,
    count: tl.tensor,
    experts: tl.tensor,
    PLAN: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    halves = tle.gpu.alloc([2, PLAN.experts], tl.int32, init_value=0)
    for start in range(0, count, PLAN.counted):
        places, expert, valid = _read(ids, id_map, start, count, experts, PLAN.counted)
        counters = tle.gpu.local_ptr(halves, ((places >= first).to(tl.int32), expert))
        tl.atomic_add(counters, 1, mask=valid, sem="relaxed", scope="cta")
    before = halves.slot(0).load()
    return before, before + halves.slot(1).load()


@triton.jit
def _add_parts(counts: tl.tensor, parts: tl.tensor, PLAN: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    ROWS: tl.constexpr = 16 * PLAN.threads // PLAN.experts or 1
    before = tl.full([ROWS, PLAN.experts], 0, tl.int32)
    totals = tl.full([ROWS, PLAN.experts], 0, tl.int32)
    for start in range(0, parts, ROWS):
        part = start + tl.arange(0, ROWS)[:, None]
        found = tl.load(counts + part * PLAN.experts + tl.arange(0, PLAN.experts), mask=part < parts, other=0)
        before += tl.where(part < tl.program_id(0), found, 0)
        totals += found
    return tl.sum(before, axis=0), tl.sum(totals, axis=0)


@triton.jit
def _pad(
    ends: tl.tensor,
    expert_map: tl.tensor,
    order: tl.tensor,
    owners: tl.tensor,
    padded: tl.tensor,
    count: tl.tensor,
    slots: tl.tensor,
    PLAN: tl.constexpr,
) -> None:
    """A block belongs to the first expert whose ids end after its start, which bisection finds."""
    BLOCKS: tl.constexpr = 4 * PLAN.threads // PLAN.width or 1
    blocks = tl.cdiv(slots, PLAN.block)
    for first in range(tl.program_id(0) * BLOCKS, blocks, tl.num_programs(0) * BLOCKS):
        block = first + tl.arange(0, BLOCKS)[:, None]
        start = tl.minimum(block, blocks) * PLAN.block
        expert = tl.zeros_like(block)
        for bit in tl.static_range(PLAN.expert_bits - 1, -1, -1):
            expert += tl.where(tl.load(ends + expert + ((1 << bit) - 1)) <= start, 1 << bit, 0)
        filled = tl.load(ends + expert)
        for column in range(0, PLAN.block, PLAN.width):
            slot = start + column + tl.arange(0, PLAN.width)[None, :]
            tl.store(
                order + slot, count, mask=(slot >= filled) & (slot < tl.minimum(start + PLAN.block, slots))
            )
        if expert_map is not None:
            expert = tl.load(expert_map + expert, mask=start < padded, other=0)
        tl.store(owners + block, tl.where(start < padded, expert, -1), mask=block < blocks)
