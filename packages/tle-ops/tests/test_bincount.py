"""`bincount` against torch."""

import pytest
import torch

import tle_ops
from tle_ops._bincount import launch as tuning


def check(x, bins, weights=None):
    """Weights must be small whole numbers, whose sums are exact in any order."""
    keys = x.cpu().long()
    kept = (keys >= 0) & (keys < bins)
    expected = torch.bincount(keys[kept], None if weights is None else weights.cpu()[kept], minlength=bins)
    found = tle_ops.bincount(x, bins, weights)
    torch.testing.assert_close(found, expected.to(x.device), rtol=0, atol=0, equal_nan=True)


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


@pytest.mark.parametrize(
    ("length", "bins", "dtype"),
    [(300, 100, torch.int32), (30, 100, torch.int32), (300, 200, torch.int8), (30, 200, torch.int8)],
    ids=str,
)
def test_a_lone_program_writes_every_bin(device, length, bins, dtype):
    """Deterministic mode fills new tensors with the largest integer. int8 reaches only 128 of the bins."""
    torch.use_deterministic_algorithms(True)
    try:
        check(torch.randint(0, 20, (length,), dtype=dtype, device=device), bins)
    finally:
        torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize(("length", "bins"), [(700, 100), (70, 100), (1100, 5000)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64, torch.bool], ids=str)
def test_weights(device, length, bins, dtype):
    x = torch.randint(-5, 110, (length,), dtype=torch.int32, device=device)
    check(x, bins, torch.randint(-3, 3, (2 * length,), device=device).to(dtype)[::2])


def test_weights_that_are_not_finite_stay_in_their_bins(device):
    x, weights = (
        torch.arange(700, dtype=torch.int32, device=device) % 110,
        torch.ones(1400, device=device)[::2],
    )
    weights[3], weights[4], weights[105] = torch.nan, -torch.inf, torch.nan
    check(x, 100, weights)


@pytest.mark.usefixtures("one_target")
def test_weights_under_transforms(device):
    x = torch.tensor([2, -1, 0, 2, 7], device=device)
    weights, matrix = torch.randn(5, device=device), (x == torch.arange(3, device=device)[:, None]).float()

    def sums(weights):
        return tle_ops.bincount(x, 3, weights)

    for jacobian in (torch.func.jacrev, torch.func.jacfwd):
        assert torch.equal(jacobian(sums)(weights), matrix)
    compiled = torch.compile(sums, fullgraph=True, dynamic=True, backend="aot_eager")(
        weights.requires_grad_()
    )
    torch.testing.assert_close(compiled, matrix @ weights)
    assert torch.equal(torch.autograd.grad(compiled.sum(), weights)[0], matrix.sum(0))


@pytest.mark.usefixtures("one_target")
def test_deterministic_mode_allows_only_exact_sums(device):
    x = torch.arange(5, device=device)
    check(x, 5, x.float())
    try:
        torch.use_deterministic_algorithms(True)
        check(x, 5, x.int())
        for dtype in (torch.float32, torch.int64):
            with pytest.raises(RuntimeError, match="does not have a deterministic implementation"):
                tle_ops.bincount(x, 5, x.to(dtype))
        torch.use_deterministic_algorithms(True, warn_only=True)
        for _ in range(2):
            with pytest.warns(UserWarning, match="does not have a deterministic implementation"):
                check(x, 5, x.float())
    finally:
        torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize(
    ("weights", "error"),
    [
        ([1.0, 2.0], TypeError),
        (torch.ones(3), RuntimeError),
        (torch.ones(2, dtype=torch.complex64), RuntimeError),
    ],
)
def test_bad_weights(weights, error):
    with pytest.raises(error, match=r"bincount\(\): weights"):
        tle_ops.bincount(torch.arange(2), 2, weights)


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
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.int32], ids=str)
@pytest.mark.parametrize("bins", [256, 50257, 3_000_000])
def test_large_with_weights(device, bins, dtype):
    x = torch.randint(-9, bins + 9, (10_000_019,), dtype=torch.int32, device=device)
    check(x, bins, torch.randint_like(x, -3, 4).to(dtype))


@pytest.mark.gpu
def test_a_count_above_2_32(device):
    x = torch.full((2**32 + 77,), 3, dtype=torch.uint8, device=device)
    x[-1] = 1
    assert tle_ops.bincount(x, 4).tolist() == [0, 1, 0, 2**32 + 76]
