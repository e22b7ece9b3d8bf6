"""Buffers: allocation, views, and their travels through helpers and control flow."""

import pytest
import torch
import triton
import triton.experimental.tle.language as tle
import triton.language as tl
from triton.experimental.tle.language.gpu import smem
from triton.experimental.tle.language.gpu.types import nv_mma_shared_layout, swizzled_shared_layout

from tle_testing.kernels import places
from triton_tle._triton import RELEASE

DTYPES = ["bool", "int8", "uint8", "int16", "int32", "int64"]
DTYPES += ["float16", "bfloat16", "float32", "float64", "float8_e5m2"]


@triton.jit
def reverse(x, y, N: tl.constexpr):
    i = tl.arange(0, N)
    buffer = tle.gpu.alloc([N], dtype=x.dtype.element_ty, scope=smem, nv_mma_shared_layout=False)
    tl.store(tle.gpu.local_ptr(buffer), tl.load(x + i))
    tl.store(y + i, tl.load(tle.gpu.local_ptr(buffer, (N - 1 - i,))))


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype(target, dtype):
    x = target.bits(2048, dtype=getattr(torch, dtype))
    y = torch.empty_like(x)
    reverse[(1,)](x, y, 2048)
    target.expect(y.view(torch.uint8), x.view(torch.uint8).view(2048, -1).flip(0).flatten())


@pytest.mark.parametrize(("size", "warps"), [(1, 4), (16, 1), (64, 8), (1024, 16)])
def test_any_size_for_any_warps(target, size, warps):
    x = target.randn(size)
    y = torch.empty_like(x)
    reverse[(1,)](x, y, size, num_warps=warps)
    target.expect(y, x.flip(0))


def test_programs_have_their_own_buffers(target):
    @triton.jit
    def kernel(y):
        buffer = tle.gpu.alloc([128], tl.int32, init_value=tl.program_id(0))
        tl.store(y + tl.program_id(0), tl.sum(buffer.load()))

    y = target.zeros(300)
    kernel[(300,)](y)
    target.expect(y, torch.arange(300) * 128)


@pytest.mark.parametrize("layout", ["mma", "plain", "mma object", "swizzled object"])
def test_layouts_do_not_change_results(target, layout):
    @triton.jit
    def kernel(x, y, LAYOUT: tl.constexpr):
        if LAYOUT == "mma object":
            buffer = tle.gpu.alloc(
                [32, 64], tl.float16, nv_mma_shared_layout.make_default([32, 64], tl.float16)
            )
        elif LAYOUT == "swizzled object":
            chosen = swizzled_shared_layout(8, 1, 8, [1, 0], [1, 1], [1, 1], [1, 1], [1, 0])
            buffer = tle.gpu.alloc((32, 64), tl.float16, layout=chosen, alignment_bytes=1024)
        else:
            buffer = tle.gpu.alloc([32, 64], tl.float16, nv_mma_shared_layout=LAYOUT == "mma")
        buffer.store(tl.load(x + places(32, 64)))
        pointers = tle.gpu.local_ptr(buffer, (tl.arange(0, 32)[None, :], tl.arange(0, 64)[:, None]))
        tl.store(y + places(64, 32), tl.load(pointers))

    x, y = target.randn(32, 64, dtype=torch.float16), target.zeros(64, 32, dtype=torch.float16)
    kernel[(1,)](x, y, layout)
    target.expect(y, x.T)


def test_attributes(target):
    @triton.jit
    def kernel(y):
        ring = tle.gpu.alloc([3, 48, 32], tl.float16)
        stage = ring.slot(1)
        tl.static_assert(stage.dtype == tl.float16)
        tl.static_assert(stage.type.element_ty == tl.float16)
        tl.static_assert(stage.type.storage == tle.gpu.smem)
        tl.store(y, ring.shape[0])
        tl.store(y + 1, stage.shape[0])
        tl.store(y + 2, stage.type.shape[1])
        tl.store(y + 3, len(stage.type.alloc_shape))
        tl.store(y + 4, tl.sum(tl.full(stage.shape, 1, tl.int32)))

    y = target.zeros(5)
    kernel[(1,)](y)
    target.expect(y, [3, 64, 32, 3, 2048])


