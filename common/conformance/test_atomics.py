"""Atomics act once for each element, and every thread that holds the element sees the old value."""

import pytest
import torch
import triton
import triton.experimental.tle.language as tle
import triton.language as tl

INTEGERS = ["int32", "uint32", "int64", "uint64"]
CASES = [
    *((op, dtype) for op in ("add", "and", "or", "xor", "min", "max", "xchg", "cas") for dtype in INTEGERS),
    *((op, dtype) for op in ("add", "min", "max", "xchg", "cas") for dtype in ("float32", "float64")),
    *((op, dtype) for op in ("add", "cas") for dtype in ("float16", "bfloat16")),
    ("cas", "int16"),
]
MEANING = {
    "add": lambda old, new: old + new,
    "and": lambda old, new: old & new,
    "or": lambda old, new: old | new,
    "xor": lambda old, new: old ^ new,
    "min": min,
    "max": max,
    "xchg": lambda old, new: new,
}


@triton.jit
def update(pointers, values, expected, mask, OP: tl.constexpr):
    if OP == "add":
        return tl.atomic_add(pointers, values, mask)
    elif OP == "and":
        return tl.atomic_and(pointers, values, mask)
    elif OP == "or":
        return tl.atomic_or(pointers, values, mask)
    elif OP == "xor":
        return tl.atomic_xor(pointers, values, mask)
    elif OP == "min":
        return tl.atomic_min(pointers, values, mask)
    elif OP == "max":
        return tl.atomic_max(pointers, values, mask)
    elif OP == "xchg":
        return tl.atomic_xchg(pointers, values, mask)
    else:
        return tl.atomic_cas(pointers, expected, values)


@triton.jit
def twice(x, y, OP: tl.constexpr):
    """Rows of x: the start, two operands, and what `cas` expects. Rows of y: the old values, the end."""
    i = tl.arange(0, 256)
    buffer = tle.gpu.alloc([256], x.dtype.element_ty, init_value=tl.load(x + i))
    pointers, expected = tle.gpu.local_ptr(buffer), tl.load(x + 768 + i)
    tl.store(y + i, update(pointers, tl.load(x + 256 + i), expected, i % 5 != 0, OP), i % 5 != 0)
    update(pointers, tl.load(x + 512 + i), expected, i % 3 != 0, OP)
    tl.store(y + 256 + i, buffer.load())


@pytest.mark.parametrize(("op", "dtype"), CASES)
def test_every_atomic_in_every_dtype(target, op, dtype):
    dtype = getattr(torch, dtype)
    x = target.randint(-3, 4, 4, 256, dtype=torch.int64).cpu().to(dtype)
    y = target.zeros(2, 256, dtype=torch.int64).to(dtype)
    twice[(1,)](x.to(target.device), y, op)
    olds, ends = [], []
    for i, (value, first, second, expected) in enumerate(zip(*x.tolist(), strict=True)):
        olds.append(value if i % 5 else 0)
        for operand, active in ((first, i % 5), (second, i % 3)):
            if op == "cas":
                value = operand if value == expected else value
            elif active:
                value = MEANING[op](value, operand)
        ends.append(value if dtype.is_signed else value % (1 << 8 * dtype.itemsize))
    target.expect(y, torch.tensor([olds, ends], dtype=dtype))


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64, torch.float16, torch.bfloat16, torch.float32])
def test_contended_adds_all_count(target, dtype):
    @triton.jit
    def kernel(keys, ones, y, count):
        bins = tle.gpu.alloc([32], y.dtype.element_ty, init_value=tl.load(y + tl.arange(0, 32)))
        for start in range(0, count, 512):
            i = start + tl.arange(0, 512)
            key = tl.load(keys + i, i < count, other=1 << 30)
            tl.atomic_add(
                tle.gpu.local_ptr(bins, (key,)), tl.load(ones), i < count, sem="relaxed", scope="cta"
            )
        tl.store(y + tl.arange(0, 32), bins.load())

    keys, y = target.randint(0, 32, 2000), target.zeros(32, dtype=dtype)
    kernel[(1,)](keys, target.zeros(1, dtype=dtype) + 1, y, 2000)
    target.expect(y, keys.bincount())


