"""Conditional expressions on buffers and pointers, and what a kernel can learn from an address."""

import pytest
import torch
import triton
import triton.experimental.tle.language as tle
import triton.language as tl

from tle_testing.errors import refused
from tle_testing.source import kernel_from

PRELUDE = """
i = tl.arange(0, 128)
a, b = tle.gpu.alloc([128], tl.int32, init_value=1), tle.gpu.alloc([128], tl.int32, init_value=2)
ring = tle.gpu.alloc([2, 128], tl.int32, init_value=3)
ring.slot(1).store(4)
"""
#: Each with its value for an even `n` and for an odd one.
CHOICES = {
    "(a if n % 2 == 0 else b).load()": (1, 2),
    "(ring.slot(n % 2) if n % 2 == 0 else a).load()": (3, 1),
    "(a if n % 2 == 0 else b if n > 9 else ring.slot(1)).load()": (1, 4),
    "tl.load(tle.gpu.local_ptr(a) if n % 2 == 0 else tle.gpu.local_ptr(b))": (1, 2),
    "tl.load((tle.gpu.local_ptr(b, (0,)) if n % 2 else tle.gpu.local_ptr(ring, (1, 0))) + i)": (4, 2),
    "((a, b) if n % 2 == 0 else (b, a))[1].load()": (2, 1),
    "((a, 5) if n % 2 == 0 else (b, n))[1]": (5, 3),
    "(a if n % 2 == 0 else tle.gpu.alloc([128], tl.int32, init_value=7)).load()": (1, 7),
    "a.load() if n % 2 == 0 else b.load()": (1, 2),
    "(a if a.shape[0] == 64 else b).load()": (2, 2),
    "(a if n % 2 == 0 else b) == a": (1, 0),
    "ring.slot(n % 2) != ring.slot(1)": (1, 0),
}


@pytest.mark.parametrize("choice", CHOICES)
def test_a_conditional_expression(target, tmp_path, choice):
    kernel = kernel_from(f"{PRELUDE}tl.store(y + i, {choice})", "y, n", tmp_path)
    for n, expected in zip((2, 3), CHOICES[choice], strict=True):
        kernel[(1,)](y := target.zeros(128), n)
        target.expect(y, torch.full([128], expected))


def test_only_the_chosen_side_runs(target):
    @triton.jit
    def kernel(y, n):
        counts = tle.gpu.local_ptr(tle.gpu.alloc([2], tl.int32, init_value=0), (0,))
        tl.store(y + 2, tl.atomic_add(counts, 5) if n > 9 else tl.atomic_add(counts + 1, 7) + 1)
        tl.store(y + tl.arange(0, 2), tl.load(counts + tl.arange(0, 2)))

    kernel[(1,)](y := target.zeros(3), 3)
    target.expect(y, [0, 7, 1])
    kernel[(1,)](y, 10)
    target.expect(y, [5, 0, 0])


@pytest.mark.compiler
def test_both_sides_need_one_type(target, tmp_path):
    with refused(
        "both sides need one type, got buffer<[128], int32> and buffer<[2, 128]", "a if n else ring"
    ):
        kernel_from(f"{PRELUDE}a if n else ring", "y, n", tmp_path)[(1,)](target.zeros(1), 3)


# These buffers would be tiles, and `a` is dead before `b` is filled, so they would also share storage.
FILLED = """
i = tl.arange(0, 512)
a, b, unused = tle.gpu.alloc([512], tl.int32), tle.gpu.alloc([512], tl.int32), tle.gpu.alloc([512], tl.int32)
p, q, r = tle.gpu.local_ptr(a, (0,)), tle.gpu.local_ptr(b, (0,)), tle.gpu.local_ptr(unused, (0,))
tle.gpu.copy(x + i, a, [512])
tl.store(y + i, a.load())
tle.gpu.copy(x + 512 + i, b, [512])
tl.store(y + 512 + i, b.load())
"""
FACTS = {
    "p.to(tl.int64) == q.to(tl.int64)": 0,
    "p.to(tl.int64) == r.to(tl.int64)": 0,
    "(q if n > 1 else p).to(tl.int64) != p.to(tl.int64)": 1,
    "tl.abs(p.to(tl.int64) - q.to(tl.int64)) >= 2048": 1,
    "(p.to(tl.int64) ^ q.to(tl.int64)) != 0": 1,
    "p.to(tl.int64) != 0": 1,
    "p.to(tl.int1)": 1,
    "tl.where(n > 1, p.to(tl.int64), 0) > 0": 1,
    "(p + n).to(tl.int64) - p.to(tl.int64)": 12,
    "tl.load((q.to(tl.int64) + ((p + n).to(tl.int64) - p.to(tl.int64))).to(q.dtype))": 515,
    "p.to(tl.int64) % 16": 0,
    "tl.load(p + (q.to(tl.int64) - p.to(tl.int64)) // 4 + n)": 515,
    "tl.load(p.to(tl.pointer_type(tl.int8, 3)) + ((p + n).to(tl.int64) - p.to(tl.int64)))": 3,
}


@pytest.mark.parametrize("fact", FACTS)
def test_addresses_show_neither_staging_nor_shared_storage(target, tmp_path, fact):
    x, y = torch.arange(1024, dtype=torch.int32, device=target.device), target.zeros(1025)
    kernel_from(f"{FILLED}tl.store(y + 1024, {fact})", "x, y, n", tmp_path)[(1,)](x, y, 3)
    target.expect(y, [*range(1024), FACTS[fact]])


def test_stored_addresses_differ(target, tmp_path):
    body = f"{FILLED}tl.store(z, p.to(tl.int64))\ntl.store(z + 1, q.to(tl.int64))"
    z = target.zeros(2, dtype=torch.int64)
    kernel_from(body, "x, y, z", tmp_path)[(1,)](target.zeros(1024), target.zeros(1024), z)
    target.expect(torch.stack([z.min() > 0, z.diff()[0].abs() >= 2048]), [True, True])


@pytest.mark.compiler
def test_pointers_that_only_meet_their_own_buffer_still_share_storage(target, tmp_path):
    fact = "((p + n).to(tl.int64) > p.to(tl.int64)) & ((q + n).to(tl.int64) > q.to(tl.int64))"
    y = target.zeros(1025)
    compiled = kernel_from(f"{FILLED}tl.store(y + 1024, {fact})", "x, y, n", tmp_path)[(1,)](y.clone(), y, 3)
    target.expect(y[1024:], [1])
    assert [buffer["offset"] for buffer in compiled.metadata.tle_buffers] == [0, 0]


@pytest.mark.parametrize("alignment", [1024, 4096])
def test_a_buffer_has_the_alignment_that_it_asks_for(target, alignment):
    @triton.jit
    def kernel(y, ALIGNMENT: tl.constexpr):
        i = tl.arange(0, 256)
        first = tle.gpu.alloc([256], tl.int32, init_value=i)
        aligned = tle.gpu.alloc([128], tl.int16, init_value=1, alignment_bytes=ALIGNMENT)
        address = tle.gpu.local_ptr(aligned, (0,)).to(tl.int64)
        tl.store(y + i, first.load() + tl.sum(aligned.load()) + address % ALIGNMENT)

    kernel[(1,)](y := target.zeros(256), alignment)
    target.expect(y, torch.arange(128, 384))
