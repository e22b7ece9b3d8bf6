"""Kernels of one `sort`, `topk` or `select`, and the checks of their results."""

import torch
import triton
import triton.experimental.tle.language as tle
import triton.language as tl

from tle_testing.ordering import best, gathered, sort_order


@triton.jit
def tile(pointer, SHAPE: tl.constexpr, SIZE: tl.constexpr):
    return tl.reshape(tl.load(pointer + tl.arange(0, SIZE)), SHAPE)


@triton.jit
def put(pointer, x):
    tl.static_assert(x.dtype == pointer.dtype.element_ty)
    tl.store(pointer + tl.arange(0, x.numel), tl.ravel(x))


@triton.jit
def sort(
    x,
    values,
    SHAPE: tl.constexpr,
    SIZE: tl.constexpr,
    DIM: tl.constexpr,
    DESCENDING: tl.constexpr,
    BITS: tl.constexpr,
):
    keys, moved = tle.sort(tile(x, SHAPE, SIZE), tile(values, SHAPE, SIZE), DIM, DESCENDING, BITS)
    tl.store(x + tl.arange(0, SIZE), tl.ravel(keys))
    put(values, moved)


def check_sort(target, x, dim=-1, descending=False, bits=None, warps=4, payload=torch.int32):
    values = target.bits(*x.shape, dtype=payload)
    order = sort_order(x if bits is None else x.long() & (1 << bits) - 1, dim, descending)
    expected = gathered(x, dim, order), gathered(values, dim, order)
    sort[(1,)](x, values, tuple(x.shape), x.numel(), dim, descending, bits, num_warps=warps)
    target.expect(x, expected[0])
    target.expect(values, expected[1])


@triton.jit
def topk(
    x,
    masks,
    values,
    indices,
    k,
    SHAPE: tl.constexpr,
    SIZE: tl.constexpr,
    DIM: tl.constexpr,
    K: tl.constexpr,
    LARGEST: tl.constexpr,
    SORTED: tl.constexpr,
):
    mask = None if masks is None else tile(masks, SHAPE, SIZE) != 0
    if k is None:
        found = tle.topk(tile(x, SHAPE, SIZE), K, DIM, LARGEST, mask, sorted=SORTED)
    else:
        found = tle.topk(tile(x, SHAPE, SIZE), tl.load(k), DIM, LARGEST, mask, sorted=SORTED, max_k=K)
    put(values, found[0])
    put(indices, found[1])


def check_topk(target, x, most, dim=-1, largest=True, mask=None, sorted=True, warps=4, k=None):
    room = triton.next_power_of_2(most)
    expected = best(x, most if k is None else min(k, most), room, dim, largest, mask, sorted)
    values, indices = (target.zeros(*expected[0].shape, dtype=dtype) for dtype in (x.dtype, torch.int32))
    k = None if k is None else target.zeros(1) + k
    constants = tuple(x.shape), x.numel(), dim, most, largest, sorted
    topk[(1,)](x, mask, values, indices, k, *constants, num_warps=warps)
    target.expect(indices, expected[1])
    target.expect(values, expected[0])


@triton.jit(do_not_specialize=["start", "length"])
def select(
    x,
    start,
    length,
    values,
    indices,
    stride,
    K: tl.constexpr,
    LARGEST: tl.constexpr,
    SORTED: tl.constexpr,
    EXPECTED: tl.constexpr,
):
    length = length.to(indices.dtype.element_ty)
    found = tle.select(x + start, length, K, LARGEST, sorted=SORTED, stride=stride, expected_length=EXPECTED)
    put(values, found[0])
    put(indices, found[1])


def check_select(target, x, start, k, largest, sorted, expected, stride, index=torch.int32, warps=1):
    """The row ends where `x` does."""
    row, room = x[start::stride], triton.next_power_of_2(k)
    values, indices = target.zeros(room, dtype=x.dtype), target.zeros(room, dtype=index)
    select[(1,)](x, start, len(row), values, indices, stride, k, largest, sorted, expected, num_warps=warps)
    wanted = best(row, k, room, 0, largest, None, sorted)
    target.expect(indices, wanted[1])
    target.expect(values, wanted[0])