@pytest.mark.parametrize(("size", "warps"), [(1, 1), (8, 1), (8, 4), (64, 8), (1024, 4)])
def test_an_element_that_many_threads_hold_is_updated_once(target, size, warps):
    @triton.jit
    def kernel(y, ends, rounds, N: tl.constexpr):
        i = tl.arange(0, N)
        buffer = tle.gpu.alloc([N], tl.int32, init_value=i)
        seen = tl.zeros([N, 16], tl.int32)
        for _ in range(rounds):
            seen += tl.atomic_add(tle.gpu.local_ptr(buffer), 10)[:, None]
        tl.store(y + i[:, None] * 16 + tl.arange(0, 16)[None, :], seen)
        tl.store(ends + i, buffer.load())

    y, ends, i = target.zeros(size, 16), target.zeros(size), torch.arange(size)
    kernel[(1,)](y, ends, 3, size, num_warps=warps)
    target.expect(y, (3 * i + 30)[:, None].expand(size, 16))
    target.expect(ends, i + 30)


def test_every_thread_sees_the_result_of_a_scalar_atomic(target):
    @triton.jit
    def kernel(y):
        cell = tle.gpu.local_ptr(tle.gpu.alloc([1], tl.int32, init_value=5), (0,))
        first = tl.atomic_add(cell, 2)
        second = tl.atomic_cas(cell, 7, 100)
        tl.store(y + tl.arange(0, 1024), first + 10 * second + 100 * tl.load(cell))

    y = target.zeros(1024)
    kernel[(1,)](y, num_warps=8)
    target.expect(y, [10075] * 1024)


def test_a_result_that_is_used_in_several_layouts_comes_from_one_atomic(target):
    """Triton's layout passes copy an elementwise op into each layout that wants its result."""

    @triton.jit
    def kernel(wide, narrow, turned, count):
        i = tl.arange(0, 1024)
        buffer = tle.gpu.alloc([1024], tl.int32, init_value=i)
        old = tl.atomic_add(tle.gpu.local_ptr(buffer), 1)
        tl.store(wide + i, old)
        tl.store(narrow + i, old.to(tl.int8))
        tl.store(turned + 1023 - i, old)
        tl.store(count, tl.sum(buffer.load() - i))

    wide, narrow = target.zeros(1024, dtype=torch.int64), target.zeros(1024, dtype=torch.int8)
    turned, count, i = target.zeros(1024), target.zeros(1), torch.arange(1024)
    kernel[(1,)](wide, narrow, turned, count)
    for actual, expected in ((wide, i), (narrow, i), (turned, i.flip(0)), (count, [1024])):
        target.expect(actual, expected)


def test_slots_claimed_by_one_loop_come_before_those_of_the_next(target):
    @triton.jit
    def kernel(x, y, count):
        counter = tle.gpu.local_ptr(tle.gpu.alloc([1], tl.int32, init_value=0), (0,)) + tl.zeros(
            [256], tl.int32
        )
        kept = tle.gpu.alloc([1024], tl.int32)
        for odd in tl.static_range(2):
            for start in range(0, count, 256):
                value = tl.load(x + start + tl.arange(0, 256))
                slot = tl.atomic_add(counter, 1, value % 2 == odd, sem="relaxed", scope="cta")
                tl.store(tle.gpu.local_ptr(kept, (slot,)), value, value % 2 == odd)
        tl.store(y + tl.arange(0, 1024), kept.load())

    y = target.zeros(2, 512)
    kernel[(1,)](target.randperm(1024), y, 1024, num_warps=8)
    target.expect(y.sort().values, torch.arange(1024).view(512, 2).T)


def test_unlike_atomics_keep_their_order(target):
    @triton.jit
    def kernel(y):
        i = tl.arange(0, 512)
        buffer = tle.gpu.alloc([512], tl.int32, init_value=0)
        tl.atomic_add(tle.gpu.local_ptr(buffer, (511 - i,)), 5)
        tl.atomic_max(tle.gpu.local_ptr(buffer, (i ^ 77,)), 3)
        tl.store(y + i, buffer.load())

    y = target.zeros(512)
    kernel[(1,)](y)
    target.expect(y, [5] * 512)


@pytest.mark.parametrize("sem", ["relaxed", "acquire", "release", "acq_rel"])
def test_orderings_on_a_manual_buffer(target, sem):
    @triton.jit
    def kernel(y, SEM: tl.constexpr):
        bins = tle.gpu.alloc([4], tl.int32, init_value=0, sync="manual")
        tl.debug_barrier()
        tl.atomic_add(tle.gpu.local_ptr(bins, (tl.arange(0, 512) % 4,)), 1, sem=SEM, scope="gpu")
        tl.debug_barrier()
        tl.store(y + tl.arange(0, 4), bins.load())

    y = target.zeros(4)
    kernel[(1,)](y, sem)
    target.expect(y, [128] * 4)
