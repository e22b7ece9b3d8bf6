"""Warp specialisation: pipes, barriers and `wgmma` between partitions."""

from __future__ import annotations

from unittest import SkipTest

import torch
import triton
import triton.language as tl

import triton_tle.language as tle
from triton_tle._selftest.checks.common import expect, integers, output, places
from triton_tle._selftest.checks.copies import needing_descriptors
from triton_tle.language._availability import why_absent


@triton.jit
def _fetch(factors: tle.pipe_writer, a: tl.tensor, b: tl.tensor, steps: tl.tensor) -> None:
    for step in range(steps):
        slot = factors.acquire(step)
        tle.gpu.copy(a, slot.left, [64, 32], [step * 64, 0])
        slot.right.store(tl.load(b + step * 1024 + places(32, 32)))
        factors.commit(step)
    factors.close(steps)


@triton.jit
def _multiply(factors: tle.pipe_reader, result: tle.gpu.buffered_tensor, done: tle.gpu.types.barrier) -> None:
    sums, step = tl.zeros([64, 32], tl.float32), 0
    while not factors.wait(step).is_closed:
        slot = factors.wait(step).slot
        sums = tle.gpu.wgmma_wait(tle.gpu.wgmma(slot.left, slot.right, sums))
        factors.release(step)
        step += 1
    result.store(sums)
    tle.gpu.barrier_arrive(done)


@triton.jit
def _finish(result: tle.gpu.buffered_tensor, done: tle.gpu.types.barrier, c: tl.tensor) -> None:
    tle.gpu.barrier_wait(done)
    tl.store(c + places(64, 32), tle.cumsum(result.load())[0])


@triton.jit
def _three_stages(a: tl.tensor, b: tl.tensor, c: tl.tensor, steps: tl.tensor) -> None:
    left, right = tle.gpu.alloc([2, 64, 32], tl.float16), tle.gpu.alloc([2, 32, 32], tl.float16)
    factors = tle.pipe(capacity=2, left=left, right=right)
    result, done = tle.gpu.alloc([64, 32], tl.float32), tle.gpu.alloc_barrier(arrive_count=192)
    blocks = tl.make_tensor_descriptor(a, [steps * 64, 32], [32, 1], [64, 32])
    tle.gpu.warp_specialize(
        [
            (_fetch, (factors.writer(), blocks, b, steps)),
            (_multiply, (factors.reader(), result, done)),
            (_finish, (result, done, c)),
        ],
        [4, 2],
        [128, 96],
    )


def pipeline(device: torch.device) -> None:
    """One partition fills a pipe, a second multiplies its stages, and a third waits and scans the product."""
    if reason := why_absent():
        raise SkipTest(reason)
    a, b = (integers(-3, 4, 5, rows, 32, dtype=torch.float16) for rows in (64, 32))
    c = output(device, 64, 32, dtype=torch.float32)
    with needing_descriptors(device):
        _three_stages[(1,)](a.to(device), b.to(device), c, 5)
    product = (a.float() @ b.float()).sum(0)
    expect("the scanned product", c, product.cumsum(0) - product)


CHECKS = [pipeline]
