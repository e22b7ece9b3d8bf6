"""Faults that were reported against FlagTree, FlagGems or Triton. Each test keeps the right value."""

import time

import pytest
import torch
import triton
import triton.experimental.tle.language as tle
import triton.language as tl

from tle_testing.errors import refused


@pytest.mark.parametrize("warps", [4, 8])
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.float16, 0.1), (torch.bfloat16, 1e-4)]
)
def test_a_float_cumsum_adds_numbers_not_bit_patterns(target, dtype, tolerance, warps):
    @triton.jit
    def kernel(x, y):
        exclusive, total = tle.cumsum(tl.load(x + tl.arange(0, 1024)))
        tl.store(y + tl.arange(0, 1024), exclusive)
        tl.store(y + 1024, total)

    x, y = target.randn(1024, dtype=dtype), target.zeros(1025, dtype=torch.float32)
    kernel[(1,)](x, y, num_warps=warps)
    target.expect(y, torch.nn.functional.pad(x.double().cumsum(0), (1, 0)), tolerance)


def test_a_buffer_reached_only_by_offsets_survives_a_reduction(target):
    """FlagTree 836."""

    @triton.jit
    def kernel(x, y):
        i = tl.arange(0, 1024)
        base = tle.gpu.local_ptr(tle.gpu.alloc([1024], tl.int32, nv_mma_shared_layout=False), (0,))
        tl.store(base + i, tl.load(x + i))
        largest = tl.max(tl.load(x + i))
        tl.store(y + i, tl.load(base + 1023 - i) + largest)

    x, y = target.randperm(1024), target.zeros(1024)
    kernel[(1,)](x, y)
    target.expect(y, x.flip(0) + 1023)


@triton.jit(noinline=True)
def scan_out_of_line(x, y):
    i = tl.arange(0, 1024)
    exclusive, total = tle.cumsum(tl.load(x + i))
    tl.store(y + i, exclusive + total + tl.cumsum(tl.load(x + i)))


def test_scans_in_a_noinline_helper_leave_the_callers_buffer_alone(target):
    """FlagTree 854."""

    @triton.jit
    def kernel(x, y, kept):
        i = tl.arange(0, 1024)
        buffer = tle.gpu.alloc([1024], tl.int32, init_value=i)
        scan_out_of_line(x, y)
        scan_out_of_line(x, y + 1024)
        tl.store(kept + i, tl.load(tle.gpu.local_ptr(buffer, (1023 - i,))))

    x, y, kept = target.randint(0, 9, 1024), target.zeros(2, 1024), target.zeros(1024)
    kernel[(1,)](x, y, kept)
    target.expect(kept, torch.arange(1024).flip(0))
    target.expect(y, (2 * x.cumsum(0) - x + x.sum()).expand(2, 1024))


@triton.jit(noinline=True)
def sum_out_of_line(x, y):
    tl.store(y, tl.sum(tl.load(x + tl.arange(0, 512))))


def test_reductions_in_a_helper_and_its_caller_take_turns(target):
    @triton.jit
    def kernel(x, y):
        i = tl.arange(0, 512)
        buffer = tle.gpu.alloc([512], tl.int32, init_value=i)
        tl.store(y, tl.max(tl.load(x + i)))
        sum_out_of_line(x, y + 1)
        tl.store(y + 2, tl.min(tl.load(x + i) + buffer.load()))

    x, y = target.randperm(512), target.zeros(3)
    kernel[(1,)](x, y)
    target.expect(y, [511, 511 * 256, int((x.cpu() + torch.arange(512)).min())])


def test_a_buffer_survives_a_histogram(target):
    """FlagTree 1152."""

    @triton.jit
    def kernel(x, keys, y, counts):
        i = tl.arange(0, 4096)
        pointers = tle.gpu.local_ptr(tle.gpu.alloc([4096], tl.float32))
        tl.store(pointers, tl.load(x + i))
        tl.store(counts + tl.arange(0, 64), tl.histogram(tl.load(keys + i), 64))
        tl.store(y + i, tl.load(pointers))

    x, keys, counts = target.randn(4096), target.randint(0, 64, 4096), target.zeros(64)
    y = torch.empty_like(x)
    kernel[(1,)](x, keys, y, counts, num_warps=8)
    target.expect(y, x)
    target.expect(counts, keys.bincount())


@pytest.mark.parametrize("size", [32, 128, 256])
def test_a_scalar_pointer_plus_offsets_with_few_elements_a_thread(target, size):
    """FlagTree 1152, and 972: on HIP such a store became a buffer op, which writes global memory."""

    @triton.jit
    def kernel(x, y, N: tl.constexpr):
        i = tl.arange(0, N)
        base = tle.gpu.local_ptr(tle.gpu.alloc([N], tl.float32), (0,))
        tl.store(base + i, tl.load(x + i))
        tl.store(y + i, tl.load(base + i))

    x = target.randn(size)
    y = torch.empty_like(x)
    kernel[(1,)](x, y, size)
    target.expect(y, x)


def test_indices_that_depend_on_a_loop_variable(target):
    """FlagTree 1152."""

    @triton.jit
    def kernel(x, y, steps):
        i = tl.arange(0, 256)
        buffer = tle.gpu.alloc([256], tl.int32, init_value=tl.load(x + i))
        for step in range(steps):
            tl.store(y + step * 256 + i, tl.load(tle.gpu.local_ptr(buffer, ((i + step) % 256,))))

    x, y = target.randperm(256), target.zeros(5, 256)
    kernel[(1,)](x, y, 5)
    target.expect(y, torch.stack([x.roll(-step) for step in range(5)]))


