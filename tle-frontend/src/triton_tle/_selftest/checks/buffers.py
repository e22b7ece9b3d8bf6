"""Buffers, their views and pointers, and the order of accesses to them."""

from __future__ import annotations

import ctypes
import os
import tempfile
from unittest import SkipTest

import torch
import triton
import triton.language as tl

import triton_tle.language as tle
from triton_tle._selftest.checks.common import (
    UNWRITTEN,
    expect,
    expect_rows,
    integers,
    output,
    places,
    shuffled,
    vendor,
)


@triton.jit(do_not_specialize=["one"])
def _views(x: tl.tensor, y: tl.tensor, one: tl.tensor) -> None:
    at = places(8, 32)
    cube = tle.gpu.alloc([2, 8, 32], tl.int32, init_value=-1, alignment_bytes=256)
    matrix = cube.slot(one - 1).reshape([8, 32])
    matrix.store(tl.load(x + at))
    matrix.subslice([4, 16], [4, 16]).store(0)
    cube.slot(one).subslice(one, 2, 0).store(matrix.subslice(2, 2, 0).load())
    tl.store(y + at, matrix.load())
    second = tle.gpu.alloc([256], tl.int32, alias=cube, alias_offset_bytes=1024)
    tl.store(y + 256 + tl.arange(0, 256), second.load())
    tl.store(y + 512 + at, tle.gpu.local_ptr(cube, (0, 0, 0)).to(tl.int64) % 256)
    rounded = tle.gpu.alloc([4, 48], tl.int8)
    exact = tle.gpu.alloc([4, 48], tl.int8, nv_mma_shared_layout=False)
    tl.store(y + 768 + at, rounded.shape[1] * 100 + exact.shape[1])


def views(device: torch.device) -> None:
    """Slots, subslices, reshapes and aliases see the same elements; alignment and rounding are as asked."""
    x, y = shuffled(256).view(8, 32), output(device, 4, 8, 32)
    _views[(1,)](x.to(device), y, 1)
    first, second = x.clone(), torch.full_like(x, -1)
    first[4:, 16:], second[1:3] = 0, x[2:4]
    expect_rows(
        y,
        {
            "a slot, after a store to its subslice": first,
            "the other slot, through an alias": second,
            "the address modulo its alignment": torch.tensor(0),
            "the rounded and the exact width": torch.tensor(6448),
        },
    )


@triton.jit
def _widths(xs: tl.tuple, ys: tl.tuple, count: tl.tensor) -> None:
    i = tl.arange(0, 2048)
    for n in tl.static_range(len(xs)):
        local = tle.gpu.local_ptr(tle.gpu.alloc([2048], xs[n].dtype.element_ty, init_value=0), (0,))
        tl.store(local + i, tl.load(xs[n] + i), i < count)
        tl.store(ys[n] + i, tl.load(local + (i + 1024) % 2048, i >= 16, other=1))


def vectors(device: torch.device) -> None:
    """Masked vector loads and stores move elements of every width between warps."""
    dtypes = (torch.int8, torch.float16, torch.bfloat16, torch.float32, torch.int64)
    xs = [integers(-99, 99, 2048, dtype=dtype) for dtype in dtypes]
    xs[-1] *= 2**32 + 1
    ys = tuple(output(device, 2048, dtype=dtype) for dtype in dtypes)
    _widths[(1,)](tuple(x.to(device) for x in xs), ys, 2000)
    for x, y in zip(xs, ys, strict=True):
        x[2000:], x[1024:1040] = 0, 1
        expect(str(x.dtype), y, x.roll(1024))


