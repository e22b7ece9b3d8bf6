"""`cumsum` against torch. Sums of small whole numbers are exact in any order."""

import math

import pytest
import torch

import tle_ops
from tle_ops._cumsum import plan as tuning


def reference(x, dim, exclusive, reverse):
    if reverse:
        return reference(x.flip(dim), dim, exclusive, False).flip(dim)
    sums = x.cumsum(dim, dtype=torch.float64 if x.is_floating_point() else None)
    if exclusive:
        sums = sums.roll(1, dim)
        sums.select(dim, 0).zero_()
    return sums.to(x.dtype) if x.is_floating_point() else sums


def check(x, dim=-1, exclusive=False, reverse=False):
    sums = tle_ops.cumsum(x, dim, exclusive, reverse)
    torch.testing.assert_close(sums, reference(x, dim, exclusive, reverse), rtol=0, atol=0, equal_nan=True)


def whole(*shape, device, dtype=torch.float32):
    return torch.randint(-3, 4, shape, device=device).to(dtype)


@pytest.fixture
def chains(retune):
    retune(tuning, THREADS=64, WORDS=4, STEPS=2, WINDOW=64, REACH=1)


@pytest.mark.parametrize(
    ("shape", "exclusive", "reverse"),
    [((5, 100), False, False), ((5, 4099), True, True), ((37, 19), True, False)],
    ids=str,
)
def test_rows(device, shape, exclusive, reverse):
    check(whole(*shape, device=device), -1, exclusive, reverse)


@pytest.mark.usefixtures("chains")
@pytest.mark.parametrize(
    ("shape", "exclusive", "reverse"), [((34_003,), False, False), ((3, 1027), False, True)]
)
def test_chains(device, shape, exclusive, reverse):
    """The vector has more links than a program looks back."""
    check(whole(*shape, device=device), -1, exclusive, reverse)


@pytest.mark.parametrize(("shape", "dim", "reverse"), [((3, 1030), 1, False), ((50, 20), 0, True)], ids=str)
def test_whole_lines_of_many_tiles(device, retune, shape, dim, reverse):
    retune(tuning, THREADS=64, WORDS=4, FILL=0)
    check(whole(*shape, device=device), dim, reverse=reverse)


def test_chains_of_integers(device):
    check(whole(2, 9003, device=device, dtype=torch.int32), reverse=True)
    check(whole(2, 35, device=device, dtype=torch.int32))


@pytest.mark.usefixtures("chains")
def test_chains_of_wide_sums_along_a_middle_dimension(device):
    check(torch.randint(-(2**62), 2**62, (2, 600, 3), device=device), 1, exclusive=True)


@pytest.mark.parametrize(
    "dtype", [torch.float16, torch.bfloat16, torch.float64, torch.bool, torch.uint8, torch.int32], ids=str
)
def test_dtypes(device, dtype):
    check(whole(2, 48, device=device, dtype=dtype))


def test_halves_are_added_in_float32(device):
    x = torch.ones(2, 48, dtype=torch.float16, device=device)
    x[:, 0] = 2048
    check(x)


def test_special_values(device):
    x = whole(5, 100, device=device)
    x[0, 50], x[1, 7], x[1, 60], x[2, 99], x[3] = math.inf, math.inf, -math.inf, math.nan, -0.0
    check(x)
    check(x, exclusive=True)
    assert torch.equal(tle_ops.cumsum(x, 1)[3].signbit().cpu(), x.cpu().cumsum(1)[3].signbit())


@pytest.mark.parametrize(
    ("view", "dim"),
    [
        (lambda x: x, 0),
        (lambda x: x[:, ::2, 1::2], 2),
        (lambda x: x.transpose(0, 1), 2),
        (lambda x: x[:, :1].expand(3, 5, 20), 1),
        (lambda x: x.flatten()[1:], 0),
    ],
    ids=["first", "sliced", "transposed", "expanded", "misaligned"],
)
def test_dimensions_and_strides(device, view, dim):
    check(view(whole(3, 4, 20, device=device)), dim)


@pytest.mark.parametrize("shape", [(0, 5), (3, 0), ()])
def test_empty_and_zero_dimensional(device, shape):
    x = torch.randn(shape, device=device)
    assert torch.equal(tle_ops.cumsum(x, -1), x.cumsum(-1))


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"dim": 2}, IndexError),
        ({"dim": 1.0}, TypeError),
        ({"x": [1.0]}, TypeError),
        ({"x": torch.ones(5).to_sparse()}, NotImplementedError),
        ({"x": torch.ones(5).to(torch.float8_e5m2)}, RuntimeError),
    ],
)
def test_bad_arguments(arguments, error):
    arguments = {"x": torch.ones(3, 5), "dim": 0, **arguments}
    with pytest.raises(error):
        torch.cumsum(*arguments.values())
    with pytest.raises(error, match=r"cumsum\(\): "):
        tle_ops.cumsum(**arguments)


@pytest.mark.gpu
@pytest.mark.parametrize(("exclusive", "reverse"), [(False, False), (True, True)])
@pytest.mark.parametrize(
    ("shape", "dim", "dtype"),
    [
        ((30_000_001,), 0, torch.float32),
        ((5_000_000,), 0, torch.int32),
        ((33, 50257), 1, torch.bfloat16),
        ((9001, 777), 1, torch.float16),
        ((100_003, 33), 1, torch.float32),
        ((100_003, 67), 1, torch.bfloat16),
        ((40_000, 100), 0, torch.float64),
        ((64, 300, 1024), 1, torch.float32),
        ((1000, 20_001), 1, torch.float32),
        ((3000, 4096), 0, torch.float32),
        ((300_000, 24), 0, torch.float32),
    ],
    ids=str,
)
def test_large(device, shape, dim, dtype, exclusive, reverse):
    check(whole(*shape, device=device, dtype=dtype), dim, exclusive, reverse)


@pytest.mark.gpu
def test_rounding_is_small_and_repeats(device):
    x = torch.rand(1 << 24, device=device)
    sums = tle_ops.cumsum(x, 0)
    torch.testing.assert_close(sums.double(), x.double().cumsum(0), rtol=2e-6, atol=0)
    assert all(torch.equal(tle_ops.cumsum(x, 0), sums) for _ in range(20))


@pytest.mark.gpu
@pytest.mark.parametrize("rows", [1, 1 << 17])
def test_more_than_2_31_elements(device, rows):
    x = torch.zeros(rows, (2**31 + 2**21) // rows, dtype=torch.float16, device=device)
    x[:, 0], x[:, -2] = 1, 2
    sums = tle_ops.cumsum(x, 1)
    assert (sums[:, :-2] == 1).all() and (sums[:, -2:] == 3).all()
