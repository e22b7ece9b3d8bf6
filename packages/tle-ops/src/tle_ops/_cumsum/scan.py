"""Scans a group of lines tile by tile: whole, or one link of a chain of programs."""

from __future__ import annotations

import triton
import triton.language as tl

import triton_tle.language as tle
from tle_ops._cumsum.chain import sum_before
from tle_ops._cumsum.plan import Lines


@triton.jit(do_not_specialize=["groups", "links", "tiles"])
def scan(
    x: tl.tensor,
    sums: tl.tensor,
    workspace: tl.tensor,
    source: Lines,
    target: Lines,
    lines: tl.tensor,
    length: tl.tensor,
    groups: tl.tensor,
    links: tl.tensor,
    tiles: tl.tensor,
    EXCLUSIVE: tl.constexpr,
    REVERSE: tl.constexpr,
    PLAN: tl.constexpr,
) -> None:
    """A line may have a head before its tiles and a tail after its whole vectors: its ends."""
    if PLAN.window:
        # A ticket makes sure that the links that this one waits for have started.
        ticket = tl.atomic_add(workspace, 1, sem="relaxed").to(tl.int32)
        group, link = ticket % groups, ticket // groups
    else:
        group, link = tl.program_id(0), 0
    each_batch = tl.cdiv(tl.cast(lines, tl.int64), PLAN.lines).to(tl.int32)
    batch = (group // each_batch).to(tl.int64)
    line = (group % each_batch).to(tl.int64) * PLAN.lines + tl.arange(0, PLAN.lines)[:, None]
    live = line < lines
    reads = batch * source.batch_stride + line * source.line_stride
    writes = batch * target.batch_stride + line * target.line_stride
    head = -writes & (PLAN.edge - 1)
    body = (length - head) // PLAN.vector * PLAN.vector
    ends = (x + reads, sums + writes, live, head + body, head, tl.cast(length, tl.int64))
    x += (reads + head) // PLAN.vector * PLAN.vector
    sums += (writes + head) // PLAN.vector * PLAN.vector
    body = tl.where(live, body, 0)

    carry = tl.full([PLAN.lines], 0, PLAN.sum)
    if PLAN.edge > 1:
        if PLAN.sum.is_int():
            # Integers are stored in another layout than they are loaded in. Triton 3.6 cannot compile
            # for AMD a branch that yields the carry in both, so the later links scan an empty end.
            opening = ends[:2] + (line < tl.where(link == 0, lines, 0),) + ends[3:]
            carry = _scan_end(opening, carry, REVERSE, EXCLUSIVE, REVERSE, PLAN)
        elif link == 0:
            carry = _scan_end(ends, carry, REVERSE, EXCLUSIVE, REVERSE, PLAN)
    if PLAN.window:
        # While the link waits, its values lie in shared memory, which holds more of them than registers do.
        held = tle.gpu.alloc([PLAN.steps, PLAN.lines, PLAN.length], x.dtype.element_ty)
        totals = tl.full([PLAN.lines, PLAN.length], 0, PLAN.sum)
        for step in tl.static_range(tl.constexpr(PLAN.steps)):
            pointers, inside = _tile(x, source.stride, body, link * PLAN.steps + step, tiles, REVERSE, PLAN)
            loaded = tl.load(pointers, mask=inside, other=0)
            held.slot(step).store(loaded)
            totals += loaded.to(PLAN.sum)
        words = workspace + 1 + group.to(tl.int64) * links * (2 * PLAN.words * PLAN.lines)
        carry += sum_before(words, link, links, carry + tl.sum(totals, axis=1), PLAN)
    for turn in range(PLAN.steps if PLAN.window else tiles):
        tile = link * PLAN.steps + turn
        if PLAN.window:
            values = held.slot(turn).load()
        else:
            origins, present = _tile(x, source.stride, body, tile, tiles, REVERSE, PLAN)
            values = tl.load(origins, mask=present, other=0)
        partial, total = _scan_tile(values.to(PLAN.sum), carry, EXCLUSIVE, REVERSE, PLAN)
        targets, wanted = _tile(sums, target.stride, body, tile, tiles, REVERSE, PLAN)
        tl.store(targets, partial, mask=wanted)
        carry += total
    if PLAN.edge > 1:
        if link == links - 1:
            _scan_end(ends, carry, not REVERSE, EXCLUSIVE, REVERSE, PLAN)


@triton.jit
def _tile(
    lines: tl.tensor,
    stride: tl.tensor,
    length: tl.tensor,
    tile: tl.tensor,
    tiles: tl.tensor,
    REVERSE: tl.constexpr,
    PLAN: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """The pointers and the mask of a tile. Its columns are shuffled so that each thread gets a run."""
    start = tl.cast(tiles - 1 - tile if REVERSE else tile, tl.int64) * PLAN.length
    places = tl.arange(0, PLAN.length)[None, :]
    if PLAN.run > 1:
        places = places % (PLAN.length // PLAN.run) * PLAN.run + places // (PLAN.length // PLAN.run)
    left = tl.minimum(tl.maximum(length - start, 0), PLAN.length).to(tl.int32)
    return lines + start * stride + places.to(tl.int64) * stride, places < left


@triton.jit
def _scan_tile(
    values: tl.tensor, carry: tl.tensor, EXCLUSIVE: tl.constexpr, REVERSE: tl.constexpr, PLAN: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    if PLAN.run > 1:
        runs = tl.reshape(values, PLAN.lines, PLAN.run, PLAN.length // PLAN.run)
        within, each_run = tle.cumsum(runs, axis=1, reverse=REVERSE)
        before, total = tle.cumsum(each_run[:, None, :], axis=2, reverse=REVERSE)
        partial, total = tl.reshape(within + before, PLAN.lines, PLAN.length), tl.reshape(total, PLAN.lines)
    else:
        partial, total = tle.cumsum(values, axis=1, reverse=REVERSE)
    return (partial if EXCLUSIVE else partial + values) + carry[:, None], total


@triton.jit
def _scan_end(
    ends: tl.tuple,
    carry: tl.tensor,
    TAIL: tl.constexpr,
    EXCLUSIVE: tl.constexpr,
    REVERSE: tl.constexpr,
    PLAN: tl.constexpr,
) -> tl.tensor:
    x, sums, live, tail, head, length = ends
    places = tl.arange(0, PLAN.edge)[None, :]
    if TAIL:
        places = places + tail
    inside = live & (places < (length if TAIL else head))
    values = tl.load(x + places, mask=inside, other=0).to(PLAN.sum)
    partial, total = _scan_tile(values, carry, EXCLUSIVE, REVERSE, PLAN)
    tl.store(sums + places, partial, mask=inside)
    return carry + total
