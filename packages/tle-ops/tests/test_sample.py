"""`sample` and `mask_logits` against probabilities in float64."""

import math

import pytest
import torch

import tle_ops
from tle_ops._sample import plan
from tle_ops._topk import plan as tuning
from tle_testing.concurrency import mesh_of


@pytest.fixture
def small(retune):
    retune(tuning, LENGTHS=(2048,))


def probabilities(row, temperature=1.0, top_k=0, top_p=1.0, min_p=0.0):
    logits, order = (
        row.cpu().double().nan_to_num(-math.inf, math.inf, -math.inf).sort(descending=True, stable=True)
    )
    weights = ((logits - logits[0]) / temperature).exp()
    if top_k > 0:
        weights[top_k:] = 0
    ahead = weights.cumsum(0) - weights
    weights[(weights < min_p) | ((ahead >= top_p * weights.sum()) & (ahead > 0) & (top_p < 1))] = 0
    return torch.zeros_like(weights).scatter(0, order, weights / weights.sum())


def check_draws(tokens, expected):
    """No token is impossible, and Pearson's statistic is within five deviations. Rare tokens are pooled."""
    tokens = tokens.cpu()
    assert (expected[tokens] > 0).all()
    shares, order = expected.sort(descending=True)
    pools = torch.empty_like(order).scatter(0, order, ((shares.cumsum(0) - shares) * len(tokens) / 10).long())
    wanted = pools.bincount(expected) * len(tokens)
    seen, cells = pools[tokens].bincount(minlength=len(wanted)), wanted > 0
    freedom = int(cells.sum()) - 1
    assert ((seen - wanted)[cells] ** 2 / wanted[cells]).sum() <= freedom + 5 * math.sqrt(2 * freedom) + 1e-6


def as_tensors(settings, rows, device):
    return {name: torch.full((rows,), value, device=device) for name, value in settings.items()}


SETTINGS = [
    {"top_k": 20, "top_p": 0.8, "temperature": 0.7},
    {"top_p": 0.6, "min_p": 0.02},
    {"top_k": 1100, "top_p": 0.9, "temperature": 3.0},
]


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_distribution(device, small, settings):
    row = (2 * torch.randn(1200)).bfloat16().to(device)
    tokens = tle_ops.sample(row.expand(60 if device == "cpu" else 200_000, -1), **settings)
    assert tokens.dtype == torch.int64
    check_draws(tokens, probabilities(row, **settings))


def test_a_row_depends_on_its_own_settings_and_number_alone(device, small):
    logits, uniform = (2 * torch.randn(4, 1200)).bfloat16().to(device), torch.rand(4, device=device)
    rows = [{"temperature": 1.0, "top_k": 0, "top_p": 1.0, "min_p": 0.0} | each for each in SETTINGS]
    rows.append(rows[1] | {"temperature": 0.0})
    logits[3, [900, 130, 1100]] = 50
    together = {name: torch.tensor([row[name] for row in rows], device=device) for name in rows[0]}
    tokens = tle_ops.sample(logits, uniform=uniform, **together)
    for at, settings in enumerate(rows):
        assert tle_ops.sample(logits[at : at + 1], uniform=uniform[at : at + 1], **settings) == tokens[at]
    assert tokens[3] == 130


def test_a_cluster_draws_what_one_program_does(target, device, small, retune, monkeypatch):
    logits, uniform, tokens = torch.randn(2, 20_000, device=device), torch.rand(2, device=device), []
    mesh_of(target, cluster_x=2)
    for cluster in (1, 2):
        limits = {"cluster": cluster, "processors": 8, "threads": 128}
        monkeypatch.setattr(
            plan, "plan_program", lambda *a, n=limits: tuning.plan_program(*a[:-1], a[-1]._replace(**n))
        )
        retune(plan)
        tokens.append(tle_ops.sample(logits, top_p=0.4, uniform=uniform))
    assert tokens[0].equal(tokens[1])


@pytest.mark.parametrize("settings", SETTINGS[:2], ids=str)
def test_special_logits_and_numbers(device, small, settings):
    logits = torch.full((6, 1200), -math.inf, dtype=torch.bfloat16)
    logits[:4, ::2], logits[:3, 701], logits[3, 1199], logits[3, 5] = math.nan, -3e38, math.inf, 3e38
    logits[5] = math.nan
    uniform = torch.tensor([0, 1, math.nan, 0.5, 0.999, 0.999], device=device)
    tokens = tle_ops.sample(logits.to(device), uniform=uniform, **settings).tolist()
    assert tokens[:4] == [701, 701, 701, 1199] and all(0 <= token < 1200 for token in tokens)


def test_a_generator_repeats_its_draws(device, small):
    logits = torch.randn(8, 1200, device=device).bfloat16()
    first, again, other = (
        tle_ops.sample(logits, generator=torch.Generator(device).manual_seed(seed), **SETTINGS[0])
        for seed in (1, 1, 2)
    )
    assert first.equal(again) and not first.equal(other)


