"""A scan of floats whose sums never fall while the values are not negative: Sklansky's.

Blocks of 1, 2, 4, ... elements are joined in pairs, and the first block's total is added to each sum of the
second. Rounding is monotone, so the second block's sums keep their order, are at least that total, and end
at the pair's total. Only two numbers are ever added at once, so no layout changes the bits, nor do zeros
that pad a line.
"""

from __future__ import annotations

import triton
import triton.language as tl

import triton_tle.language as tle

#: `scan_runs` reads vectors of the first length. A gap of one after each line spreads them over the banks.
_VECTOR, _LINE = tl.constexpr(4), tl.constexpr(32)


@triton.constexpr_function
def _log2(size: int) -> int:
    return size.bit_length() - 1


@triton.constexpr_function
def _cube(lines: int, levels: int, first: int, end: int) -> list[int]:
    """A shape with an axis for each level, the lowest last. Those from `first` to before `end` are pairs."""
    return [lines] + [2 if first <= level < end else 1 for level in range(levels - 1, -1, -1)]


@triton.jit
def scan_tree(
    values: tl.tensor,
    EXCLUSIVE: tl.constexpr,
    REVERSE: tl.constexpr,
    VECTOR: tl.constexpr,
    LANES: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """The sums along each row and its total. It is fastest if each of `LANES` lanes holds a `VECTOR`."""
    LINES: tl.constexpr = values.shape[0]
    LEVELS: tl.constexpr = _log2(values.shape[1])
    LOW: tl.constexpr = _log2(VECTOR) if values.shape[1] > VECTOR else LEVELS
    HIGH: tl.constexpr = _log2(VECTOR * LANES) if values.shape[1] > VECTOR * LANES else LEVELS
    WORD: tl.constexpr = tl.int64 if values.dtype.is_fp64() else tl.int32
    totals = tl.reshape(values, _cube(LINES, LEVELS, 0, LEVELS))
    sums = tl.full(totals.shape, 0, values.dtype) if EXCLUSIVE else totals
    for level in tl.static_range(LOW):
        first, totals = tle.cumsum(totals, LEVELS - level, REVERSE)
        for _ in tl.static_range(level):
            first = tl.expand_dims(first, -1)
        sums = tl.where(_is_second(LEVELS, level, REVERSE), sums + first, sums)
    for _ in tl.static_range(LOW):
        totals = tl.expand_dims(totals, -1)
    # Both lanes of a pair keep its total, which takes one shuffle where `_join` takes three.
    for level in tl.static_range(LOW, HIGH):
        bits = totals.to(WORD, bitcast=True)
        other = (tl.xor_sum(bits, LEVELS - level, keep_dims=True) ^ bits).to(values.dtype, bitcast=True)
        sums = tl.where(_is_second(LEVELS, level, REVERSE), sums + other, sums)
        totals += other
    if HIGH > LOW:
        copies = tl.reshape(totals.to(WORD, bitcast=True), LINES, 1 << LEVELS - HIGH, 1 << HIGH - LOW)
        totals = tl.reshape(tl.max(copies, 2), _cube(LINES, LEVELS, HIGH, LEVELS)).to(
            values.dtype, bitcast=True
        )
    for level in tl.static_range(HIGH, LEVELS):
        sums, totals = _join(sums, totals, level, REVERSE)
    return tl.reshape(sums, values.shape), tl.reshape(totals, LINES)


@triton.jit
def scan_runs(
    values: tl.tensor,
    EXCLUSIVE: tl.constexpr,
    REVERSE: tl.constexpr,
    THREADS: tl.constexpr,
    LANES: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """`scan_tree` for values loaded without vectors. A run for each thread spares shuffles."""
    SIZE: tl.constexpr = values.numel
    RUN: tl.constexpr = SIZE // THREADS
    spaced = tle.gpu.alloc([SIZE + SIZE // _LINE * _VECTOR], values.dtype, nv_mma_shared_layout=False)
    cells, vectors = tle.gpu.local_ptr(spaced, (0,)), tl.arange(0, SIZE // _VECTOR)[:, None]
    # In both orders, a thread's addresses differ by constants.
    in_order = cells + _spaced(tl.arange(0, RUN) * THREADS)[:, None] + _spaced(tl.arange(0, THREADS))[None, :]
    in_runs = cells + _spaced(vectors % THREADS * RUN) + _spaced(vectors // THREADS * _VECTOR)
    in_runs += tl.arange(0, _VECTOR)[None, :]
    tl.store(in_order, tl.reshape(values, RUN, THREADS))
    runs = tl.permute(tl.reshape(tl.load(in_runs), RUN // _VECTOR, THREADS, _VECTOR), (1, 0, 2))
    sums, totals = scan_tree(tl.reshape(runs, values.shape), EXCLUSIVE, REVERSE, RUN, LANES)
    runs = tl.permute(tl.reshape(sums, THREADS, RUN // _VECTOR, _VECTOR), (1, 0, 2))
    tl.store(in_runs, tl.reshape(runs, in_runs.shape))
    return tl.reshape(tl.load(in_order), values.shape), totals


@triton.jit
def _spaced(places: tl.tensor) -> tl.tensor:
    return places + places // _LINE * _VECTOR


@triton.jit
def sum_tree(values: tl.tensor, VECTOR: tl.constexpr, LANES: tl.constexpr) -> tl.tensor:
    """The total of one row, whose bits no layout changes. Quarters come first, as they share threads."""
    quarters = tl.reshape(values, 2, 2, 1, values.numel // 4)
    return tl.sum(scan_tree(tl.sum(tl.sum(quarters, 0), 0), False, False, VECTOR, LANES)[1])


@triton.jit
def _join(
    sums: tl.tensor, totals: tl.tensor, LEVEL: tl.constexpr, REVERSE: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    LINES: tl.constexpr = sums.shape[0]
    LEVELS: tl.constexpr = len(sums.shape) - 1
    first, pairs = tle.cumsum(tl.reshape(totals, LINES, 1 << LEVELS - LEVEL - 1, 2), 2, REVERSE)
    sums = tl.where(_is_second(LEVELS, LEVEL, REVERSE), sums + tl.reshape(first, totals.shape), sums)
    return sums, tl.reshape(pairs, _cube(LINES, LEVELS, LEVEL + 1, LEVELS))


@triton.jit
def _is_second(LEVELS: tl.constexpr, LEVEL: tl.constexpr, REVERSE: tl.constexpr) -> tl.tensor:
    return tl.reshape(tl.arange(0, 2), _cube(1, LEVELS, LEVEL, LEVEL + 1)) != REVERSE
