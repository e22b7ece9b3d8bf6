"""Tiles of the row in shared memory, and their *marks*: a bit for each element that passes the threshold.

Threads load a tile side by side, in vectors. Each then reads a *word* of adjacent elements, so that marks are
in the order of indices. A gap after each word keeps the threads on different banks.
"""

from __future__ import annotations

import triton
import triton.language as tl

from triton_tle.language._methods.keys import exceeds, wrapping_sub
from triton_tle.language._methods.select.marks import bits_below
from triton_tle.language._methods.select.row import Row, body_from
from triton_tle.language._methods.select.sample import Threshold
from triton_tle.language.gpu import alloc, local_ptr


@triton.jit
def read_tile(
    row: Row, offset: tl.tensor, end: tl.tensor, PLAN: tl.constexpr, ORDER: tl.constexpr
) -> tl.tensor:
    """Small elements stay packed in 32 bits, which saves taking them apart.

    Those past `end` are zeros. It is `None` for a whole tile, since a mask costs five instructions a vector.
    """
    VECTOR: tl.constexpr = PLAN.vector // PLAN.packed
    pointer = body_from(row, offset, PLAN, ORDER)
    if PLAN.packed > 1:
        pointer = tl.multiple_of(pointer.to(tl.pointer_type(tl.int32)), 4 * VECTOR)
    places = tl.arange(0, PLAN.tile // PLAN.packed)
    if end is None:
        return tl.load(pointer + places * row.stride)
    else:
        size = (tl.minimum(end - offset, PLAN.tile).to(tl.uint32) // PLAN.vector * VECTOR).to(tl.int32)
        return tl.load(pointer + places * row.stride, mask=places < size, other=0)


@triton.jit
def new_tile(PLAN: tl.constexpr, ORDER: tl.constexpr) -> tl.tensor:
    SIZE: tl.constexpr = PLAN.tile // PLAN.word * (PLAN.word + PLAN.run)
    return local_ptr(alloc([SIZE], ORDER.bits, nv_mma_shared_layout=False), (0,))


@triton.jit
def fill_tile(tile: tl.tensor, loaded: tl.tensor, PLAN: tl.constexpr) -> None:
    """Each line of the matrix is one load of all threads, so a thread's addresses differ by constants."""
    WORD: tl.constexpr = PLAN.word // PLAN.packed
    GAP: tl.constexpr = PLAN.run // PLAN.packed
    LINE: tl.constexpr = PLAN.threads * PLAN.vector // PLAN.packed
    lines, places = tl.arange(0, loaded.numel // LINE)[:, None], tl.arange(0, LINE)[None, :]
    pointers = tile.to(tl.pointer_type(loaded.dtype, 3)) + places + places // WORD * GAP
    tl.store(pointers + lines * (LINE + LINE // WORD * GAP), tl.reshape(loaded, loaded.numel // LINE, LINE))


@triton.jit
def element_of(tile: tl.tensor, places: tl.tensor, PLAN: tl.constexpr) -> tl.tensor:
    return tile + places + (places.to(tl.uint32) // PLAN.word).to(tl.int32) * PLAN.run


@triton.jit
def mark(
    tile: tl.tensor,
    begin: tl.tensor,
    end: tl.tensor,
    threshold: Threshold,
    PLAN: tl.constexpr,
    ORDER: tl.constexpr,
) -> tl.tensor:
    """A uint32 for each word, from the one at `begin` to before `end`. Offsets count from the tile."""
    PACKED: tl.constexpr = 32 // ORDER.width or 1
    low, cut = threshold
    starts, lanes = (
        tl.arange(0, PLAN.tile // PLAN.word) * PLAN.word,
        tl.arange(0, PLAN.run // PACKED)[None, :],
    )
    ties = starts < cut
    floors = tl.where(ties, _floor_below(low, ORDER), low)[:, None]
    # Small elements are read in groups of 32 bits, which takes the fewest instructions to split.
    pointers = tile.to(tl.pointer_type(ORDER.key, 3)) + lanes
    pointers += tl.arange(0, starts.shape[0])[:, None] * ((PLAN.word + PLAN.run) // PACKED)
    marks = tl.zeros(starts.shape, tl.uint32)
    # Half a word's bits are summed in a float, since a GPU has twice the units for those as for integers.
    HALF: tl.constexpr = PLAN.word if PLAN.word < 16 else 16
    for half in tl.static_range(0, tl.constexpr(PLAN.word), HALF):
        sums = tl.zeros(pointers.shape, tl.float32)
        for first in tl.static_range(0, HALF, tl.constexpr(PLAN.run)):
            groups = tl.load(pointers + (half + first) // PACKED)
            for part in tl.static_range(PACKED):
                passes = exceeds((groups >> part * ORDER.width).to(ORDER.bits), floors, ORDER)
                sums = tl.fma(
                    passes.to(tl.float32), (1 << first + lanes * PACKED + part).to(tl.float32), sums
                )
        marks |= tl.sum(sums, 1).to(tl.uint32) << half
    # Nothing exceeds the best key, but `exceeds` cannot tell if that is NaN's.
    none = (starts < begin) | (~ties & (low == ORDER.best_key))
    valid = tl.where(none, 0, bits_below(tl.minimum(end - starts, PLAN.word)))
    return tl.where(ties & _has_no_floor(low, ORDER), valid, marks & valid)


@triton.jit
def _floor_below(key: tl.tensor, ORDER: tl.constexpr) -> tl.tensor:
    """What exceeds this reaches `key`, unless it `_has_no_floor`."""
    return wrapping_sub(key, (~_has_no_floor(key, ORDER)).to(key.dtype))


@triton.jit
def _has_no_floor(key: tl.tensor, ORDER: tl.constexpr) -> tl.tensor:
    """Whether no key lies below it, so that every element reaches it."""
    return (key == ORDER.worst_key) & (not ORDER.skips_nan)
