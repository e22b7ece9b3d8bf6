"""Loops with a dot, at Triton's default options.

A vendor's software pipeliner starts the loads that feed a dot some iterations early, with all that they
depend on. Done to an access to a buffer, that reads what has not been written yet.
"""

from __future__ import annotations

import torch
import triton
import triton.language as tl

import triton_tle.language as tle
from triton_tle._selftest.checks.common import expect, integers, output, places
from triton_tle._selftest.checks.copies import needing_descriptors

_STEPS = 7


def _check(
    device: torch.device, kernel: triton.JITFunction, size: int, order: list[int] | None = None
) -> None:
    """The kernel sums the products of square blocks, with those of `b` in this `order`."""
    a, b = integers(-3, 4, 2, _STEPS, size, size, dtype=torch.float16)
    c = output(device, size, size, dtype=torch.float32)
    kernel[(1,)](a.to(device), b.to(device), c, _STEPS)
    expect("the sum of products", c, (a.float() @ b[order or slice(None)].float()).sum(0))


@triton.jit
def _store_then_dot(a: tl.tensor, b: tl.tensor, c: tl.tensor, steps: tl.tensor) -> None:
    at, sums = places(32, 32), tl.zeros([32, 32], tl.float32)
    left, right = tle.gpu.alloc([32, 32], tl.float16), tle.gpu.alloc([32, 32], tl.float16)
    for step in range(steps):
        left.store(tl.load(a + step * 1024 + at))
        right.store(tl.load(b + step * 1024 + at).T)
        sums = tl.dot(left.load(), right.load().T, sums)
    tl.store(c + at, sums)


def stored_tiles(device: torch.device) -> None:
    """A dot reads a tile, and the transpose of another, that the same iteration stored."""
    _check(device, _store_then_dot, 32)


@triton.jit
def _two_rings(a: tl.tensor, b: tl.tensor, c: tl.tensor, steps: tl.tensor) -> None:
    at, sums = places(64, 64), tl.zeros([64, 64], tl.float32)
    left, right = tle.gpu.alloc([3, 64, 64], tl.float16), tle.gpu.alloc([3, 64, 64], tl.float16)
    for first in tl.static_range(2):
        tle.gpu.copy(a + first * 4096 + at, left.slot(first), [64, 64])
        tle.gpu.copy(b + first * 4096 + at, right.slot(first), [64, 64])
    for step in range(steps):
        sums = tl.dot(left.slot(step % 3).load(), right.slot(step % 3).load(), sums)
        ahead = step + 2
        if ahead < steps:
            tle.gpu.copy(a + ahead * 4096 + at, left.slot(ahead % 3), [64, 64])
            tle.gpu.copy(b + ahead * 4096 + at, right.slot(ahead % 3), [64, 64])
    tl.store(c + at, sums)


def two_rings(device: torch.device) -> None:
    """A dot reads both factors from rings that copies fill ahead of it."""
    _check(device, _two_rings, 64)


@triton.jit
def _full_ring(a: tl.tensor, b: tl.tensor, c: tl.tensor, steps: tl.tensor) -> None:
    at, sums = places(32, 32), tl.zeros([32, 32], tl.float32)
    ring = tle.gpu.alloc([2, 32, 32], tl.float16)
    ring.slot(0).store(tl.load(b + at))
    ring.slot(1).store(tl.load(b + 1024 + at))
    for step in range(steps):
        sums = tl.dot(tl.load(a + step * 1024 + at), ring.slot(step % 2).load(), sums)
        if step + 2 < steps:
            ring.slot(step % 2).store(tl.load(b + (step + 2) * 1024 + at))
    tl.store(c + at, sums)


def full_ring(device: torch.device) -> None:
    """A dot reads one factor from a ring that starts full, where an early read gives a stale slot."""
    _check(device, _full_ring, 32)


@triton.jit
def _indexed(a: tl.tensor, b: tl.tensor, c: tl.tensor, steps: tl.tensor) -> None:
    at, sums = places(32, 32), tl.zeros([32, 32], tl.float32)
    cursor = tle.gpu.local_ptr(tle.gpu.alloc([1], tl.int32, init_value=0), (0,))
    for step in range(steps):
        block = tl.load(cursor)
        sums = tl.dot(tl.load(a + step * 1024 + at), tl.load(b + block * 1024 + at), sums)
        tl.store(cursor, (block + 3) % steps)
    tl.store(c + at, sums)


def index_from_buffer(device: torch.device) -> None:
    """The address of a dot's factor comes from a buffer that the iteration before wrote."""
    _check(device, _indexed, 32, [3 * step % _STEPS for step in range(_STEPS)])


@triton.jit
def _indexed_blocks(a: tl.tensor, b: tl.tensor, c: tl.tensor, steps: tl.tensor) -> None:
    left = tl.make_tensor_descriptor(a, [steps * 32, 32], [32, 1], [32, 32])
    right = tl.make_tensor_descriptor(b, [steps * 32, 32], [32, 1], [32, 32])
    sums = tl.zeros([32, 32], tl.float32)
    cursor = tle.gpu.local_ptr(tle.gpu.alloc([1], tl.int32, init_value=0), (0,))
    for step in range(steps):
        block = tl.load(cursor)
        sums = tl.dot(left.load([step * 32, 0]), right.load([block * 32, 0]), sums)
        tl.store(cursor, (block + 3) % steps)
    tl.store(c + places(32, 32), sums)


def offset_from_buffer(device: torch.device) -> None:
    """The offset of a block load, which a pipeliner may prefetch, comes from a buffer in such a loop."""
    with needing_descriptors(device):
        _check(device, _indexed_blocks, 32, [3 * step % _STEPS for step in range(_STEPS)])


CHECKS = [stored_tiles, two_rings, full_ring, index_from_buffer, offset_from_buffer]