def test_alignment(target):
    @triton.jit
    def kernel(y):
        first = tle.gpu.alloc([1000], tl.int8, init_value=1)
        aligned = tle.gpu.alloc([4], tl.int8, alignment_bytes=512, init_value=2)
        tl.store(y, tle.gpu.local_ptr(aligned, (0,)).to(tl.int64) % 512)
        tl.store(y + 1, tl.load(tle.gpu.local_ptr(first, (999,))) + tl.sum(aligned.load()))

    y = target.zeros(2)
    kernel[(1,)](y)
    target.expect(y, [0, 9])


def test_a_length_that_is_no_power_of_two(target):
    @triton.jit
    def kernel(x, y):
        i = tl.arange(0, 128)
        buffer = tle.gpu.alloc([100], tl.float32, nv_mma_shared_layout=False)
        guard = tle.gpu.alloc([28], tl.float32, init_value=7.0)
        tl.store(tle.gpu.local_ptr(buffer, (i,)), tl.load(x + i), mask=i < 100)
        rest = tl.load(tle.gpu.local_ptr(guard, (i - 100,)), mask=i >= 100)
        tl.store(y + i, tl.load(tle.gpu.local_ptr(buffer, (99 - i,)), mask=i < 100, other=rest))

    x = target.randn(128)
    y = torch.empty_like(x)
    kernel[(1,)](x, y)
    target.expect(y, torch.cat([x[:100].flip(0), torch.full_like(x[100:], 7)]))


def test_one_matrix_fills_every_stage(target):
    @triton.jit
    def kernel(x, y):
        ring = tle.gpu.alloc([3, 16, 16], tl.float32, init_value=tl.load(x + places(16, 16)))
        for stage in range(3):
            tl.store(y + stage * 256 + places(16, 16), tl.trans(ring.slot(stage).load()))

    x, y = target.randn(16, 16), target.zeros(3, 16, 16, dtype=torch.float32)
    kernel[(1,)](x, y)
    target.expect(y, x.T.expand(3, 16, 16))


def test_views(target):
    @triton.jit
    def kernel(x, y, start):
        buffer = tle.gpu.alloc([512], tl.int32, init_value=tl.load(x + tl.arange(0, 512)))
        cube = buffer.reshape([2, 8, 32])
        window = cube.slot(1).subslice(start, 8).subslice(2, 4, dim=0)
        window.store(-window.load())
        cube.slot(0).slot(start - 3).store(0)
        tl.store(y + tl.arange(0, 512), buffer.load())

    x, y = target.randint(1, 99, 2, 8, 32), target.zeros(2, 8, 32)
    kernel[(1,)](x, y, 5)
    x[1, 2:6, 5:13] *= -1
    x[0, 2] = 0
    target.expect(y, x)


def test_an_alias_reinterprets_bytes_from_an_offset(target):
    @triton.jit
    def kernel(x, y):
        words = tle.gpu.alloc([256], tl.int32, init_value=tl.load(x + tl.arange(0, 256)))
        halves = tle.gpu.alloc([8, 16], tl.int16, alias=words, alias_offset_bytes=130)
        tl.store(y + places(8, 16), halves.load())

    x, y = target.bits(256, dtype=torch.int32), target.zeros(128, dtype=torch.int16)
    kernel[(1,)](x, y)
    target.expect(y, x.view(torch.int16)[65:193])


@triton.jit
def rotate(source, destination):
    i = tl.arange(0, source.shape[0])
    destination.store(tl.load(tle.gpu.local_ptr(source, ((i + 1) % source.shape[0],))))


@triton.jit(noinline=True)
def rotate_out_of_line(source, destination):
    rotate(source, destination)