@pytest.mark.gpu
@pytest.mark.parametrize("rows", [1, 300, 4096, 4097])
def test_a_generator_gives_the_numbers_of_torch_rand(device, rows):
    logits = torch.randn(rows, 1200, device=device)
    ours, torchs = (torch.Generator(device).manual_seed(2**64 - 3) for _ in range(2))
    for offset in 0, 2**40:
        ours.set_offset(offset), torchs.set_offset(offset)
        for settings in {"top_k": 50}, {"top_k": 50}, {"top_p": 0.9}:
            uniform = torch.rand(rows, device=device, generator=torchs)
            drawn = tle_ops.sample(logits, generator=ours, **settings)
            assert drawn.equal(tle_ops.sample(logits, uniform=uniform, **settings))
    assert ours.get_state().equal(torchs.get_state())


@pytest.mark.gpu
def test_each_replay_of_a_graph_draws_anew(device):
    logits, graph = torch.randn(64, 1200, device=device), torch.cuda.CUDAGraph()
    torch.manual_seed(5)
    eager = [tle_ops.sample(logits, top_k=50) for _ in range(2)]
    with torch.cuda.graph(graph):
        tokens = tle_ops.sample(logits, top_k=50)
    torch.manual_seed(5)
    for expected in eager:
        graph.replay()
        assert tokens.equal(expected)
    assert not eager[0].equal(eager[1])


def check_mask(logits, top_k, top_p):
    """Rounding may move the cut of a top-p a little."""
    masked = tle_ops.mask_logits(logits, top_k, top_p).cpu()
    for row, result, k, p in zip(logits.cpu(), masked, top_k.tolist(), top_p.tolist(), strict=True):
        kept = result > -math.inf
        assert result[kept].equal(row[kept])
        least, most = (probabilities(row, 1, k, p if p == 1 else p + slack) > 0 for slack in (-1e-5, 1e-5))
        assert (least <= kept).all() and (kept <= most).all()


def settings_for_masks(size, device):
    pairs = [(5, 1), (700, 0.7), (size - 90, 1), (size - 90, 0.9), (0, 0.5), (-1, 0), (size + 1, 1), (0, 0.5)]
    return torch.tensor(pairs, device=device)[:, 0].int(), torch.tensor(pairs, device=device)[:, 1]


def test_mask_logits(device, small):
    logits = (2 * torch.randn(8, 4501)).round(decimals=1)
    logits[7], logits[1, ::7], logits[4, ::7] = 1, math.nan, math.nan
    check_mask(logits.to(device), *settings_for_masks(4501, device))


def test_more_equal_logits_than_a_word_of_weights_holds(device, one_target):
    kept = tle_ops.mask_logits(torch.zeros(1, 140_000, device=device).half(), 0, 0.75)[0].isfinite()
    assert kept.equal(torch.arange(140_000, device=device) < 105_000)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"logits": torch.ones(5)}, RuntimeError, "logits must be a matrix"),
        ({"logits": torch.ones(3, 0)}, RuntimeError, f"a row must have 1 to {plan.MAX_VOCABULARY} logits"),
        ({"temperature": -1}, RuntimeError, "temperature must be finite and not negative"),
        ({"top_p": math.nan}, RuntimeError, "top_p must be from 0 to 1"),
        ({"min_p": "0"}, TypeError, "min_p must be a number"),
        ({"top_k": 2.5}, TypeError, "top_k must be an integer"),
        ({"top_k": torch.ones(3)}, RuntimeError, "top_k must be int32 or int64"),
        ({"top_p": torch.ones(2)}, RuntimeError, r"top_p must hold floats, of shape \(3,\)"),
        ({"uniform": torch.ones(3), "generator": torch.Generator()}, RuntimeError, "but got both"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        tle_ops.sample(**{"logits": torch.ones(3, 5)} | arguments)


LARGE = [
    {"top_k": 50, "top_p": 0.9},
    {"top_p": 0.9},
    {"top_p": 0.2, "temperature": 2.0},
    {"top_k": 5000, "min_p": 0.01},
    {},
]


@pytest.mark.gpu
@pytest.mark.parametrize(("size", "dtype"), [(151_936, torch.float32), (50_257, torch.bfloat16)], ids=str)
def test_a_vocabulary(device, size, dtype):
    row, uniform = 3 * torch.randn(size, device=device, dtype=dtype), torch.rand(40_000, device=device)
    for settings in LARGE:
        settings = {"temperature": 1.0, "top_k": 0, "top_p": 1.0, "min_p": 0.0} | settings
        tokens = tle_ops.sample(row.expand(len(uniform), -1), uniform=uniform, **settings)
        # The cut of a top-p may move by one token.
        check_draws(tokens, probabilities(row, **settings | {"top_p": min(settings["top_p"] + 1e-6, 1)}))
        for rows in (3, 200):
            few = tle_ops.sample(
                row.repeat(rows, 1), uniform=uniform[:rows], **as_tensors(settings, rows, device)
            )
            assert few.equal(tokens[:rows])


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_masks_of_a_vocabulary(device, dtype):
    check_mask(3 * torch.randn(8, 151_936, device=device, dtype=dtype), *settings_for_masks(151_936, device))
