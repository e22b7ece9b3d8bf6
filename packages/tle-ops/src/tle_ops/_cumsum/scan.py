"""Scans a group of lines tile by tile: whole, or one link of a chain of programs."""

from __future__ import annotations

import triton
import triton.language as tl

import triton_tle.language as tle
from tle_ops._cumsum.chain import sum_before
from tle_ops._cumsum.plan import Lines, decode_plan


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
    PLAN_JSON: tl.constexpr,
) -> None:
    """A line may have a head before its tiles and a tail after its whole vectors: its ends."""
    PLAN: tl.constexpr = decode_plan(PLAN_JSON)
    source, target = Lines(*source), Lines(*target)
    if PLAN.window:
        # A ticket makes sure that the links that this one waits for have started.
        ticket = tl.atomic_add(workspace, 1, sem="relaxed").to(tl.int32)
        group, link = ticket % groups, ticket // groups
    else:
        group, link = tl.program_id(0), 0
    each_batch = tl.cdiv(tl.cast(lines, tl.int64), PLAN.lines).to(tl.int32)
    batch = (group // each_batch).to(tl.int64)
    line = (group % each_batch).to(tl.int64) * PLAN.lines + tl.arange(0, PLAN.lines)[:, None]
    reads = batch * source.batch_stride + line * source.line_stride
    writes = batch * target.batch_stride + line * target.line_stride
    head = -writes & (PLAN.edge - 1)
    body = (length - head) // PLAN.vector * PLAN.vector
    if PLAN.edge > 1:
        # Both ends are loaded now, so that no load waits behind a store.
        ends = (reads, writes, line, head, head + body, tl.cast(length, tl.int64))
        opening = _load_end(x, sums, ends, tl.where(link == 0, lines, 0), REVERSE, PLAN)
        closing = _load_end(x, sums, ends, tl.where(link == links - 1, lines, 0), not REVERSE, PLAN)
    x += (reads + head) // PLAN.vector * PLAN.vector
    sums += (writes + head) // PLAN.vector * PLAN.vector
    body = tl.where(line < lines, body, 0)
    if not PLAN.window:
        upcoming = _load_tile(x, source.stride, body, 0, tiles, REVERSE, PLAN)

    carry = tl.full([PLAN.lines], 0, PLAN.sum)
    if PLAN.edge > 1:
        # Integers are stored in another layout than they are loaded in. Triton 3.6 cannot compile
        # for AMD a branch that yields the carry in both, so their later links scan an empty end.
        if PLAN.sum.is_int() or link == 0:
            carry = _scan_end(opening, carry, EXCLUSIVE, REVERSE, PLAN)
    if PLAN.window:
        # While the link waits, its values lie in shared memory, which holds more of them than registers do.
        held = tle.gpu.alloc([PLAN.steps, PLAN.lines, PLAN.length], x.dtype.element_ty)
        totals = tl.full([PLAN.lines, PLAN.length], 0, PLAN.sum)
        for step in tl.static_range(tl.constexpr(PLAN.steps)):
            loaded = _load_tile(x, source.stride, body, link * PLAN.steps + step, tiles, REVERSE, PLAN)
            held.slot(step).store(loaded)
            totals += loaded.to(PLAN.sum)
        words = workspace + 1 + group.to(tl.int64) * links * (2 * PLAN.words * PLAN.lines)
        carry += sum_before(words, link, links, carry + tl.sum(totals, axis=1), PLAN)
    for turn in range(PLAN.steps if PLAN.steps else tiles):
        tile = link * PLAN.steps + turn
        if PLAN.window:
            values = held.slot(turn).load()
        else:
            values = upcoming
        if not PLAN.steps:
            upcoming = _load_tile(x, source.stride, body, tile + 1, tiles, REVERSE, PLAN)
        partial, total = _scan_tile(values.to(PLAN.sum), carry, EXCLUSIVE, REVERSE, PLAN)
        targets, wanted = _tile(sums, target.stride, body, tile, tiles, REVERSE, PLAN)
        tl.store(targets, partial, mask=wanted)
        carry += total
    if PLAN.edge > 1:
        if link == links - 1:
            _scan_end(closing, carry, EXCLUSIVE, REVERSE, PLAN)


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
    left = tl.minimum(tl.maximum(length - start, 0), tl.where(start < 0, 0, PLAN.length)).to(tl.int32)
    return lines + start * stride + places.to(tl.int64) * stride, places < left


@triton.jit
def _load_tile(
    lines: tl.tensor,
    stride: tl.tensor,
    length: tl.tensor,
    tile: tl.tensor,
    tiles: tl.tensor,
    REVERSE: tl.constexpr,
    PLAN: tl.constexpr,
) -> tl.tensor:
    pointers, inside = _tile(lines, stride, length, tile, tiles, REVERSE, PLAN)
    return tl.load(pointers, mask=inside, other=0)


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
def _load_end(
    x: tl.tensor, sums: tl.tensor, ends: tl.tuple, lines: tl.tensor, TAIL: tl.constexpr, PLAN: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """The heads or the tails of the first `lines` lines: their values, their sums' pointers and a mask."""
    reads, writes, line, head, tail, length = ends
    places = tl.arange(0, PLAN.edge)[None, :]
    if TAIL:
        places = places + tail
    inside = (line < lines) & (places < (length if TAIL else head))
    return tl.load(x + reads + places, mask=inside, other=0), sums + writes + places, inside


@triton.jit
def _scan_end(
    end: tl.tuple, carry: tl.tensor, EXCLUSIVE: tl.constexpr, REVERSE: tl.constexpr, PLAN: tl.constexpr
) -> tl.tensor:
    values, targets, inside = end
    partial, total = _scan_tile(values.to(PLAN.sum), carry, EXCLUSIVE, REVERSE, PLAN)
    tl.store(targets, partial, mask=inside)
    return carry + total
