"""Scans a group of lines tile by tile: whole, or one link of a chain of programs."""

from __future__ import annotations

import triton
import triton.language as tl

import triton_tle.language as tle
from tle_ops._cumsum.chain import sum_before, sum_in_order, sums_around
from tle_ops._cumsum.plan import Columns, decode_plan
from tle_ops._cumsum.tree import scan_runs, scan_tree, sum_tree


@triton.jit(do_not_specialize=["rows", "pitch", "length", "groups", "links", "tiles"])
def scan(
    x: tl.tensor,
    sums: tl.tensor,
    workspace: tl.tensor,
    columns: Columns | None,
    stride: tl.tensor,
    rows: tl.tensor,
    pitch: tl.tensor,
    length: tl.tensor,
    groups: tl.tensor,
    links: tl.tensor,
    tiles: tl.tensor,
    EXCLUSIVE: tl.constexpr,
    REVERSE: tl.constexpr,
    PLAN_JSON: tl.constexpr,
) -> None:
    """A line may have a head before its tiles and a tail after its whole vectors: its ends.

    The lines are `columns`, whose vectors need Triton to specialise on their sizes, or else `rows` that lie
    `pitch` apart, whose vectors are in the plan.
    """
    PLAN: tl.constexpr = decode_plan(PLAN_JSON)
    RESULT: tl.constexpr = sums.dtype.element_ty
    if PLAN.window:
        # A ticket makes sure that the links that this one waits for have started.
        ticket = tl.atomic_add(workspace, 1, sem="relaxed").to(tl.int32)
        group, link = ticket % groups, ticket // groups
    else:
        group, link = tl.program_id(0), 0
    if columns is None:
        lines = rows
        sums_stride: tl.constexpr = 1
        line = group.to(tl.int64) * PLAN.lines + tl.arange(0, PLAN.lines)[:, None]
        reads, writes = line * pitch, line * length
    else:
        columns = Columns(*columns)
        lines, sums_stride = columns.lines, columns.lines
        each_batch = tl.cdiv(tl.cast(lines, tl.int64), PLAN.lines).to(tl.int32)
        batch = (group // each_batch).to(tl.int64)
        line = (group % each_batch).to(tl.int64) * PLAN.lines + tl.arange(0, PLAN.lines)[:, None]
        reads = batch * columns.batch_stride + line * columns.line_stride
        writes = batch * length * lines + line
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
    # A link that adds in order scans its one tile before it waits. The others need only their totals by then.
    HOLDS: tl.constexpr = PLAN.window > 0 and not PLAN.in_order
    if PLAN.window:
        words = workspace + 1 + group.to(tl.int64) * links * (2 * PLAN.words * PLAN.lines)
    if not HOLDS:
        upcoming = _load_tile(x, stride, body, link, tiles, REVERSE, PLAN)
    if PLAN.in_place:
        # Several warps load the same elements of an end or a small tile, and one of them overwrites those.
        tl.debug_barrier()

    carry = tl.full([PLAN.lines], 0, PLAN.sum)
    if PLAN.edge > 1:
        # Sums of another type are stored in another layout than is loaded. Triton 3.6 cannot compile
        # for AMD a branch that yields the carry in both, so their later links scan an empty end.
        if x.dtype.element_ty != RESULT or link == 0:
            carry = _scan_end(opening, carry, EXCLUSIVE, REVERSE, PLAN)
    if HOLDS:
        # While the link waits, its values lie in shared memory, which holds more of them than registers do.
        held = tle.gpu.alloc([PLAN.steps, PLAN.lines, PLAN.length], x.dtype.element_ty)
        totals = tl.full([PLAN.lines, PLAN.length], 0, PLAN.sum)
        least = totals
        for step in tl.static_range(tl.constexpr(PLAN.steps)):
            loaded = _load_tile(x, stride, body, link * PLAN.steps + step, tiles, REVERSE, PLAN)
            held.slot(step).store(loaded)
            terms = _terms(loaded, RESULT, PLAN)
            totals += terms
            least = tl.minimum(least, terms)
        if PLAN.monotone:
            own, negative = _summary(totals, least, PLAN)
            before, through = sums_around(words, link, links, tl.sum(carry) + own, PLAN)
            # The next link starts from `through`, which is rounded otherwise than the sums of this one.
            ceiling = tl.where(negative, float("inf"), through)
            carry += before
        else:
            carry += sum_before(words, link, links, carry + tl.sum(totals, axis=1), PLAN)
    for turn in range(PLAN.steps if PLAN.steps else tiles):
        tile = link * PLAN.steps + turn
        if HOLDS:
            values = held.slot(turn).load()
            if PLAN.monotone:
                # LLVM folds this away. It gives the tree the layout of the global load, with its vectors.
                values = tl.where(turn < 0, loaded, values)
        else:
            values = upcoming
        if not PLAN.steps:
            upcoming = _load_tile(x, stride, body, tile + 1, tiles, REVERSE, PLAN)
        partial, total = _scan_tile(_terms(values, RESULT, PLAN), EXCLUSIVE, REVERSE, PLAN.vector, PLAN)
        if PLAN.in_order:
            carry += sum_in_order(words, link, links, tl.sum(total), PLAN)
        partial = _carried(partial, carry, PLAN)
        if HOLDS and PLAN.monotone:
            partial = tl.where(partial > ceiling, ceiling, partial)
        targets, wanted = _tile(sums, sums_stride, body, tile, tiles, REVERSE, PLAN)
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
def _terms(values: tl.tensor, RESULT: tl.constexpr, PLAN: tl.constexpr) -> tl.tensor:
    """As in torch, values are cast to the result's type first, and to a float of 16 bits through float32."""
    if values.dtype != RESULT:
        if RESULT.is_floating():
            values = values.to(PLAN.sum).to(RESULT)
        else:
            values = values.to(tl.int64)  # The store drops the high bits, which no low bit depends on.
    return values.to(PLAN.sum)


@triton.jit
def _summary(totals: tl.tensor, least: tl.tensor, PLAN: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """A link's total, and whether it has a negative value. No element of `least` is above zero."""
    if PLAN.stable:
        total, below = sum_tree(totals, PLAN.vector, PLAN.lanes), tl.min(least)
    else:
        total, below = tl.split(tl.sum(tl.sum(tl.join(totals, least), axis=1), axis=0))
    return total, below < 0


@triton.jit
def _scan_tile(
    values: tl.tensor,
    EXCLUSIVE: tl.constexpr,
    REVERSE: tl.constexpr,
    VECTOR: tl.constexpr,
    PLAN: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    if PLAN.monotone and PLAN.vector == 1 and values.numel >= 4 * PLAN.threads:
        partial, total = scan_runs(values, EXCLUSIVE, REVERSE, PLAN.threads, PLAN.lanes)
    elif PLAN.monotone:
        partial, total = scan_tree(values, EXCLUSIVE, REVERSE, VECTOR, PLAN.lanes)
    elif PLAN.run > 1:
        runs = tl.reshape(values, PLAN.lines, PLAN.run, PLAN.length // PLAN.run)
        within, each_run = tle.cumsum(runs, axis=1, reverse=REVERSE)
        before, total = tle.cumsum(each_run[:, None, :], axis=2, reverse=REVERSE)
        partial, total = tl.reshape(within + before, PLAN.lines, PLAN.length), tl.reshape(total, PLAN.lines)
    else:
        partial, total = tle.cumsum(values, axis=1, reverse=REVERSE)
    if not PLAN.monotone and not EXCLUSIVE:
        partial += values
    return partial, total


@triton.jit
def _carried(partial: tl.tensor, carry: tl.tensor, PLAN: tl.constexpr) -> tl.tensor:
    if PLAN.monotone and PLAN.lines == 1:
        # As a scalar, or Triton 3.6 broadcasts the carry of a loop and then changes the whole tile's layout.
        return partial + tl.sum(carry)
    else:
        return partial + carry[:, None]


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
    terms = _terms(values, targets.dtype.element_ty, PLAN)
    partial, total = _scan_tile(terms, EXCLUSIVE, REVERSE, 1, PLAN)
    tl.store(targets, _carried(partial, carry, PLAN), mask=inside)
    return carry + total
