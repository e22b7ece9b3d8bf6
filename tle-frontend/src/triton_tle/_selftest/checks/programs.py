"""What TLE assumes of a program: its lanes, threads and calls, and that it sees other programs' writes."""

from __future__ import annotations

import torch
import triton
import triton.language as tl

import triton_tle.language as tle
from triton_tle._selftest.checks.common import expect, expect_rows, output, shuffled, vendor


@triton.jit
def _one_each(x: tl.tensor, y: tl.tensor, THREADS: tl.constexpr) -> None:
    i = tl.arange(0, THREADS)
    values = tl.load(x + i)
    tl.store(y + i, tle.cumsum(values)[0])
    tl.store(y + THREADS + i, tle.cumsum(values, reverse=True)[0])
    counts = tle.gpu.alloc([THREADS], tl.int32, init_value=i)
    tl.atomic_add(tle.gpu.local_ptr(counts, (values,)), 1)
    tl.store(y + 2 * THREADS + i, counts.load())


def _launch(device: torch.device, warps: int) -> int:
    """Check a program with one element in each thread, and return the lanes that it was compiled for."""
    threads = warps * vendor().target.warp_size
    x, y = shuffled(threads), output(device, 3, threads)
    metadata = _one_each[(1,)](x.to(device), y, threads, num_warps=warps).metadata
    expect_rows(
        y,
        {
            f"a scan of {threads} threads": x.cumsum(0) - x,
            "the same in reverse": x.sum() - x.cumsum(0),
            "an atomic from each thread": torch.arange(threads) + 1,
        },
    )
    named = (getattr(metadata, name, None) for name in ("threads_per_warp", "warp_size"))
    return int(next(filter(None, named), metadata.target.warp_size))


def lanes(device: torch.device) -> str:
    """A warp has the lanes that TLE takes it to have."""
    assumed, compiled = vendor().target.warp_size, _launch(device, 2)
    if compiled != assumed:
        raise AssertionError(f"TLE takes a warp to have {assumed} lanes, but Triton launches {compiled}")
    return f"a warp has {compiled} lanes"


def threads(device: torch.device) -> str:
    """The largest program that TLE promises does start, and works. Larger ones are tried too."""
    limits, width = vendor().limits, vendor().target.warp_size
    promised, warps = limits.launch_threads or limits.threads, 1 << (limits.threads // width).bit_length() - 1
    while True:
        try:
            _launch(device, warps)
            break
        except triton.OutOfResources:
            if warps == 1:
                raise
            warps //= 2
    found = f"{warps * width} threads start, of the {limits.threads} that TLE compiles for"
    if 2 * warps * width <= promised:
        raise AssertionError(f"only {found}; it counts on {promised}")
    return found


@triton.jit(noinline=True)
def _rotate(source: tle.gpu.buffered_tensor, destination: tle.gpu.buffered_tensor) -> tl.tensor:
    i = tl.arange(0, 512)
    own = tle.gpu.alloc([512], tl.int32, init_value=source.load())
    destination.store(tl.load(tle.gpu.local_ptr(own, ((i + 77) % 512,))))
    return tle.cumsum(own.load())[1] + tl.max(own.load())


@triton.jit
def _calls(x: tl.tensor, y: tl.tensor, steps: tl.tensor) -> None:
    i = tl.arange(0, 512)
    front, back = tle.gpu.alloc([512], tl.int32, init_value=tl.load(x + i)), tle.gpu.alloc([512], tl.int32)
    total = 0
    for _ in range(steps):
        total += _rotate(front, back)
        front, back = back, front
    tl.store(y + i, front.load())
    tl.store(y + 512 + i, total)


def calls(device: torch.device) -> None:
    """A helper that is not inlined takes buffers, allocates its own, scans and reduces."""
    x, y = shuffled(512), output(device, 2, 512)
    _calls[(1,)](x.to(device), y, 3)
    expect_rows(y, {"the buffer": x.roll(-3 * 77), "what the helper returned": 3 * (x.sum() + x.max())})


@triton.jit
def _relay(baton: tl.tensor, y: tl.tensor, laps: tl.tensor) -> None:
    """Each program waits until the baton shows its turn, and passes it on."""
    for lap in range(laps):
        turn = lap * tl.num_programs(0) + tl.program_id(0)
        seen = -1
        while seen < turn:
            seen = tl.atomic_add(baton, 0, sem="relaxed")
        tl.store(y + turn, seen)
        tl.atomic_add(baton, 1, sem="relaxed")


def polling(device: torch.device) -> None:
    """Programs that poll for each other with atomics keep running, and see each other's writes."""
    baton, y = torch.zeros(1, dtype=torch.int32).to(device), output(device, 32)
    _relay[(4,)](baton, y, 8, num_warps=1)
    expect("the turn that each wait ended on", y, torch.arange(32))


CHECKS = [lanes, threads, calls, polling]
