"""`route` against torch in float64."""

import math

import pytest
import torch

import tle_ops
from tle_ops._route import api


def first(x, k):
    return x.sort(descending=True, stable=True).indices[:, :k]


def expected(logits, k, groups=1, top_groups=1, bias=None, scoring="softmax", renormalize=True, scale=1.0):
    scores = logits.double().softmax(1) if scoring == "softmax" else logits.double().sigmoid()
    choice = (scores if bias is None else scores + bias).unflatten(1, (groups, -1))
    merit = choice.topk(min(1 if bias is None else 2, choice.shape[2])).values.sum(2)
    allowed = torch.zeros_like(merit, dtype=torch.bool).scatter(1, first(merit, top_groups), True)
    ids = first(choice.masked_fill(~allowed[..., None], -math.inf).flatten(1), k)
    weights = scores.gather(1, ids)
    return scale * (weights / weights.sum(1, keepdim=True) if renormalize else weights).float(), ids.int()


FORMS = {
    "DeepSeek-V3": (
        256,
        8,
        torch.float32,
        True,
        {"groups": 8, "top_groups": 4, "scoring": "sigmoid", "scale": 2.5},
    ),
    "groups of 20": (120, 6, torch.float16, False, {"groups": 6, "top_groups": 2, "renormalize": False}),
    "three of five groups": (160, 4, torch.float32, True, {"groups": 5, "top_groups": 3}),
    "groups of one": (16, 2, torch.float32, True, {"groups": 16, "top_groups": 4, "scoring": "sigmoid"}),
    "few experts": (8, 2, torch.bfloat16, False, {}),
    "a bias alone": (96, 5, torch.float32, True, {}),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms(device, retune, form):
    experts, k, dtype, biased, options = FORMS[form]
    logits = torch.randn(19 if device == "cpu" else 300, experts, device=device).to(dtype)
    logits[1], logits[2] = 0, logits[2].round()
    options = options | {"bias": torch.randn(experts, device=device) / 10 if biased else None}
    results = tle_ops.route(logits, k, **options)
    torch.testing.assert_close(results, expected(logits, k, **options))
    # A large batch takes another layout, which must not change a token's bits.
    retune(api, FEW_TOKENS=0)
    torch.testing.assert_close(tle_ops.route(logits, k, **options), results, rtol=0, atol=0)


def test_ids_are_distinct_experts_for_any_logits(device):
    logits = torch.randn(3, 120, device=device).half()
    logits[0], logits[1], logits[2, ::2] = math.nan, -math.inf, math.inf
    ids = tle_ops.route(logits, 6, **FORMS["groups of 20"][4])[1].sort().values
    assert (ids >= 0).all() and (ids < 120).all() and ids.diff().all()


def test_gradient(device, one_target):
    logits, tangent = (
        torch.randn(3, 8, device=device).bfloat16().requires_grad_(),
        torch.randn(3, 2, device=device),
    )
    ours, torchs = (torch.autograd.grad(f(logits, 2)[0], logits, tangent) for f in (tle_ops.route, expected))
    torch.testing.assert_close(ours, torchs)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"logits": torch.ones(8)}, RuntimeError, "logits must be a matrix"),
        ({"k": 9}, RuntimeError, "k must be from 1 to the 8 experts"),
        ({"k": 3, "groups": 4}, RuntimeError, "k must be from 1 to the 2 experts"),
        ({"groups": 3}, RuntimeError, "groups must divide the 8 experts"),
        ({"top_groups": 2}, RuntimeError, "be from top_groups to 32"),
        ({"scoring": "tanh"}, RuntimeError, "scoring must be 'softmax' or 'sigmoid'"),
        ({"bias": torch.ones(7)}, RuntimeError, r"bias must hold floats, of shape \(8,\)"),
        ({"scale": None}, TypeError, "scale must be a number"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        tle_ops.route(**{"logits": torch.ones(3, 8), "k": 2} | arguments)
