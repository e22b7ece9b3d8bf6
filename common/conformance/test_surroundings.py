"""What lies around a buffer or a hint must not change its values: calls, loops and the types of literals."""

import pytest
import torch
import triton
import triton.experimental.tle.language as tle
import triton.language as tl

from tle_testing.kernels import places
from tle_testing.twin import skipping_tritons_own_failures


@triton.jit(noinline=True)
def total(x):
    return tl.sum(tl.load(x + tl.arange(0, 512)))


@triton.jit(noinline=True)
def twice_the_total(x):
    return total(x) + total(x)


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("hint", [False, True])
def test_a_callees_scratch_memory_spares_a_tile(target, hint, nested):
    @triton.jit
    def kernel(x, y, HINT: tl.constexpr, NESTED: tl.constexpr):
        i = tl.arange(0, 512)
        if HINT:
            staged = tle.load(x + i, is_async=True)
        else:
            tile = tle.gpu.alloc([512], tl.int32)
            tle.gpu.copy(x + i, tile, [512])
        extra = twice_the_total(x) if NESTED else total(x)
        tl.store(y + i, (staged if HINT else tile.load()) + extra)

    x, y = target.randint(0, 99, 512), target.zeros(512)
    kernel[(1,)](x, y, hint, nested)
    target.expect(y, x + x.sum() * (1 + nested))


@triton.jit(noinline=True)
def square(x, y):
    matrix = tl.load(x + places(64, 64))
    tl.store(y + places(64, 64), tl.dot(matrix, matrix))


@pytest.mark.parametrize("staged", [False, True])
def test_a_callees_dot_finds_its_factors_beside_a_buffer_of_any_size(target, staged):
    @triton.jit
    def kernel(x, y, STAGED: tl.constexpr):
        i = tl.arange(0, 64)
        odd = tle.gpu.alloc([8200], tl.float16, init_value=1)
        tile = tle.gpu.alloc([64], tl.float16)
        if STAGED:
            tle.gpu.copy(x + i, tile, [64])
        square(x, y)
        tl.store(y + 4096 + i, tile.load() if STAGED else tl.load(tle.gpu.local_ptr(odd, (i,))))

    x, y = target.randint(-3, 4, 64, 64, dtype=torch.float16), target.zeros(65, 64, dtype=torch.float32)
    with skipping_tritons_own_failures(lambda: kernel.warmup(x, y, staged, grid=(1,))):
        kernel[(1,)](x, y, staged)
    target.expect(y, torch.cat([x.float() @ x.float(), x[:1] if staged else x[:1] * 0 + 1]), 0)


@triton.jit(noinline=True)
def scanned_total(x):
    return tle.cumsum(tl.load(x + tl.arange(0, 16)))[1]


def test_all_threads_reach_a_call_together(target):
    @triton.jit
    def kernel(x, y):
        # One thread does each store, and LLVM would copy the call between them into that thread's branch.
        tl.store(y, scanned_total(x))
        tl.store(y + 1, scanned_total(x + 16))

    x, y = target.randint(0, 99, 2, 16), target.zeros(2)
    kernel[(1,)](x, y)
    target.expect(y, x.sum(1))


@pytest.mark.parametrize("scanned", [False, True])
def test_a_loop_carries_a_matrix_straight_from_a_buffer_or_a_scan(target, scanned):
    @triton.jit
    def kernel(x, n, SCANNED: tl.constexpr):
        values = tl.load(x + places(8, 4))
        carried = (
            tle.cumsum(values, 1)[0]
            if SCANNED
            else tle.gpu.alloc([8, 4], values.dtype, init_value=values).load()
        )
        for _ in range(n):
            carried = carried * 2 + values
        tl.store(x + places(8, 4), carried)

    x = target.randint(0, 9, 8, 4, dtype=torch.float32 if scanned else torch.int32)
    expected = (x.cumsum(1) - x if scanned else x) * 4 + x * 3
    kernel[(1,)](x, 2, scanned)
    target.expect(x, expected)