@triton.jit
def _pointers(x: tl.tensor, y: tl.tensor) -> None:
    i = tl.arange(0, 256)
    order = tl.load(x + i)
    up, down = tle.gpu.alloc([16, 16], tl.int32), tle.gpu.alloc([256], tl.int32, init_value=-i)
    tl.store(tle.gpu.local_ptr(up, (order // 16, order % 16)), i)
    first, second = tle.gpu.local_ptr(up, (0, 0)), tle.gpu.local_ptr(down, (0,))
    tl.store(y + i, tl.load(first + i))
    tl.store(y + 256 + i, tl.load(tl.where(i % 3 == 0, first + i, second + order), i < 200, other=7))
    tl.store(y + 512 + i, tl.load(second.to(tl.pointer_type(tl.int8, 3)) + 4 * order))
    tl.store(y + 768 + i, tl.load((second.to(tl.int64) + 4 * order).to(tl.pointer_type(tl.int32, 3))))
    addresses = tle.gpu.alloc([256], tl.int64, init_value=(x + i).to(tl.int64))
    tl.store(y + 1024 + i, tl.load(tl.load(tle.gpu.local_ptr(addresses, (255 - i,))).to(x.dtype)))


def pointers(device: torch.device) -> None:
    """Local pointers scatter and gather, and can be offset, chosen and cast."""
    x, y, i = shuffled(256), output(device, 5, 256), torch.arange(256)
    _pointers[(1,)](x.to(device), y)
    expect_rows(
        y,
        {
            "a scatter": x.argsort(),
            "a masked load from either of two buffers": torch.where(
                i < 200, torch.where(i % 3 == 0, x.argsort(), -x), 7
            ),
            "a pointer cast to bytes": (-x).to(torch.int8),
            "a pointer cast to an integer and back": -x,
            "global addresses kept in a buffer": x.flip(0),
        },
    )


@triton.jit
def _swaps(x: tl.tensor, y: tl.tensor, steps: tl.tensor) -> None:
    i = tl.arange(0, 1024)
    first = tle.gpu.alloc([1024], tl.int32, init_value=tl.load(x + i))
    front, back = first, tle.gpu.alloc([1024], tl.int32)
    for _ in range(steps):
        back.store(tl.load(tle.gpu.local_ptr(front, ((i + 333) % 1024,))) + 1)
        front, back = back, front
    chosen = front if tl.program_id(0) % 2 == 0 else back
    tl.store(y + tl.program_id(0) * 1024 + i, chosen.load() * tl.where(chosen == first, -1, 1))


def ordering(device: torch.device) -> None:
    """Buffers swapped in a loop get the barriers that they need, with many programs running at once."""
    x, y = shuffled(1024), output(device, 16, 2, 1024)
    _swaps[(32,)](x.to(device), y, 21, num_warps=8)
    expect("the last two rounds", y, torch.stack([x.roll(-333 * 21) + 21, -(x.roll(-333 * 20) + 20)]))


@triton.jit
def _manual(x: tl.tensor, y: tl.tensor) -> None:
    i = tl.arange(0, 512)
    buffer = tle.gpu.alloc([512], tl.int32, init_value=tl.load(x + i), sync="manual")
    tl.debug_barrier()
    tl.atomic_add(tle.gpu.local_ptr(buffer, (511 - i,)), 1, sem="acquire")
    tl.atomic_add(tle.gpu.local_ptr(buffer, (i ^ 77,)), 2, sem="release")
    tl.atomic_add(tle.gpu.local_ptr(buffer, (i ^ 300,)), 4, sem="acq_rel")
    tl.debug_barrier()
    tl.store(y + i, tl.load(tle.gpu.local_ptr(buffer, (511 - i,)), volatile=True))


def manual_sync(device: torch.device) -> None:
    """A buffer with `sync="manual"` is ordered by `tl.debug_barrier`, and its atomics take any `sem`."""
    x, y = shuffled(512), output(device, 512)
    _manual[(1,)](x.to(device), y)
    expect("the buffer, reversed", y, x.flip(0) + 7)


@triton.jit
def _fill(y: tl.tensor, WORDS: tl.constexpr) -> None:
    i = tl.arange(0, 1024)
    for turn in tl.static_range(2):
        buffer = tle.gpu.alloc([WORDS], tl.int32)
        for start in range(0, WORDS, 1024):
            tl.store(tle.gpu.local_ptr(buffer, (start + i,)), start + i + turn, start + i < WORDS)
        for start in range(0, WORDS, 1024):
            words = tl.load(tle.gpu.local_ptr(buffer, (WORDS - 1 - start - i,)), start + i < WORDS)
            tl.store(y + turn * WORDS + start + i, words, start + i < WORDS)


def capacity(device: torch.device) -> str:
    """Two buffers in turn each take all the shared memory that TLE and the driver say there is."""
    driver, stated = triton.runtime.driver.active, vendor().limits.shared_bytes
    offered = driver.utils.get_device_properties(driver.get_current_device())["max_shared_mem"]
    # One KiB is left for Triton's own scratch memory.
    words = (min(stated, offered) - 1024) // 4
    y = output(device, 2, words)
    _fill[(1,)](y, words)
    expect("the buffers, reversed", y, torch.arange(words).flip(0) + torch.arange(2)[:, None])
    return f"TLE allows {stated} bytes, and the driver {offered}"


@triton.jit
def _columns(x: tl.tensor, y: tl.tensor, steps: tl.tensor) -> None:
    at = places(128, 32)
    sums = tle.gpu.alloc([3, 128, 32], tl.float32, scope=tle.gpu.tmem, init_value=0)
    for step in range(steps):
        slot = sums.slot(step % 3)
        slot.store(slot.load() + tl.load(x + step * 4096 + at))
    difference = sums.slot(0).load() - sums.slot(2).load()
    tle.gpu.dealloc(sums)
    tl.store(y + tl.program_id(0) * 4096 + at, difference)


def tensor_memory(device: torch.device) -> None:
    """Slots of tensor memory keep their sums, and are freed for later programs."""
    if vendor().limits.tensor_memory is None:
        raise SkipTest("this GPU has no tensor memory")
    x, y = integers(-99, 99, 6, 128, 32, dtype=torch.float32), output(device, 8, 128, 32, dtype=torch.float32)
    _columns[(8,)](x.to(device), y, 6)
    expect("the difference of two slots", y, x[0::3].sum(0) - x[2::3].sum(0))


@triton.jit
def _print(x: tl.tensor) -> None:
    tl.device_print("a scalar", tl.load(x))
    tl.device_print("a buffer", tle.gpu.alloc([2], tl.int32, init_value=tl.load(x) * 1001))


def printing(device: torch.device) -> None:
    """`tl.device_print` shows a buffer's values."""
    flush, stdout = ctypes.CDLL(None).fflush, os.dup(1)
    with tempfile.TemporaryFile() as file:
        os.dup2(file.fileno(), 1)
        try:
            x = output(device, 1)
            _print[(1,)](x, num_warps=1)
            torch.get_device_module(device).synchronize()
            flush(None)
        finally:
            os.dup2(stdout, 1)
            os.close(stdout)
        file.seek(0)
        text = file.read().decode(errors="replace")
    if "a scalar" not in text:
        raise SkipTest("the driver did not hand over what the kernel printed, even of a plain scalar")
    if not any("a buffer" in line and str(UNWRITTEN * 1001) in line for line in text.splitlines()):
        raise AssertionError(f"{UNWRITTEN * 1001} is missing from what the kernel printed:\n{text[-500:]}")


CHECKS = [views, vectors, pointers, ordering, manual_sync, capacity, tensor_memory, printing]
