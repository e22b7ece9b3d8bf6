"""`bincount` against torch."""

import pytest
import torch

import tle_ops
from tle_ops._bincount import launch as tuning


def check(x, bins):
    keys = x.cpu().long()
    expected = torch.bincount(keys[(keys >= 0) & (keys < bins)], minlength=bins)
    torch.testing.assert_close(tle_ops.bincount(x, bins), expected.to(x.device))


@pytest.fixture(autouse=True)
def small_programs(request, retune):
    if not request.node.get_closest_marker("gpu"):
        retune(tuning, THREADS=64)


@pytest.mark.parametrize("bins", [1, 100, 256])
def test_keys_outside_the_bins_are_ignored(device, bins):
    check(torch.randint(-20, 300, (5003,), dtype=torch.int32, device=device), bins)


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8, torch.int64, torch.uint32], ids=str)
def test_dtypes(device, dtype):
    keys = torch.randint(-128, 256, (1500,)) + (torch.randint(0, 2, (1500,)) << 32)
    check(keys.to(dtype).to(device), 200)


def test_bins_in_slices(device):
    check(torch.randint(-5, 33_100, (34_000,), dtype=torch.int32, device=device), 33_000)


def test_more_bins_than_keys(device):
    keys = torch.randint(-3, 1_000_010, (700,), device=device)
    runs = keys.repeat_interleave(torch.randint(1, 5, (700,), device=device))
    check(torch.cat([runs, torch.zeros(1500, dtype=torch.int64, device=device), keys + 2**32]), 1_000_000)


@pytest.mark.parametrize("bins", [50, 5000])
def test_strided_input(device, bins):
    check(torch.randint(0, 50, (4000,), dtype=torch.int32, device=device)[1::3], bins)


@pytest.mark.parametrize(("length", "bins"), [(0, 5), (5, 0)])
def test_empty(device, length, bins):
    check(torch.ones(length, dtype=torch.int32, device=device), bins)


@pytest.mark.parametrize(
    ("x", "bins", "error"),
    [
        (torch.ones(3), 2, RuntimeError),
        (torch.ones(3, 2, dtype=torch.int32), 2, RuntimeError),
        (torch.ones(3, dtype=torch.int32), -1, RuntimeError),
        (torch.ones(3, dtype=torch.int32), 2.0, TypeError),
        ([1, 2], 2, TypeError),
    ],
)
def test_bad_arguments(x, bins, error):
    with pytest.raises(error):
        torch.bincount(x, minlength=bins)
    with pytest.raises(error, match=r"bincount\(\): "):
        tle_ops.bincount(x, bins)


@pytest.mark.gpu
@pytest.mark.parametrize("bins", [256, 5000, 50257, 3_000_000])
def test_large(device, bins):
    check(torch.randint(-9, bins + 9, (10_000_019,), dtype=torch.int32, device=device), bins)


@pytest.mark.gpu
def test_a_count_above_2_32(device):
    x = torch.full((2**32 + 77,), 3, dtype=torch.uint8, device=device)
    x[-1] = 1
    assert tle_ops.bincount(x, 4).tolist() == [0, 1, 0, 2**32 + 76]