def test_an_atomic_that_adds_zero_commutes_with_other_adds(target):
    @triton.jit
    def kernel(x):
        i = tl.arange(0, 256)
        counts = tle.gpu.alloc([4], tl.int32, init_value=0)
        tl.atomic_add(tle.gpu.local_ptr(counts, (i % 4,)), tl.load(x + i))
        tl.atomic_add(tle.gpu.local_ptr(counts, (i // 64,)), 0)
        tl.store(x + tl.arange(0, 4), counts.load())

    kernel[(1,)](x := target.randint(1, 2, 256))
    target.expect(x[:4], [64] * 4)


@pytest.mark.parametrize("hint", ["is_async", "memory_space"])
def test_a_hint_does_not_move_a_load_above_the_last_iterations_store(target, hint):
    @triton.jit
    def kernel(x, steps, HINT: tl.constexpr):
        for step in range(steps):
            row = x + step * 512 + tl.arange(0, 512)
            value = tle.load(row, is_async=HINT == "is_async")
            value = tle.gpu.memory_space(value, "shared_memory" if HINT == "memory_space" else "register")
            tl.store(row + 512, value + 1)

    x = target.zeros(6, 512)
    compiled = kernel[(1,)](x, 5, hint)
    target.expect(x, torch.arange(6, device=x.device)[:, None].expand(6, 512))
    # An asynchronous copy that starts too early may still happen to read late.
    assert compiled is None or "async_copy" not in compiled.asm["ttgir"]


@triton.jit
def describe(buffer, y):
    tl.store(y, buffer.type.alloc_shape[0])
    tl.store(y + 1, buffer.type.layout.order[0])


def test_a_helper_sees_the_type_of_each_buffer(target):
    @triton.jit
    def kernel(y, TURNED: tl.constexpr):
        describe(tle.gpu.alloc([2, 64], tl.int32).slot(0), y)
        describe(tle.gpu.alloc([4, 64], tl.int32).slot(0), y + 2)
        describe(tle.gpu.alloc([4, 64], tl.int32, TURNED).slot(0), y + 4)

    y, ones = target.zeros(6), (1, 1)
    kernel[(1,)](y, tle.gpu.swizzled_shared_layout(1, 1, 1, (0, 1), ones, ones, ones, (0, 1)))
    target.expect(y, torch.tensor([2, 1, 4, 1, 4, 0], device=y.device))


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        *(("float64", 0.1), ("float8_e5m2", 0), ("bfloat16", 3), ("bfloat16", 0.1)),
        *((dtype, -0.0) for dtype in ("float8_e5m2", "float16", "bfloat16", "float32", "float64")),
    ],
)
def test_a_literal_takes_the_buffers_dtype(target, dtype, value):
    @triton.jit
    def kernel(y, n, VALUE: tl.constexpr):
        i = tl.arange(0, 32)
        buffer = tle.gpu.alloc([2, 32], y.dtype.element_ty, init_value=VALUE)
        buffer.slot(1).store(tl.load(y + 2080 + i))  # So that the fill has something to overwrite.
        tle.gpu.copy(y + 2048 + i, buffer.slot(1), [32], mask=i < 8, other=VALUE)
        tl.store(y + tl.arange(0, 64), buffer.reshape([64]).load())
        tile = tle.gpu.alloc([1024], y.dtype.element_ty)
        wide = tl.arange(0, 1024)
        tle.gpu.copy(y + 2048 + wide, tile, [1024], mask=wide < n, other=VALUE)
        tl.store(y + 64 + wide, tile.load())
        tl.store(y + 1088 + i, tle.load(y + 2048 + i, i < n, VALUE))

    y = target.bits(3072, dtype=getattr(torch, dtype))
    kernel[(1,)](y, 0, value)
    expected = torch.full([1120], value, dtype=torch.float64, device=y.device).to(y.dtype)
    expected[32:40] = y[2048:2056]
    target.expect(y[:1120].view(torch.uint8), expected.view(torch.uint8))
