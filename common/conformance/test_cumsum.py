"""The exclusive scan."""

import math

import pytest
import torch
import triton
import triton.experimental.tle.language as tle
import triton.language as tl


@triton.jit
def scan(
    x,
    y,
    totals,
    SHAPE: tl.constexpr,
    SIZE: tl.constexpr,
    AXIS: tl.constexpr,
    REVERSE: tl.constexpr,
    DTYPE: tl.constexpr,
):
    i = tl.arange(0, SIZE)
    exclusive, total = tle.cumsum(tl.reshape(tl.load(x + i), SHAPE), AXIS, REVERSE, DTYPE)
    tl.static_assert(exclusive.dtype == y.dtype.element_ty)
    tl.static_assert(total.dtype == y.dtype.element_ty)
    tl.store(y + i, tl.reshape(exclusive, [SIZE]))
    if len(SHAPE) == 1:
        tl.store(totals, total)
    else:
        tl.store(totals + tl.arange(0, total.numel), tl.reshape(total, [total.numel]))


def check(target, x, axis=0, reverse=False, result=None, dtype=None, warps=4):
    """The inputs are such that every order of addition gives the same sums."""
    y = torch.empty_like(x, dtype=result or x.dtype)
    totals = torch.empty_like(y.select(axis, 0)).contiguous()
    scan[(1,)](x, y, totals, tuple(x.shape), x.numel(), axis, reverse, dtype, num_warps=warps)
    exact = x.cpu().to(torch.float64 if x.is_floating_point() else torch.int64)
    exact = exact.flip(axis) if reverse else exact
    sums = torch.cat([torch.zeros_like(exact.narrow(axis, 0, 1)), exact], axis).cumsum(axis)
    exclusive = sums.narrow(axis, 0, x.shape[axis])
    target.expect(y, exclusive.flip(axis) if reverse else exclusive)
    target.expect(totals, sums.select(axis, -1))


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(("size", "warps"), [(1, 4), (8, 1), (64, 4), (256, 8), (4096, 2), (2048, 16)])
def test_vectors(target, size, warps, reverse):
    check(target, target.randint(-99, 99, size), reverse=reverse, warps=warps)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [((16, 64), 0), ((16, 64), -1), ((2, 1024), 1), ((256, 2), 0), ((4, 8, 16), 1), ((2, 4, 8, 4), 0)],
)
def test_any_rank_and_axis(target, shape, axis, reverse):
    check(target, target.randint(-99, 99, *shape), axis, reverse, warps=8)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    ("given", "result"),
    [
        ("bool", "uint32"),
        ("int8", "int32"),
        ("uint8", "uint32"),
        ("int16", "int32"),
        ("uint32", "uint32"),
        ("int64", "int64"),
        ("float8_e5m2", "float32"),
        ("float16", "float16"),
        ("bfloat16", "float32"),
        ("float32", "float32"),
        ("float64", "float64"),
    ],
)
def test_result_types(target, given, result, reverse):
    given = getattr(torch, given)
    x = target.randint(-2 if given.is_signed else 0, 3, 512, dtype=torch.int64)
    x = x * (1 << 40) + x if given is torch.int64 else x
    check(target, x.to(given), reverse=reverse, result=getattr(torch, result), warps=8)


@pytest.mark.parametrize(
    ("given", "result", "dtype"),
    [
        (torch.int32, torch.int64, tl.int64),
        (torch.int32, torch.int8, tl.int8),
        (torch.int16, torch.float32, tl.float32),
    ],
)
def test_an_explicit_dtype(target, given, result, dtype):
    limit = 1 << 30 if result is torch.int64 else 99
    check(target, target.randint(0, limit, 256, dtype=given), result=result, dtype=dtype)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("outlier", [1e30, math.inf])
def test_an_element_never_enters_its_own_sum(target, outlier, reverse):
    """Inclusive minus the input would give 0 or NaN at the outlier."""
    x = target.randint(1, 4, 1024, dtype=torch.float32)
    x[300] = outlier
    check(target, x, reverse=reverse)


def test_a_scalar(target):
    @triton.jit
    def kernel(y, value):
        exclusive, total = tle.exclusive_cumsum(value)
        tl.store(y, exclusive)
        tl.store(y + 1, total)

    y = target.zeros(2) - 1
    kernel[(1,)](y, 7)
    target.expect(y, [0, 7])


def test_a_running_total_carries_a_scan_across_blocks(target):
    @triton.jit
    def kernel(x, y, count):
        carry = 0
        for start in range(0, count, 512):
            i = start + tl.arange(0, 512)
            exclusive, total = tle.cumsum(tl.load(x + i))
            tl.store(y + i, exclusive + carry)
            carry += total

    x, y = target.randint(0, 9, 2048), target.zeros(2048)
    kernel[(1,)](x, y, 2048)
    target.expect(y, x.cumsum(0) - x)


@pytest.mark.parametrize("axis", [0, 1])
def test_the_result_of_a_dot(target, axis):
    @triton.jit
    def kernel(x, y, totals, AXIS: tl.constexpr):
        places = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
        exclusive, total = tle.cumsum(tl.dot(tl.load(x + places), tl.load(x + places)), AXIS)
        tl.store(y + places, exclusive)
        tl.store(totals + tl.arange(0, 64), total)

    x = target.randint(-2, 3, 64, 64, dtype=torch.float16)
    y, totals = target.zeros(64, 64, dtype=torch.float32), target.zeros(64, dtype=torch.float32)
    kernel[(1,)](x, y, totals, axis)
    product = x.float() @ x.float()
    target.expect(y, product.cumsum(axis) - product, tolerance=0)
    target.expect(totals, product.sum(axis), tolerance=0)


@pytest.mark.parametrize("depth", [1, 4])
def test_the_total_of_a_total(target, depth):
    @triton.jit
    def kernel(x, y, DEPTH: tl.constexpr):
        values = tl.load(x + tl.arange(0, 128)[:, None] + 128 * tl.arange(0, 4 * DEPTH)[None, :])
        partial = tle.cumsum(tl.reshape(values, 128, 4, DEPTH), axis=1)[1]
        tl.store(y + tl.arange(0, 128), tle.cumsum(partial, axis=1)[1])

    x, y = target.randint(0, 99, 4 * depth, 128), target.zeros(128)
    kernel[(1,)](x, y, depth)
    target.expect(y, x.sum(0))


@triton.jit
def scan_of_halves(x, y):
    """Each level keeps its axis at size 1, so the encodings are larger than the tensors."""
    totals = tl.sum(tl.reshape(tl.load(x + tl.arange(0, 2048)), 1, 16, 128), 2)
    totals = tl.reshape(totals, 1, 2, 2, 2, 2, 1, 1)
    for level in tl.static_range(4):
        first, totals = tle.cumsum(totals, 4 - level)
        totals = tl.expand_dims(totals, 4 - level)
        tl.store(y + level, tl.sum(first))
    tl.store(y + 4, tl.sum(totals))


def test_only_axes_of_size_one_follow(target):
    x = target.randint(-99, 99, 2048)
    scan_of_halves[(1,)](x, y := x.new_empty(5))
    halves = [x.cpu().view(-1, 2, 128 << level)[:, 0].sum() for level in range(4)]
    target.expect(y, torch.stack([*halves, x.cpu().sum()]))