@pytest.mark.parametrize("loop", ["static", "for", "while", "noinline"])
def test_buffers_swap_in_loops(target, loop):
    @triton.jit
    def kernel(x, y, steps, LOOP: tl.constexpr):
        front = tle.gpu.alloc([512], tl.int32, init_value=tl.load(x + tl.arange(0, 512)))
        back = tle.gpu.alloc([512], tl.int32)
        if LOOP == "static":
            for _ in tl.static_range(5):
                rotate(front, back)
                front, back = back, front
        elif LOOP == "while":
            while steps > 0:
                rotate(front, back)
                front, back = back, front
                steps -= 1
        else:
            for _ in range(steps):
                if LOOP == "noinline":
                    rotate_out_of_line(front, back)
                else:
                    rotate(front, back)
                front, back = back, front
        tl.store(y + tl.arange(0, 512), front.load())

    x, y = target.randperm(512), target.zeros(512)
    kernel[(1,)](x, y, 5, loop)
    target.expect(y, x.roll(-5))


def test_a_branch_chooses_the_buffer(target):
    @triton.jit
    def kernel(y):
        i = tl.arange(0, 256)
        if tl.program_id(0) == 2:
            return
        even = tle.gpu.alloc([256], tl.int32, init_value=i)
        if tl.program_id(0) == 0:
            chosen = even
        else:
            chosen = tle.gpu.alloc([256], tl.int32, init_value=-i)
        tl.store(y + tl.program_id(0) * 256 + i, tl.load(tle.gpu.local_ptr(chosen, (255 - i,))))

    y, down = target.zeros(3, 256), torch.arange(256).flip(0)
    kernel[(3,)](y)
    target.expect(y, torch.stack([down, -down, 0 * down]))


@triton.jit(noinline=True)
def own_buffer(seed):
    i = tl.arange(0, 512)
    mine = tle.gpu.alloc([512], tl.int32, init_value=i * seed)
    return tl.load(tle.gpu.local_ptr(mine, (511,)))


@triton.jit
def add_unless_odd(pair, step):
    if step % 2 == 1:
        return
    i = tl.arange(0, 512)
    tl.atomic_add(tle.gpu.local_ptr(pair[0], (511 - i,)), i + own_buffer(step))


def test_helpers_allocate_and_return_early(target):
    @triton.jit
    def kernel(y, steps):
        i = tl.arange(0, 512)
        sums = tle.gpu.alloc([512], tl.int32, init_value=0)
        for step in range(steps):
            add_unless_odd((sums, step), step)
        tl.store(y + i, sums.load())

    y = target.zeros(512)
    kernel[(1,)](y, 5)
    target.expect(y, 3 * torch.arange(512).flip(0) + 511 * 6)


@tl.core._aggregate
class Stack:
    items: tle.gpu.buffered_tensor

    @(triton.constexpr_function if RELEASE >= (3, 6) else tl.core.builtin)
    def __init__(self, items, _semantic=None):
        self.items = items


@pytest.mark.compiler
def test_an_aggregate_holds_a_buffer(target):
    @triton.jit
    def kernel(y, steps):
        stack = Stack(tle.gpu.alloc([64], tl.int32, init_value=tl.arange(0, 64)))
        for _ in range(steps):
            rotate(stack.items, stack.items)
        tl.store(y + tl.arange(0, 64), stack.items.load())

    y = target.zeros(64)
    kernel[(1,)](y, 3)
    target.expect(y, torch.arange(64).roll(-3))


def test_manual_synchronisation(target):
    @triton.jit
    def kernel(x, y):
        i = tl.arange(0, 1024)
        buffer = tle.gpu.alloc([1024], tl.float32, sync="manual")
        buffer.store(tl.load(x + i))
        tl.debug_barrier()
        tl.store(y + i, tl.load(tle.gpu.local_ptr(buffer, (1023 - i,))))

    x = target.randn(1024)
    y = torch.empty_like(x)
    kernel[(1,)](x, y)
    target.expect(y, x.flip(0))


def test_buffers_that_are_used_in_turn_fit_where_all_at_once_would_not(target):
    @triton.jit
    def kernel(x, y):
        i = tl.arange(0, 1024)
        values = tl.load(x + i)
        for step in tl.static_range(9):
            large = tle.gpu.alloc([8192], tl.int32)
            tl.store(tle.gpu.local_ptr(large, (i * 8,)), values + step)
            values = tl.load(tle.gpu.local_ptr(large, ((1023 - i) * 8,)))
        tl.store(y + i, values)

    x, y = target.randperm(1024), target.zeros(1024)
    kernel[(1,)](x, y)
    target.expect(y, x.flip(0) + 36)
