"""`cumsum` against torch. Sums of small whole numbers are exact in any order."""

import functools
import itertools
import math

import pytest
import torch
import triton

import tle_ops
from tle_ops import _device, _launch
from tle_ops._cumsum import launch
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


def weights(*shape, device, dtype=torch.float32):
    """Not negative, and mostly zero or too small to change a sum, so that rounding decides the order."""
    scales = torch.tensor([0, 0, 0, 0, 2**-60, 2**-24, 2**-12, 1], dtype=torch.float64)
    x = torch.rand(shape, dtype=torch.float64) * scales[torch.randint(8, shape)]
    x[..., 300:900] *= 2**-30
    return x.to(dtype).to(device)


def check_rises(x, exclusive=False, reverse=False, stable=False):
    sums = tle_ops.cumsum(x, -1, exclusive, reverse, stable=stable)
    assert ((sums.flip(-1) if reverse else sums).diff() >= 0).all()
    error = {torch.float32: 2e-6, torch.float64: 1e-12}.get(x.dtype, torch.finfo(x.dtype).eps)
    torch.testing.assert_close(sums, reference(x, -1, exclusive, reverse), rtol=error, atol=0)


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


def test_many_short_rows(device, retune):
    retune(tuning, FEW=0)
    check(whole(37, 19, device=device))
    check(whole(5, 100, device=device), reverse=True)


@pytest.mark.parametrize(
    ("shape", "dtype", "exclusive", "reverse", "fill"),
    [
        ((9, 131), torch.float32, False, False, 0),
        ((3, 1030), torch.float32, True, True, 0),
        ((2, 1031), torch.float64, False, True, 0),
        ((17_003,), torch.float32, False, False, 1),
        ((3, 4099), torch.float32, True, True, 1),
        ((2, 2051), torch.float64, True, False, 1),
        ((2, 2051), torch.float16, False, False, 1),
    ],
    ids=str,
)
def test_sums_of_weights_never_fall(device, retune, shape, dtype, exclusive, reverse, fill):
    """With a `fill` of 1, these few rows take chains."""
    retune(tuning, THREADS=64, WORDS=4, WINDOW=64, REACH=1, FILL=fill)
    check_rises(weights(*shape, device=device, dtype=dtype), exclusive, reverse)


@pytest.mark.usefixtures("chains")
def test_chains_keep_special_values_and_what_comes_before_them(device):
    x = whole(4, 1027, device=device).abs()
    x[0, 300], x[1, 300], x[2, 300], x[3, 300] = math.inf, -math.inf, math.nan, -(2**20)
    check(x)


@pytest.mark.parametrize(("length", "window"), [(131, 64), (1028, 64), (1031, 64), (1028, 2), (1031, 2)])
def test_a_stable_row_does_not_depend_on_its_batch(device, retune, length, window):
    """Within a window the batch is scanned whole, and the row by a chain. The copy is not aligned."""
    retune(tuning, THREADS=64, WORDS=8, WINDOW=window, REACH=1, FILL=0, FEW=1, STEPS=1)
    x = torch.randn(3, length, device=device)
    sums, copy = tle_ops.cumsum(x, 1, stable=True), torch.cat([x[0, :1], x[1]])[1:]
    torch.testing.assert_close(sums, reference(x, 1, False, False), rtol=0, atol=1e-4)
    retune(tuning, FILL=1)
    assert torch.equal(tle_ops.cumsum(x[1].clone(), 0, stable=True), sums[1])
    torch.use_deterministic_algorithms(True)
    try:
        assert torch.equal(tle_ops.cumsum(copy, 0), sums[1])
    finally:
        torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize(
    ("source", "dtype"),
    [
        (torch.float16, torch.float32),
        (torch.float32, torch.float16),
        (torch.float32, torch.int32),
        (torch.int32, torch.int8),
        (torch.bool, torch.float64),
    ],
    ids=str,
)
@pytest.mark.usefixtures("chains")
def test_values_are_cast_to_dtype_first(device, source, dtype):
    """float16 drops the fractions, and the sums overflow int8."""
    x = (whole(2, 1027, device=device).clamp(min=-1) * (1 + 2**-12)).to(source)
    assert torch.equal(tle_ops.cumsum(x, 1, dtype=dtype), x.to(dtype).double().cumsum(1).long().to(dtype))


OUTS = {
    "new": lambda memory: torch.empty_like(memory[1:]),
    "wider": lambda memory: torch.empty_like(memory[1:], dtype=torch.float64),
    "itself": lambda memory: memory[1:],
    "overlapping": lambda memory: memory[:-1],
    "misaligned": lambda memory: memory.new_empty(3 * 132 + 1)[1:].view(3, 132),
    "transposed": lambda memory: memory.new_empty(132, 3).T,
}


