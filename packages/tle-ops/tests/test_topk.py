"""`topk` against torch. Cases share shapes where they can, because each new plan costs a compilation."""

import math

import pytest
import torch

import tle_ops
import triton_tle.language as tle
from tle_ops._device import Device
from tle_ops._topk import launch
from tle_ops._topk import plan as tuning
from tle_ops._topk.rows import Rows
from tle_testing.ordering import sort_order

BITS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def check(x, k, dim=-1, largest=True, sorted=True):
    """The values are torch's, and are bit for bit those at the indices, which are the lowest of any ties."""
    values, indices = tle_ops.topk(x, k, dim, largest, sorted)
    expected = torch.topk(x, k, dim, largest).values
    assert (indices.shape, indices.dtype, indices.device) == (expected.shape, torch.int64, x.device)
    assert ((indices >= 0) & (indices < x.shape[dim])).all()
    assert (indices.sort(dim).values.diff(dim=dim) > 0).all()
    bits = BITS[x.itemsize]
    assert torch.equal(values.view(bits), x.view(bits).gather(dim, indices))
    first = sort_order(x, dim, largest).narrow(dim, 0, k) if x.numel() < 1 << 22 else None
    assert first is None or torch.equal(indices.cpu().sort(dim).values, first.sort(dim).values)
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


@pytest.fixture
def launches(monkeypatch):
    """The kernels that a test's calls have planned, each with its arguments after the tensors."""
    found, stock = [], launch.Launch

    def record(kernel, programs, warps, *arguments, **options):
        found.append((kernel.__name__, dict(zip(kernel.arg_names[::-1], arguments[::-1], strict=False))))
        return stock(kernel, programs, warps, *arguments, **options)

    monkeypatch.setattr(launch, "Launch", record)
    launch.prepare.cache_clear()
    return found


def names(launches):
    return [name for name, _ in launches]


@pytest.fixture
def planned_for(monkeypatch, retune):
    """Plans as for a device with other limits, and with small programs."""

    def change(**limits):
        stock = launch.describe

        def describe(*key):
            device = stock(*key)
            changed = device._replace(**{"threads": 2 * device.lanes, "cluster": 1} | limits)
            if changed.cluster > 1 and not has_clusters(key[0]):
                pytest.skip("this target has no clusters")
            return changed

        monkeypatch.setattr(launch, "describe", describe)
        retune(tuning, HELD_LENGTH=0, LENGTHS=(256, 2048), MIN_PART=16, SHRINKAGE=4)

    return change


def has_clusters(driver):
    target = driver and driver.get_current_target()
    return not driver or (target.backend == "cuda" and target.arch >= 90 and hasattr(tle, "device_mesh"))


@pytest.mark.parametrize(
    ("length", "k", "largest", "sorted"), [(256, 8, True, True), (1024, 300, False, False)]
)
def test_short_rows(device, launches, length, k, largest, sorted):
    x = hard_rows(length, k)
    check((x if largest else -x).to(device), k, largest=largest, sorted=sorted)
    assert names(launches) == ["select_held"]


@pytest.mark.parametrize(("shape", "dim"), [((300, 12), 1), ((40, 300), 0)])
def test_several_rows_to_a_program(device, launches, shape, dim):
    check(torch.randn(shape, device=device).round(), 3, dim)
    assert launches[0][1]["LINES"] > 1


def test_rows_that_lie_side_by_side_are_copied(device, launches):
    check(any_bits(2, 300, 11, dtype=torch.float32).to(device)[:, 1:, :9], 3, dim=1)
    assert names(launches) == ["transpose", "select_held"]


@pytest.mark.parametrize(
    ("length", "dtype", "sorted"), [(3000, torch.float16, True), (1515, torch.float32, False)], ids=str
)
def test_long_rows(device, planned_for, retune, launches, length, dtype, sorted):
    planned_for(processors=1)
    retune(tuning, ALWAYS_SORTED=0)
    check(hard_rows(length, 12, dtype)[:: 1 if sorted else 3].to(device), 12, sorted=sorted)
    assert names(launches) == ["select"]


