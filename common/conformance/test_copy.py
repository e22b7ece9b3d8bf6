"""Copies between buffers and global memory, and the hints that leave values alone."""

import pytest
import torch
import triton
import triton.experimental.tle.language as tle
import triton.language as tl
from triton.experimental.tle.language.gpu import pipeline
from triton.tools.tensor_descriptor import TensorDescriptor


@pytest.mark.parametrize("other", [None, -1.5])
def test_masked_off_elements_are_overwritten_on_the_way_in_and_skipped_on_the_way_out(target, other):
    @triton.jit
    def kernel(x, y, rows, OTHER: tl.constexpr):
        row, column = tl.arange(0, 32)[:, None], tl.arange(0, 64)[None, :]
        buffer = tle.gpu.alloc([32, 64], tl.float32, init_value=9.0)
        tle.gpu.copy(x + row * 64 + column, buffer, [32, 64], mask=row < rows, other=OTHER)
        tle.gpu.copy(buffer, y + column * 32 + row, [32, 64], mask=column < 50)

    x, y = target.randn(20, 64), target.zeros(64, 32, dtype=torch.float32) + 3
    kernel[(1,)](x, y, 20, other)
    expected = torch.full_like(y, other or 0)
    expected[:, :20], expected[50:] = x.T, 3
    target.expect(y, expected)


@pytest.mark.parametrize("dtype", [torch.int8, torch.int16])
def test_a_negative_fill_of_narrow_integers(target, dtype):
    @triton.jit
    def kernel(x, y):
        i = tl.arange(0, 2048)
        buffer = tle.gpu.alloc([2048], x.dtype.element_ty)
        tle.gpu.copy(x + i, buffer, [2048], mask=i < 16, other=-100)
        tl.store(y + i, buffer.load())
        tl.store(y + 2048 + i, tle.load(x + i, i < 16, -100))

    x, y = target.randint(-99, 99, 16, dtype=dtype), target.zeros(2, 2048, dtype=dtype)
    kernel[(1,)](x, y)
    target.expect(y, torch.nn.functional.pad(x, (0, 2032), value=-100).expand(2, -1))


def test_shape_and_offsets_do_not_crop_a_copy_through_pointers(target):
    @triton.jit
    def kernel(x, y):
        buffer = tle.gpu.alloc([256], tl.int32)
        tle.gpu.copy(x + tl.arange(0, 256), buffer, [16], [3])
        tle.gpu.copy(buffer, y + 255 - tl.arange(0, 256), [16])

    x, y = target.randperm(256), target.zeros(256)
    kernel[(1,)](x, y)
    target.expect(y, x.flip(0))


@triton.jit
def double_blocks(source, destination):
    corner = [tl.program_id(0) * 32, tl.program_id(1) * 32]
    buffer = tle.gpu.alloc([32, 32], tl.float32)
    tle.gpu.copy(source, buffer, [32, 32], corner)
    buffer.store(2 * buffer.load())
    tle.gpu.copy(buffer, destination, [32, 32], corner)


def test_descriptors_from_the_host(target):
    x = target.randn(50, 48)
    y = torch.zeros_like(x)
    double_blocks[(2, 2)](*(TensorDescriptor.from_tensor(tensor, [32, 32]) for tensor in (x, y)))
    target.expect(y, 2 * x)


def test_descriptors_made_in_the_kernel(target):
    @triton.jit
    def kernel(x, y):
        double_blocks(
            tl.make_tensor_descriptor(x, [50, 48], [48, 1], [32, 32]),
            tl.make_tensor_descriptor(y, [50, 48], [48, 1], [32, 32]),
        )

    triton.set_allocator(lambda size, alignment, stream: target.zeros(size, dtype=torch.int8))
    x = target.randn(50, 48)
    y = torch.zeros_like(x)
    kernel[(2, 2)](x, y)
    target.expect(y, 2 * x)


@pytest.mark.parametrize("is_async", [False, True])
def test_hints(target, is_async):
    @triton.jit
    def kernel(x, y, ASYNC: tl.constexpr):
        i = tl.arange(0, 256)
        values = tle.load(x + i, mask=i < 200, other=4.0, eviction_policy="evict_first", is_async=ASYNC)
        values = tle.gpu.memory_space(tle.gpu.memory_space(values, "shared_memory"), "register")
        tl.store(y + i, tle.gpu.storage_kind(values, tle.gpu.storage_kind.smem))

    x, y = target.randn(200), target.zeros(256, dtype=torch.float32)
    kernel[(1,)](x, y, is_async)
    target.expect(y, torch.cat([x, torch.full_like(x[:56], 4)]))


def test_loop_iterators(target):
    @triton.jit
    def kernel(y, end):
        buffer = tle.gpu.alloc([1], tl.int32, init_value=0)
        for i in pipeline(1, end, 3, num_stages=2, loop_unroll_factor=2):
            buffer.store(buffer.load() + i)
        for i in tle.range(end, 0, -1, reorder=True):
            buffer.store(buffer.load() + 100 * i)
        tl.store(y + tl.arange(0, 1), buffer.load())

    y = target.zeros(1)
    kernel[(1,)](y, 14)
    target.expect(y, [sum(range(1, 14, 3)) + 100 * sum(range(15))])


@pytest.mark.parametrize("masked", [False, True])
def test_a_halo_is_copied_through_the_next_powers_of_two(target, masked):
    @triton.jit
    def kernel(x, y, z, MASKED: tl.constexpr):
        row, column = tl.arange(0, 8)[:, None], tl.arange(0, 64)[None, :]
        halos = tle.gpu.alloc([2, 6, 34], tl.float32, init_value=9.0)
        if MASKED:
            tle.gpu.copy(x + row * 34 + column, halos.slot(0), [6, 34], mask=column > 0, other=-1.0)
        else:
            tle.gpu.copy(x + row * 34 + column, halos.slot(0), [6, 34])
        inner = (tl.arange(0, 4)[:, None] + 1, tl.arange(0, 32)[None, :] + 1)
        tl.store(z + tl.arange(0, 128), tl.ravel(tl.load(tle.gpu.local_ptr(halos.slot(0), inner))))
        for slot in tl.static_range(2):
            pointers = y + (slot * 8 + row) * 64 + column
            tle.gpu.copy(halos.slot(slot), pointers, [6, 34], mask=row != 2 if MASKED else None)

    x, y = target.randn(6, 34), target.zeros(2, 8, 64, dtype=torch.float32)
    kernel[(1,)](x, y, z := target.zeros(4, 32, dtype=torch.float32), masked)
    target.expect(z, x[1:5, 1:33])
    expected = torch.zeros_like(y)
    expected[0, :6, :34], expected[1, :6, :34] = x, 9
    if masked:
        expected[0, :6, 0], expected[:, 2] = -1, 0
    target.expect(y, expected)
