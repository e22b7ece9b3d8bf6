"""Sorted top-k in Triton without TLE, by the same method as far as Triton allows.

Column maxima give a bound, by bisection. The values that reach it are listed in global memory, and sorted
in registers. Long rows may first be shrunk to the maxima of their chunks. Rows are contiguous floats
without NaN.
"""

from __future__ import annotations

import torch
import triton
import triton.language as tl


@triton.jit
def floor_log2(power: tl.tensor) -> tl.tensor:
    return (power.to(tl.float32).to(tl.int32, bitcast=True) >> 23) - 127


@triton.jit
def population(word: tl.tensor) -> tl.tensor:
    """The number of set bits in a uint32. LLVM knows this idiom, and emits one instruction."""
    word -= (word >> 1) & 0x5555_5555
    word = (word & 0x3333_3333) + ((word >> 2) & 0x3333_3333)
    word = (word + (word >> 4)) & 0x0F0F_0F0F
    return (word * 0x0101_0101 >> 24).to(tl.int32)


@triton.jit
def _flip(bits: tl.tensor) -> tl.tensor:
    """From a float's bits to an integer of the same order, and back."""
    return bits ^ ((bits >> 31) & 0x7FFF_FFFF)


@triton.jit
def _pack(values: tl.tensor, places: tl.tensor) -> tl.tensor:
    return _flip(values.to(tl.int32, bitcast=True)).to(tl.int64) << 32 | places