def test_masked_lanes_hold_other(target):
    """FlagTree 1152."""

    @triton.jit
    def kernel(y):
        i = tl.arange(0, 512)
        buffer = tle.gpu.alloc([512], tl.int32, init_value=i)
        tl.store(y + i, tl.load(tle.gpu.local_ptr(buffer), mask=i % 3 == 0, other=-7))

    y, i = target.zeros(512), torch.arange(512)
    kernel[(1,)](y)
    target.expect(y, torch.where(i % 3 == 0, i, -7))


@triton.jit
def last_element(buffer):
    return tl.load(tle.gpu.local_ptr(buffer, (buffer.shape[0] - 1,)))


@triton.jit(noinline=True)
def last_element_out_of_line(buffer):
    return last_element(buffer)


@pytest.mark.parametrize("inline", [True, False])
def test_a_callee_reads_what_its_caller_wrote(target, inline):
    """FlagTree 1152: a buffer could not be passed. Triton 11326: the read was not ordered."""

    @triton.jit
    def kernel(y, INLINE: tl.constexpr):
        i = tl.arange(0, 1024)
        buffer = tle.gpu.alloc([1024], tl.int32, init_value=i)
        if INLINE:
            tl.store(y + i, i + last_element(buffer))
        else:
            tl.store(y + i, i + last_element_out_of_line(buffer))

    y = target.zeros(1024)
    kernel[(1,)](y, inline, num_warps=8)
    target.expect(y, torch.arange(1024) + 1023)


def test_an_atomic_on_a_local_pointer_counts(target):
    """FlagTree 1152."""

    @triton.jit
    def kernel(y):
        bins = tle.gpu.alloc([8], tl.int32, init_value=0)
        tl.atomic_add(tle.gpu.local_ptr(bins, (tl.arange(0, 64) % 8,)), 1)
        tl.store(y + tl.arange(0, 8), bins.load())

    y = target.zeros(8)
    kernel[(1,)](y)
    target.expect(y, [8] * 8)


@pytest.mark.parametrize("half", [32, 1024])
def test_glu_from_both_halves_of_a_row(target, half):
    """FlagTree 829."""

    @triton.jit
    def kernel(x, y, HALF: tl.constexpr):
        row = tl.load(x + tl.program_id(0) * 2 * HALF + tl.arange(0, 2 * HALF))
        value = tle.extract_tile(row, index=[0], tile_shape=[HALF])
        gate = tle.extract_tile(row, index=[1], tile_shape=[HALF])
        tl.store(y + tl.program_id(0) * HALF + tl.arange(0, HALF), value * tl.sigmoid(gate))

    x, y = target.randn(3, 2 * half), target.zeros(3, half, dtype=torch.float32)
    kernel[(3,)](x, y, half)
    target.expect(y, torch.nn.functional.glu(x), tolerance=1e-5)


def test_an_alias_sees_a_write_through_its_buffer(target):
    """FlagTree 826."""

    @triton.jit
    def kernel(x, y):
        i = tl.arange(0, 1024)
        buffer = tle.gpu.alloc([2048], tl.float32)
        alias = tle.gpu.alloc([1024], tl.int32, alias=buffer, alias_offset_bytes=2048)
        buffer.store(tl.load(x + tl.arange(0, 2048)))
        tl.store(y + i, tl.load(tle.gpu.local_ptr(alias, (1023 - i,))))

    x, y = target.randn(2048), target.zeros(1024)
    kernel[(1,)](x, y)
    target.expect(y, x[512:1536].flip(0).view(torch.int32))


@pytest.mark.compiler
@pytest.mark.parametrize("fault", ["positive sizes", "shared memory"])
def test_a_kernel_that_cannot_be_lowered_fails_at_once_on_every_retry(target, fault):
    """FlagTree 727, FlagGems 4427."""

    @triton.jit
    def kernel(y, FAULT: tl.constexpr):
        i = tl.arange(0, 256)
        buffer = tle.gpu.alloc([1 << 20], tl.int32)
        for step in tl.static_range(200):
            tl.store(tle.gpu.local_ptr(buffer, (i + step,)), tl.sum(i * step))
        if FAULT == "positive sizes":
            tle.gpu.alloc([0], tl.int32)
        tl.store(y, tl.load(tle.gpu.local_ptr(buffer, (0,))))

    seconds = []
    for _ in range(4):
        start = time.process_time()
        with refused(fault, kind=Exception):
            kernel[(1,)](target.zeros(1), fault)
        seconds.append(time.process_time() - start)
    assert min(seconds[1:]) < seconds[0] / 10


@pytest.mark.compiler
def test_too_many_warps_name_the_limit_and_the_way_out(target):
    @triton.jit
    def kernel(y):
        tl.store(y, tle.cumsum(tl.arange(0, 2048))[1])

    with pytest.raises(triton.OutOfResources, match=rf"limit: 1024\b.*num_warps={1024 // target.lanes} "):
        kernel[(1,)](target.zeros(1), num_warps=2048 // target.lanes)
