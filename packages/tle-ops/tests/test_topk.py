"""`topk` against torch. Cases share shapes where they can, because each new plan costs a compilation."""

import math

import pytest
import torch

import tle_ops
from tle_ops._device import Device
from tle_ops._topk import plan as tuning

BITS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def check(x, k, dim=-1, largest=True, sorted=True):
    """The values are torch's, and are bit for bit those at the indices, which are distinct."""
    values, indices = tle_ops.topk(x, k, dim, largest, sorted)
    expected = torch.topk(x, k, dim, largest).values
    assert (indices.shape, indices.dtype, indices.device) == (expected.shape, torch.int64, x.device)
    assert ((indices >= 0) & (indices < x.shape[dim])).all()
    assert (indices.sort(dim).values.diff(dim=dim) > 0).all()
    bits = BITS[x.itemsize]
    assert torch.equal(values.view(bits), x.view(bits).gather(dim, indices))
    if not sorted:
        values = torch.topk(values, k, dim, largest).values
    torch.testing.assert_close(values, expected, rtol=0, atol=0, equal_nan=True)


def any_bits(*shape, dtype):
    return torch.randint(0, 256, (*shape[:-1], shape[-1] * dtype.itemsize), dtype=torch.uint8).view(dtype)


def scattered(row, count, value):
    return row.index_fill(0, torch.randperm(len(row))[:count], value)