@pytest.mark.parametrize("name", OUTS)
def test_out(device, name):
    memory = whole(4, 132, device=device)
    x, out = memory[1:], OUTS[name](memory)
    expected, version = x.cumsum(1, dtype=out.dtype), out._version
    assert tle_ops.cumsum(x, 1, out=out) is out
    assert torch.equal(out, expected) and out._version > version


@pytest.mark.usefixtures("chains")
@pytest.mark.parametrize(("shape", "dim"), [((3, 1027), 1), ((5, 19), 1), ((7, 3), 0)], ids=str)
def test_in_place(device, shape, dim):
    x = whole(*shape, device=device)
    expected = x.cumsum(dim)
    assert torch.equal(tle_ops.cumsum(x, dim, out=x), expected)


@pytest.mark.usefixtures("one_target")
def test_options_under_transforms(device):
    x = whole(3, 8, device=device, dtype=torch.float16)

    def results(cumsum, compile):
        def wide(x):
            return cumsum(x, -1, dtype=torch.float32)

        def through_out(x):
            return cumsum(x, -1, out=torch.empty_like(x, dtype=torch.float32))

        leaf = x.clone().requires_grad_()
        return (
            torch.autograd.grad(compile(wide)(leaf).sum(), leaf),
            compile(through_out)(x),
            torch.vmap(wide)(x),
            torch.func.jvp(wide, (x,), (x,)),
        )

    ours = functools.partial(tle_ops.cumsum, stable=True)
    compile = functools.partial(torch.compile, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(results(ours, compile), results(torch.cumsum, lambda f: f), rtol=0, atol=0)


@pytest.mark.usefixtures("one_target")
def test_integer_sums_of_floats_have_no_derivative(device):
    x, counted = whole(8, device=device), functools.partial(tle_ops.cumsum, dim=0, dtype=torch.int32)
    assert not counted(x.clone().requires_grad_()).requires_grad
    assert torch.equal(torch.func.jvp(lambda x: counted(x) * x, (x,), (x,))[1], x.cumsum(0) * x)


@pytest.mark.compiler
@pytest.mark.usefixtures("one_target")
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int32], ids=str)
def test_a_decode_loop_needs_few_kernels(device, monkeypatch, dtype):
    """Counts the keys that Triton would compile, with its specialisation on integers."""
    driver, keys = triton.runtime.driver.active, set()
    bind = launch.scan.device_caches[driver.get_current_device()][-1]
    x = torch.empty(16, dtype=dtype, device=device)

    def record(kernel, programs, warps, *arguments, **options):
        keys.add(str((bind(x, x, None, *arguments)[1], warps, options)))

    monkeypatch.setattr(launch, "Launch", record)
    monkeypatch.setattr(launch, "describe", lambda *_: _device.Device(processors=132, shared_bytes=227 << 10))
    lengths = {*range(1, 70), *((1 << power) + step for power in range(6, 18) for step in range(-17, 18))}
    kinds = _launch.kind_of(x), None, x.cumsum(0).dtype
    for rows, length in itertools.product((1, 2, 3, 16, 17, 64, 128, 197, 255, 256), lengths):
        problem = (length, 1), (rows, length), 1, False, False, False, False
        launch.prepare.__wrapped__(driver, x.device, *kinds, *problem)
    assert 0 < len(keys) <= 16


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


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"dtype": "float32"}, TypeError),
        ({"dtype": torch.bool}, RuntimeError),
        ({"stable": 1}, TypeError),
        ({"out": [0.0]}, TypeError),
        ({"out": torch.ones(4)}, RuntimeError),
        ({"out": torch.ones(5), "dtype": torch.float64}, RuntimeError),
    ],
)
def test_bad_options(arguments, error):
    with pytest.raises(error, match=r"cumsum\(\): "):
        tle_ops.cumsum(torch.ones(5), 0, **arguments)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64], ids=str)
@pytest.mark.parametrize(
    "shape", [(5_000_001,), (3, 151_936), (256, 50257), (9001, 777), (100_003, 33)], ids=str
)
def test_large_sums_of_weights_never_fall(device, shape, dtype):
    x = weights(*shape, device=device, dtype=dtype)
    check_rises(x)
    check_rises(x, exclusive=True, reverse=True)
    check_rises(x, stable=True)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("length", [33, 512, 4099, 8192, 50257, 151_936, 1_040_000, 2_200_000])
def test_large_stable_rows_do_not_depend_on_their_batch(device, length, dtype):
    x = torch.randn(528, length, dtype=dtype, device=device)
    sums = tle_ops.cumsum(x, 1, stable=True)
    for rows in (slice(1, 2), slice(3, 10), slice(2, 258)):
        assert torch.equal(tle_ops.cumsum(x[rows], 1, stable=True), sums[rows])
    assert torch.equal(tle_ops.cumsum(x, 1, out=x, stable=True), sums)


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
