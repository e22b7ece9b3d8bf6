"""`sort`, `topk` and `select` at random sizes, on every kind of data, against torch."""

import random

import pytest
import torch
import triton

from tle_testing.collectives import check_select, check_sort, check_topk
from tle_testing.ordering import DATA, values_of

QUICK_BATCH = 3
DTYPES = [torch.float16, torch.bfloat16, torch.float32, torch.float32, torch.float64]
DTYPES += [getattr(torch, f"{sign}int{bits}") for bits in (8, 16, 32, 64) for sign in ("", "u")]


def test_a_builtin_agrees_with_torch(target, seed):
    source = random.Random(seed)
    dtype, warps, largest = source.choice(DTYPES), source.choice([1, 2, 4, 4, 8]), source.random() < 0.6
    size = min(warps * target.lanes << source.randint(0, 6) >> source.choice([0, 0, 4]), 8192)
    length = size >> source.choice([0, 0, source.randrange(size.bit_length())])
    shape, dim = source.choice([((size // length, length), 1), ((length, size // length), 0)])
    k, ordered = source.randint(1, 1 << source.randint(0, 9)), source.random() < 0.6
    expected, stride = source.choice([None, 100, 4096, 30_000]), source.choice([1, 1, 1, 2])
    masked = source.random() < 0.5
    print(f"{dtype=} {warps=} {largest=} {shape=} {dim=} {k=} {ordered=} {expected=} {stride=} {masked=}")
    try:
        for kind in DATA:
            if seed % 3 == 0:
                check_sort(target, values_of(target, kind, shape, dtype), dim, largest, None, warps)
            elif seed % 3 == 1:
                mask = (target.randint(0, source.choice([2, 50]), *shape) == 0).int() if masked else None
                x = values_of(target, kind, shape, dtype)
                check_topk(target, x, min(k, length + 1), dim, largest, mask, ordered, warps)
            else:
                start, count = source.randrange(20), source.randrange(2 << source.randint(0, 14))
                x = values_of(target, kind, (start + count * stride,), dtype)
                check_select(target, x, start, k, largest, ordered, expected, stride, warps=warps)
    except triton.OutOfResources as error:
        pytest.skip(f"too large for this GPU: {error}")