def hard_rows(length, k, dtype=torch.float32):
    """Rows that defeat the cheap bound, crowd one bin, or tie at the k-th value."""
    noise, places = torch.randn(length), torch.arange(length)
    masked = torch.full((length,), -math.inf)
    rows = [
        noise,
        noise.sort().values,
        torch.full((length,), 1.5),
        masked,
        scattered(masked, k // 2, 1.0),
        torch.where(torch.rand(length) < 2 * k / length, noise, masked),
        scattered(scattered(noise, k // 3, math.nan), k // 3, math.inf),
        scattered(scattered(noise, length // 2, math.nan), length // 8, -math.nan),
        scattered(torch.where(noise < 0, -0.0, 0.0), k // 2, 1e-42),
        noise.round(),
        scattered(1 + places % 1000 * 2.0**-23, 1, 1e30),
        torch.where(places % 128 < 4, noise + 100, noise),
    ]
    return torch.stack(rows).to(dtype)


def plan_of(x, k):
    return tuning.plan_select(*x.shape, k, x.itemsize, True, Device())


@pytest.mark.parametrize(
    ("length", "k", "largest", "sorted"), [(256, 8, True, True), (1024, 100, False, False)]
)
def test_short_rows(device, retune, length, k, largest, sorted):
    retune(tuning, FEW_LENGTH=0)
    x = hard_rows(length, k)
    assert plan_of(x, k)[1] == 0
    check((x if largest else -x).to(device), k, largest=largest, sorted=sorted)


def test_sampled_rows(device, retune):
    retune(tuning, SAMPLE_BYTES=1024, MIN_SHARE=16)
    x = hard_rows(2040, 100)[[0, 2, 4, 5, 6]]
    sampled = torch.arange(2040) % 128 < 32
    x = torch.cat([x, torch.stack([x[0] + 10 * sampled, x[0] - 10 * sampled])])
    assert plan_of(x, 100)[0].sample.spread == 4
    check(x.to(device), 100)


@pytest.mark.parametrize(
    ("length", "dtype", "sorted"), [(1000, torch.float16, True), (515, torch.float32, False)], ids=str
)
def test_long_rows(device, retune, length, dtype, sorted):
    retune(tuning, DIRECT_BYTES=1024, DIRECT_RATIO=32)
    x = hard_rows(length, 12, dtype)[:: 1 if sorted else 3]
    assert plan_of(x, 12)[1] == 1
    check(x.to(device), 12, sorted=sorted)


def test_several_levels_and_wide_indices(device, retune):
    retune(tuning, DIRECT_BYTES=1024, LEVEL_VALUES=64, WIDE_LENGTH=1024)
    x = hard_rows(9000, 7, torch.float16)[[0, 1, 4]]
    plan, levels = plan_of(x, 7)
    assert plan.wide and levels == 2
    check(x.to(device), 7, largest=False)


def test_k_beyond_shared_memory(device, retune):
    retune(tuning, MAX_K=64, TILE=512, HELD_WORDS=0)
    x = hard_rows(1300, 1100)[[4, 6]].to(device)
    assert plan_of(x, 1100) is None
    check(x, 1100)
    check(x[1:2], 1300, sorted=False)


def test_k_beyond_shared_memory_along_a_middle_dimension(device, retune):
    retune(tuning, MAX_K=64, TILE=512)
    check(any_bits(1, 300, 2, dtype=torch.int64).to(device), 200, dim=1, largest=False)


def check_windows(x, k, sorted=True):
    """Row by row, in turn: whole, unaligned, short, exactly k, empty and inverted windows."""
    length = x.shape[1]
    spans = [(-5, length + 5), (3, length - 2), (length - k // 2, length), (9, 9 + k), (7, 7), (length, 1)]
    spans = [spans[row % len(spans)] for row in range(len(x))]
    starts, ends = torch.tensor(spans, dtype=torch.int32, device=x.device).T
    results = tle_ops.topk(x, k, sorted=sorted, starts=starts, ends=ends)
    for row, values, indices, (start, end) in zip(x, *results, spans, strict=True):
        window = row[max(start, 0) : end].cpu()
        found = min(k, len(window))
        assert (indices[found:] == -1).all() and (values[found:] == -math.inf).all()
        values, indices = values[:found], indices[:found]
        assert ((indices >= max(start, 0)) & (indices < end)).all() and len(indices.unique()) == found
        assert torch.equal(values.view(BITS[x.itemsize]), row[indices].view(BITS[x.itemsize]))
        values = values.cpu() if sorted else values.cpu().topk(found).values
        torch.testing.assert_close(values, window.topk(found).values, rtol=0, atol=0, equal_nan=True)


def window_rows(length, k, device):
    """The best values lie just outside the windows."""
    x = hard_rows(length, k)[[0, 0, 0, 0, 0, 0, 2, 4, 3, 5]]
    x[:, [2, 8, 9 + k, length - k // 2 - 1, length - 2]] = 1e9
    return x.to(device)


def test_windows_of_sampled_rows(device, retune):
    retune(tuning, SAMPLE_BYTES=1024, MIN_SHARE=8)
    x = window_rows(512, 40, device)
    assert plan_of(x, 40)[0].sample
    check_windows(x, 40, sorted=False)


def test_windows_of_long_rows(device, retune):
    retune(tuning, DIRECT_BYTES=1024, DIRECT_RATIO=32, LEVEL_VALUES=64)
    x = window_rows(4096, 6, device)
    assert plan_of(x, 6)[1] == 2
    check_windows(x[[0, 1, 2, 3, 4, 5, 6, 8]], 6)


def test_programs_that_take_their_own_maxima(device, retune):
    retune(tuning, DIRECT_BYTES=1024, DIRECT_RATIO=32, OWN_ROWS=0, OWN_LOADS=256)
    x = window_rows(2576, 6, device)
    assert plan_of(x, 6)[0].maxima
    check_windows(x, 6)


def test_windows_with_k_beyond_shared_memory(device, retune):
    retune(tuning, MAX_K=64, TILE=512)
    check_windows(window_rows(700, 600, device)[[0, 7, 8, 3, 4]], 600)


def test_rows_held_in_registers(device):
    assert tuning.plan_held(10, 520, 130, 4, True, Device(), True)
    check_windows(window_rows(520, 130, device), 130, sorted=False)
    x = hard_rows(300, 200, torch.bfloat16)[2:10].view(2, 4, 300).transpose(1, 2)
    check(x.to(device), 200, dim=1, largest=False, sorted=False)


def test_few_rows_are_held_for_a_small_k(device):
    assert tuning.plan_held(1, 256, 5, 4, True, Device(processors=1), False)
    for row in hard_rows(256, 5)[[0, 2, 4, 6], None]:
        check(row.to(device), 5, sorted=False)


def test_ends_alone_along_a_middle_dimension(device):
    x, ends = torch.randn(2, 9, 2, device=device), torch.tensor([[9, 4], [3, 8]], device=device)
    masked = x.masked_fill(torch.arange(9, device=device)[:, None] >= ends[:, None], math.inf)
    torch.testing.assert_close(tle_ops.topk(x, 3, 1, False, ends=ends), masked.topk(3, 1, False))


@pytest.mark.parametrize(
    ("starts", "error"), [(0, TypeError), (torch.zeros(3), RuntimeError), (torch.arange(5), RuntimeError)]
)
def test_bad_windows(starts, error):
    with pytest.raises(error, match=r"topk\(\): starts must be"):
        tle_ops.topk(torch.ones(3, 5), 2, starts=starts)


def on_gpu(*values):
    return [pytest.param(value, marks=pytest.mark.gpu) for value in values]


@pytest.mark.parametrize(
    "dtype",
    [
        torch.float16,
        torch.bfloat16,
        torch.float64,
        torch.int8,
        torch.int64,
        *on_gpu(torch.uint8, torch.int16, torch.int32),
    ],
    ids=str,
)
def test_dtypes(device, dtype):
    x = any_bits(3, 208, dtype=dtype)
    limits = torch.finfo(dtype) if dtype.is_floating_point else torch.iinfo(dtype)
    x[1, 3:], x[2, ::2] = limits.min, limits.max
    if dtype.is_floating_point:
        x = torch.cat([x, hard_rows(208, 8, dtype)[[6, 8]]])
    check(x.to(device), 8)


def test_unsigned_values_above_the_signed_range(device):
    x = any_bits(2, 256, dtype=torch.uint32)
    values, indices = tle_ops.topk(x.to(device), 8, largest=False)
    expected = torch.topk(x.long(), 8, largest=False)
    assert torch.equal(values.cpu().long(), expected.values)
    assert torch.equal(indices.cpu(), expected.indices)


@pytest.mark.parametrize("k", [0, 1, 3, 4, 7, *on_gpu(2, 5, 6)])
def test_every_k(device, k):
    check(torch.randn(1, 7, device=device).round(), k)


@pytest.mark.parametrize("dim", [1, *on_gpu(0, -1)])
def test_any_dimension(device, dim):
    check(torch.randn(3, 2, 3, device=device), 2, dim)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[:, ::2, 1:15:2],
        lambda x: x[:, :, :3].permute(2, 0, 1),
        lambda x: x[:, :2, :1].expand(2, 2, 7),
        lambda x: x.transpose(0, 1),
        lambda x: x.flatten()[1:17],
    ],
    ids=["sliced", "permuted", "expanded", "transposed", "misaligned"],
)
def test_strided_input(device, view):
    check(view(torch.randn(2, 4, 16, device=device)), 3)


def test_repeated_call(device):
    """Later calls reuse the first one's launches, which must not assume its alignment."""
    x = torch.randn(3 * 256, device=device)
    for start in (0, 256, 1, 258):
        check(x[start : start + 256].view(1, 256), 8)


def test_negated_view(device):
    x = torch.randn(3, 7, dtype=torch.complex64, device=device).conj().imag
    assert x.is_neg()
    assert torch.equal(tle_ops.topk(x, 3).values, torch.topk(x, 3).values)


@pytest.mark.parametrize(
    ("shape", "k", "dim"),
    [
        ((0, 5), 2, 1),
        ((3, 0), 0, 1),
        ((5, 0), 2, 0),
        ((3, 0, 4, 5), 2, 3),
        ((), 1, 0),
        ((), 1, -1),
        ((), 0, 0),
    ],
)
def test_empty_and_zero_dimensional(device, shape, k, dim):
    x = torch.randn(shape)
    result, expected = tle_ops.topk(x.to(device), k, dim), torch.topk(x, k, dim)
    assert type(result) is type(expected)
    torch.testing.assert_close(result, expected, rtol=0, atol=0, check_device=False)


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"k": 6}, RuntimeError),
        ({"k": -1}, RuntimeError),
        ({"k": 2.0}, TypeError),
        ({"k": None}, TypeError),
        ({"dim": 2}, IndexError),
        ({"dim": -3}, IndexError),
        ({"dim": None}, TypeError),
        ({"largest": 1}, TypeError),
        ({"sorted": None}, TypeError),
        ({"x": [1.0, 2.0]}, TypeError),
        ({"x": torch.tensor(1.0)}, RuntimeError),
        ({"x": torch.ones(5, dtype=torch.bool)}, RuntimeError),
        ({"x": torch.ones(5, dtype=torch.complex64)}, RuntimeError),
        ({"x": torch.ones(5).to_sparse()}, NotImplementedError),
    ],
)
def test_bad_arguments(arguments, error):
    arguments = {"x": torch.ones(3, 5), "k": 2, **arguments}
    x = arguments.pop("x")
    with pytest.raises(error):
        torch.topk(x, **arguments)
    with pytest.raises(error, match=r"topk\(\): "):
        tle_ops.topk(x, **arguments)


def test_too_many_rows():
    with pytest.raises(RuntimeError, match="at most 2147483647 rows"):
        tle_ops.topk(torch.ones(1, 1).expand(2**31, 1), 1)


@pytest.mark.parametrize("limits", [Device(32, 132, 227 * 1024), Device(64, 104, 64 * 1024), Device(16, 8)])
def test_plans_fit_the_device(limits):
    for length in (1, 300, 50_000, 2**31 + 5):
        for k in (k for k in (1, 50, 1024) if k <= length):
            for rows in (1, 1000):
                plan, _ = tuning.plan_select(rows, length, k, 4, True, limits)
                assert limits.lanes <= plan.threads <= min(limits.threads, plan.capacity)
                assert plan.threads * plan.stream * plan.vector <= plan.maxima * plan.chunk
    largest = tuning.plan_select(1, 50_000, 4096, 4, True, limits)
    assert (largest is None) == (limits.shared_bytes <= 64 * 1024)


@pytest.mark.gpu
@pytest.mark.parametrize("sorted", [True, False])
@pytest.mark.parametrize(
    ("length", "k", "dtype"),
    [
        (8192, 128, torch.float16),
        (4096, 4096, torch.float64),
        (16001, 9000, torch.float32),
        (50257, 50, torch.bfloat16),
        (151936, 50, torch.float16),
        (50257, 1000, torch.float32),
        (131072, 2048, torch.float32),
        (100_000, 30_000, torch.float32),
        (1 << 22, 1024, torch.float32),
    ],
    ids=str,
)
def test_large(device, length, k, dtype, sorted):
    # On a GPU, torch's own sort puts a NaN with the sign bit set last.
    x = hard_rows(length, k, dtype)
    check(torch.where(x.isnan(), math.nan, x).to(device), k, sorted=sorted)


@pytest.mark.gpu
@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize(
    ("length", "k", "dtype"),
    [(151936, 50, torch.float32), (262144, 1024, torch.float16), (40_000, 1, torch.float64)],
    ids=str,
)
def test_many_long_rows(device, length, k, dtype, largest):
    x = hard_rows(length, k, dtype)
    x = torch.where(x.isnan(), math.nan, x).to(device).repeat(25, 1)
    assert tuning.plan_select(*x.shape, k, x.itemsize, True, Device(32, 132, 227 * 1024))[0].maxima
    check(x, k, largest=largest)


@pytest.mark.gpu
@pytest.mark.parametrize(("rows", "k"), [(1, 5), (1, 5000), (1 << 17, 5)])
def test_more_than_2_31_elements(device, rows, k):
    length = (2**31 + 2**21) // rows
    x = torch.empty(rows, length, dtype=torch.int16, device=device).random_(-1000, 1000)
    places = torch.linspace(0, length - 1, k, dtype=torch.float64, device=device).long()
    x[:, places] = torch.arange(2000, 2000 + k, dtype=torch.int16, device=device)
    values, indices = tle_ops.topk(x, k)
    assert torch.equal(indices, places.flip(0).expand(rows, k))
    assert torch.equal(values, x[:, places.flip(0)])


@pytest.mark.gpu
@pytest.mark.parametrize("sorted", [True, False])
@pytest.mark.parametrize(("length", "k"), [(8192, 2048), (131072, 2048), (1 << 20, 64), (100_000, 30_000)])
def test_large_windows(device, length, k, sorted):
    check_windows(window_rows(length, k, device), k, sorted)