@pytest.mark.parametrize(("processors", "programs"), [(40, 4), (32, 3)])
def test_a_cluster_for_each_row(device, planned_for, launches, processors, programs):
    planned_for(processors=processors, cluster=4)
    check_windows(window_rows(3000, 6, device)[[0, 1, 2, 3, 4, 5, 6, 8]], 6)
    assert launches[0][1]["PROGRAMS"] == programs


def test_several_stages(device, planned_for, retune, launches):
    planned_for(processors=64)
    retune(tuning, PROGRAM_BYTES=64)
    check(hard_rows(9000, 7, torch.float16)[[0, 4]].to(device), 7, largest=False)
    assert names(launches) == 3 * ["select"]


def test_k_beyond_shared_memory(device, retune, launches):
    retune(tuning, MAX_K=64, MAX_SORTED=64, TILE=512)
    x = hard_rows(1300, 1100)[[4, 6]].to(device)
    check(x, 1100)
    check(x[1:2], 1300, sorted=False)
    assert set(names(launches)) == {"count_keys", "copy_best", "sort_runs", "merge_runs"}


def test_k_beyond_shared_memory_along_a_middle_dimension(device, retune):
    retune(tuning, MAX_K=64, MAX_SORTED=64, TILE=512)
    check(any_bits(1, 300, 2, dtype=torch.int64).to(device), 200, dim=1, largest=False)


def test_k_that_one_program_selects_but_cannot_sort(device, planned_for, retune, launches):
    planned_for(processors=1)
    retune(tuning, MAX_SORTED=64, TILE=256)
    check(hard_rows(900, 300)[[0, 4, 6, 9]].T.contiguous().to(device), 300, dim=0)
    assert names(launches) == ["select", "sort_runs", "merge_runs"]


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


def test_windows_of_rows_in_parts(device, planned_for, retune, launches):
    planned_for(processors=64)
    retune(tuning, PROGRAM_BYTES=512)
    check_windows(window_rows(1024, 6, device)[[0, 1, 2, 3, 4, 5, 6, 8]], 6)
    assert names(launches) == 2 * ["select"]


def test_windows_of_whole_rows(device, planned_for):
    planned_for(processors=1)
    check_windows(window_rows(2576, 6, device), 6)


def test_windows_with_k_beyond_shared_memory(device, retune):
    retune(tuning, MAX_K=64, MAX_SORTED=64, TILE=512)
    check_windows(window_rows(700, 600, device)[[0, 7, 8, 3, 4]], 600)


def test_unsorted_results_that_are_much_of_their_row(device):
    check_windows(window_rows(520, 130, device), 130, sorted=False)
    x = hard_rows(300, 200, torch.bfloat16)[2:10].view(2, 4, 300).transpose(1, 2)
    check(x.to(device), 200, dim=1, largest=False, sorted=False)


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


def test_out(device):
    x = torch.randn(3, 8, device=device)
    expected = x.topk(4)
    direct = x.new_empty(3, 4), expected.indices * 0
    strided, aliased = (x.new_empty(4, 3).T, direct[1].clone()), (x.view(6, 4)[1:4], direct[1].clone())
    for out in direct, strided, aliased:
        result = tle_ops.topk(x, 4, out=out)
        assert result[0] is out[0] and result[1] is out[1] and out[0]._version
        torch.testing.assert_close(result, expected)
    with pytest.raises(RuntimeError, match=r"out\[1\] must be torch.int64, of shape \(3, 4\)"):
        tle_ops.topk(x, 4, out=(direct[0], direct[0]))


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
                stages = tuning.plan_stages(rows, length, k, 4, limits)
                assert all(limits.lanes <= stage.threads <= limits.threads for stage in stages)
                assert stages[0].parts * stages[0].part >= length and stages[-1].parts == 1
                held = tuning.plan_held(Rows(length, 1, length, 1, 0), rows, k, 4, True, limits)
                assert held is None or limits.lanes <= held.threads <= limits.threads
                assert sum(12 * k * stage.parts for stage in stages[:-1]) <= 4 * length / 15
    largest = tuning.plan_stages(1, 50_000, 8192, 4, limits)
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