@triton.jit
def _read(
    x: tl.tensor,
    chunks: tl.tensor,
    places: tl.tensor,
    size: tl.tensor,
    length: tl.tensor,
    CHUNK: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    inside = places < size
    if CHUNK > 1:
        places = tl.load(chunks + places // CHUNK, mask=inside, other=0).to(tl.int32) * CHUNK + places % CHUNK
        inside &= places < length
    return tl.load(x + places, mask=inside, other=-float("inf")).to(tl.float32), places


@triton.jit(do_not_specialize=["k"])
def _select(
    x: tl.tensor,
    chunks: tl.tensor,
    lists: tl.tensor,
    values: tl.tensor,
    indices: tl.tensor,
    size: tl.tensor,
    length: tl.tensor,
    k: tl.tensor,
    K: tl.constexpr,
    CHUNK: tl.constexpr,
    THREADS: tl.constexpr,
    VECTOR: tl.constexpr,
    UNROLL: tl.constexpr,
) -> None:
    ROOM: tl.constexpr = max(2 * K, 32)
    STEP: tl.constexpr = THREADS * VECTOR
    COLUMNS: tl.constexpr = max(4 * K, STEP)
    row = tl.program_id(0).to(tl.int64)
    x, chunks, lists = x + row * length, chunks + row * k, lists + row * ROOM

    maxima = tl.full([COLUMNS], -float("inf"), tl.float32)
    for first in range(0, size, max(STEP * UNROLL, COLUMNS)):
        for step in tl.static_range(0, STEP * UNROLL, COLUMNS):
            found, _ = _read(x, chunks, first + step + tl.arange(0, COLUMNS), size, length, CHUNK)
            maxima = tl.maximum(maxima, found)
    keys = _flip(maxima.to(tl.int32, bitcast=True))
    low = tl.where(tl.sum((keys >= 0).to(tl.int32)) >= k, 0, -(1 << 31))
    for bit in range(30, 14, -1):
        low = tl.where(tl.sum((keys >= low + (1 << bit)).to(tl.int32)) >= k, low + (1 << bit), low)
    floor = _flip(low).to(tl.float32, bitcast=True)

    count = 0
    heads, lanes = tl.arange(0, THREADS) * VECTOR, tl.arange(0, VECTOR)[None, :]
    for first in range(0, size, STEP * UNROLL):
        marks = tl.zeros([THREADS], tl.uint32)
        for step in tl.static_range(UNROLL):
            read, _spots = _read(x, chunks, first + step * STEP + heads[:, None] + lanes, size, length, CHUNK)
            marks |= tl.sum(tl.where(read >= floor, 1 << (step * VECTOR + lanes).to(tl.uint32), 0), axis=1)
        finds = population(marks)
        slots = count + tl.cumsum(finds) - finds
        count += tl.sum(finds)
        for _round in range(tl.max(finds)):
            mark = floor_log2(marks ^ (marks & (marks - 1)))
            place = first + mark // VECTOR * STEP + heads + mark % VECTOR
            tl.store(lists + slots, place, mask=(marks != 0) & (slots < ROOM))
            marks &= marks - 1
            slots += 1
    tl.debug_barrier()
    if (count > ROOM) | (count < k):
        count = _list_exactly(x, chunks, lists, size, length, k, CHUNK, STEP)
        tl.debug_barrier()

    listed = tl.load(lists + tl.arange(0, ROOM), mask=tl.arange(0, ROOM) < count, other=size)
    candidates, places = _read(x, chunks, listed, size, length, CHUNK)
    best = tl.topk(tl.where(listed < size, _pack(candidates, places), -(1 << 63)), K)
    ranks = tl.arange(0, K)
    tl.store(
        values + row * k + ranks, _flip((best >> 32).to(tl.int32)).to(tl.float32, bitcast=True), ranks < k
    )
    tl.store(indices + row * k + ranks, best & 0xFFFF_FFFF, ranks < k)


@triton.jit
def _list_exactly(
    x: tl.tensor,
    chunks: tl.tensor,
    lists: tl.tensor,
    size: tl.tensor,
    length: tl.tensor,
    k: tl.tensor,
    CHUNK: tl.constexpr,
    STEP: tl.constexpr,
) -> tl.tensor:
    """For rows that defeat the bound: bisect over the whole row. The last round lists the k best."""
    low = tl.full([], -(1 << 63), tl.int64)
    for bit in range(63, -2, -1):
        probe = tl.where(bit < 0, low, low ^ (tl.full([], 1, tl.int64) << tl.maximum(bit, 0)))
        count = 0
        for first in range(0, size, STEP):
            spots = first + tl.arange(0, STEP)
            found, places = _read(x, chunks, spots, size, length, CHUNK)
            passes = ((_pack(found, places) >= probe) & (spots < size) & (places < length)).to(tl.int32)
            tl.store(lists + count + tl.cumsum(passes) - 1, spots, mask=(passes != 0) & (bit < 0))
            count += tl.sum(passes)
        low = tl.where(count >= k, probe, low)
    return k


@triton.jit
def _maxima(
    x: tl.tensor, maxima: tl.tensor, length: tl.tensor, pitch: tl.tensor, CHUNK: tl.constexpr
) -> None:
    row = tl.program_id(1).to(tl.int64)
    chunks = tl.program_id(0) * (4096 // CHUNK) + tl.arange(0, 4096 // CHUNK)
    places = chunks[:, None] * CHUNK + tl.arange(0, CHUNK)[None, :]
    values = tl.load(x + row * length + places, mask=places < length, other=-float("inf"))
    tl.store(maxima + row * pitch + chunks, tl.max(values, axis=1), mask=chunks < pitch)


def topk(x: torch.Tensor, k: int, chunk: int, warps: int) -> tuple[torch.Tensor, torch.Tensor]:
    """`chunk` is 1 to read rows directly."""
    (rows, length), room = x.shape, triton.next_power_of_2(k)
    values, indices = x.new_empty(rows, k), x.new_empty(rows, k, dtype=torch.int64)
    size, chunks = length, indices
    if chunk > 1:
        maxima = x.new_empty(rows, triton.cdiv(length, 16 * chunk) * 16)
        grid = triton.cdiv(maxima.shape[1] * chunk, 4096), rows
        _maxima[grid](x, maxima, length, maxima.shape[1], chunk, num_warps=8)
        size, chunks = k * chunk, topk(maxima, k, 1, warps)[1]
    lists = x.new_empty(rows, max(2 * room, 32), dtype=torch.int32)
    threads, vector = warps * triton.runtime.driver.active.get_current_target().warp_size, 16 // x.itemsize
    unroll = min(triton.next_power_of_2(triton.cdiv(size, threads * vector)), 32 // vector)
    constants = room, chunk, threads, vector, unroll
    _select[(rows,)](x, chunks, lists, values, indices, size, length, k, *constants, num_warps=warps)
    return values, indices


def settings(length: int, k: int) -> list[tuple[int, int]]:
    """The chunks and warps worth trying."""
    room = triton.next_power_of_2(k)
    chunk = min(triton.next_power_of_2(int((length / k) ** 0.5)), 128)
    chunks = [1] * (length <= 1 << 18) + [chunk] * (length > 128 * k and length > 32768)
    warps = min(max(room // 64, triton.next_power_of_2(length) // 4096, 1), 16)
    return [(chunk, count) for chunk in chunks for count in sorted({max(warps // 2, 1), 2 * warps})]
