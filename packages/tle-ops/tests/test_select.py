"""`select` against a stable sort of each row's window."""

import math

import pytest
import torch

import tle_ops
from tle_ops._topk import plan as tuning


@pytest.fixture
def small(retune):
    """Kernels for short rows compile and run sooner."""
    retune(tuning, LENGTHS=(1024,))


def expected(scores, k, starts=None, ends=None, relative=False):
    scores, columns = scores.float(), torch.arange(scores.shape[1], device=scores.device)
    starts = torch.zeros(len(scores), 1, device=scores.device).int() if starts is None else starts.view(-1, 1)
    absent = scores.isnan() | (columns < starts)
    if ends is not None:
        absent |= columns >= ends.view(-1, 1)
    order = scores.masked_fill(absent, -math.inf).sort(descending=True, stable=True).indices
    order = order.gather(1, absent.gather(1, order).int().sort(stable=True).indices)[:, :k]
    best = order.masked_fill(absent.gather(1, order), 1 << 30).sort().values
    best = torch.where(best < 1 << 30, best - relative * starts.clamp(min=0), -1)
    return torch.nn.functional.pad(best, (0, k - best.shape[1]), value=-1).int()


def hard_scores(width, dtype, device):
    noise = torch.randn(6, width)
    noise[1] = noise[1].cumsum(0)
    noise[2] += 10 * (torch.arange(width) % 256 < 8)
    noise[3] = noise[3].round()
    noise[4] = -noise[4].relu()
    noise[5, ::3], noise[5, 1::3] = math.nan, -math.inf
    return noise.to(device, dtype)


def spans(width, device):
    return torch.tensor(
        [(0, width), (3, width - 2), (width - 9, width + 5), (7, 7), (-4, 500), (5, 70)]
    ).T.to(device)


def test_windows(device, small):
    scores, (starts, ends) = hard_scores(1500, torch.bfloat16, device), spans(1500, device)
    assert tle_ops.select(scores, 50, starts=starts, ends=ends).equal(expected(scores, 50, starts, ends))


def test_relative_indices_through_a_page_table_into_part_of_a_buffer(device, small):
    scores, (starts, ends) = hard_scores(1600, torch.float32, device)[:, :1500], spans(1500, device).int()
    table, buffer = (
        torch.randperm(6 * 100, device=device).view(6, 100).int(),
        torch.zeros(7, 60, device=device).int(),
    )
    options = {"starts": starts, "ends": ends, "relative": True, "page_size": 16}
    out = tle_ops.select(scores, 50, out=buffer[:6, :50], page_table=table, **options)
    plain = expected(scores, 50, starts, ends, relative=True).long()
    assert out.equal(
        torch.where(plain < 0, -1, table.gather(1, plain.clamp(min=0) // 16) * 16 + plain % 16).int()
    )
    assert out.data_ptr() == buffer.data_ptr() and not buffer[6:].any() and not buffer[:, 50:].any()
    # A window is cut to what the table covers.
    short = tle_ops.select(scores, 50, page_table=table[:, :2], **options)
    assert ((short >= 0).sum(1) == torch.tensor([32, 32, 9, 0, 32, 21], device=device)).all()


def test_rows_that_share_an_end(device, small):
    scores, lengths = hard_scores(300, torch.float16, device), torch.tensor([300, 1], device=device)
    ends = torch.tensor([298, 299, 300, 0, 0, 1], device=device)
    assert tle_ops.select(scores, 20, ends=lengths, next_n=3).equal(expected(scores, 20, ends=ends))


@pytest.mark.parametrize("shape, k", [((6, 40), 50), ((6, 0), 3), ((0, 9), 3), ((6, 9), 0)])
def test_k_beyond_the_width_and_empty_tensors(device, small, shape, k):
    scores = torch.randn(shape[::-1], device=device).T
    out = torch.zeros(k, shape[0], dtype=torch.int32, device=device).T
    assert tle_ops.select(scores, k, out=out, stable=True) is out and out.equal(expected(scores, k))


def test_k_beyond_what_a_program_selects(device, small, retune):
    retune(tuning, MAX_K=64)
    scores = torch.randn(2, 40, device=device)
    assert tle_ops.select(scores, 100).equal(expected(scores, 100))
    with pytest.raises(RuntimeError, match="k may be 64 at most"):
        tle_ops.select(scores.repeat(1, 2), 100)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"scores": torch.ones(5)}, RuntimeError, "scores must be a matrix"),
        ({"scores": torch.ones(3, 5).int()}, RuntimeError, "scores must be a matrix of float16"),
        ({"k": -1}, RuntimeError, "k must not be negative"),
        ({"k": 2.0}, TypeError, "k must be an integer"),
        ({"ends": torch.ones(2).int()}, RuntimeError, r"ends must be int32 or int64, of shape \(3,\)"),
        ({"starts": [0, 0, 0]}, TypeError, "starts must be a tensor"),
        ({"next_n": 2}, RuntimeError, "next_n must divide the 3 rows"),
        ({"out": torch.ones(3, 2).long()}, RuntimeError, "out must be torch.int32"),
        ({"page_table": torch.ones(3, 2).int(), "page_size": 2}, RuntimeError, "must cover a row of 5"),
        ({"page_table": torch.ones(5).int()}, RuntimeError, "page_table must be int32 or int64, of shape"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        tle_ops.select(**{"scores": torch.ones(3, 5), "k": 2} | arguments)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("width", "k", "dtype"),
    [(20_001, 2048, torch.float32), (131_072, 2048, torch.bfloat16), (1_000_000, 512, torch.float32)],
    ids=str,
)
def test_large_rows_give_the_same_in_any_batch(device, width, k, dtype):
    scores, (starts, ends) = hard_scores(width, dtype, device), spans(width, device)
    scores, starts, ends = (
        scores.repeat(2, 1),
        torch.cat([starts, 0 * starts]),
        torch.cat([ends, 0 * ends + width]),
    )
    wanted = expected(scores, k, starts, ends)
    for rows in (2, 12, 30, 60, 100, 200, 400):
        at = (torch.arange(rows, device=device) + 7) % 12
        assert tle_ops.select(scores[at], k, starts=starts[at], ends=ends[at]).equal(wanted[at])
