"""The cases that time what a serving engine calls: selecting, sampling and routing."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import floors
import plain_route
import torch
from contenders import Case, Contender, Contest, case, direct, is_topk, named, random
from peers import calls as peers

import tle_ops

BF16, F32 = torch.bfloat16, torch.float32
#: Rows, columns, k and dtype.
SELECT = [
    (1, 16384, 512, F32),
    (1, 131072, 2048, F32),
    (1, 1048576, 2048, F32),
    (6, 65536, 512, F32),
    (16, 262144, 1024, F32),
    (64, 32768, 2048, F32),
    (64, 1048576, 2048, F32),
    (256, 131072, 512, F32),
    (1024, 32768, 2048, F32),
    (4096, 16384, 1024, F32),
    (4096, 131072, 2048, F32),
    (1, 1048576, 1024, BF16),
    (6, 65536, 512, BF16),
    (16, 131072, 2048, BF16),
    (32, 262144, 1024, BF16),
    (64, 16384, 512, BF16),
    (128, 131072, 1024, BF16),
    (256, 1048576, 2048, BF16),
    (1024, 32768, 512, BF16),
    (4096, 65536, 1024, BF16),
]
#: Those that are also timed on the other kinds of scores.
SELECT_AGAIN = [
    (1, 131072, 2048, F32),
    (1024, 32768, 2048, F32),
    (6, 65536, 512, BF16),
    (4096, 65536, 1024, BF16),
]
#: Each turns normal scores into another kind, in place.
SCORES: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "smooth": lambda x: x.cumsum_(1),
    "periodic": lambda x: x.add_(8 * (torch.arange(x.shape[1], device=x.device) % 256 < 8)),
    "tied": lambda x: x.round_(),
    "half zero": lambda x: x.relu_(),
}

VOCABULARY, BATCHES, TOP_K, TOP_P = 151936, (1, 16, 64, 256), 50, 0.9
#: The standard deviation of each kind of logits.
LOGITS = {"flat": 1, "peaked": 3}


class Router(NamedTuple):
    """With sigmoids, the choice has a bias."""

    scoring: str
    experts: int
    groups: int
    top_groups: int
    k: int
    scale: float


ROUTERS = {
    "DeepSeek-V3": Router("sigmoid", 256, 8, 4, 8, 2.5),
    "softmax": Router("softmax", 128, 1, 1, 8, 1.0),
}
TOKENS = (1, 16, 256, 4096, 16384)


def _select(rows: int, columns: int, k: int, dtype: torch.dtype, kind: str | None = None) -> Contest:
    x = SCORES[kind](random(rows, columns)).to(dtype) if kind else random(rows, columns, dtype)
    check = partial(is_topk, x, k, False)

    def check_ours(indices: torch.Tensor) -> bool:
        return indices.dtype == torch.int32 and check((None, indices))

    return x, [
        Contender("TLE", direct(tle_ops.select, x, k), check_ours, True),
        *named("SGLang", peers.sglang_topk(x, k), check),
        *named("DeepSelect", peers.deep_select(x, k), check),
        Contender("Read", partial(floors.read, x), None),
    ]


def _is_allowed(logits: torch.Tensor, k: int, jointly: bool, tokens: torch.Tensor) -> bool:
    """Whether the tokens are among the k best, and the likelier ones leave them room within `TOP_P`.

    That is a share of the k best, or `jointly` of the whole row. Many rows must not all get their best token.
    """
    if tokens.shape != logits.shape[:1] or not ((tokens >= 0) & (tokens < logits.shape[1])).all():
        return False
    likelier, shares = logits > logits.gather(1, tokens.long()[:, None]), logits.softmax(1)
    whole = shares.topk(k).values.sum(1) if k and not jointly else 1
    ranks, before = likelier.sum(1), (shares * likelier).sum(1) / whole
    allowed = (ranks < (k or math.inf)) & (before < TOP_P + 1e-4)
    return bool(allowed.all() and (len(tokens) < 16 or ranks.any()))


def _sample(k: int, rows: int, kind: str) -> Contest:
    x, uniform = LOGITS[kind] * random(rows, VOCABULARY), torch.rand(rows, device="cuda")
    check, sample = partial(_is_allowed, x, k, False), partial(tle_ops.sample, x, top_k=k, top_p=TOP_P)
    contenders = [
        Contender("TLE", direct(sample), check, True),
        Contender("TLE, given uniform", direct(sample, uniform=uniform), check, True),
        *named("FlashInfer", peers.flashinfer_by_rejection(x, k, TOP_P), partial(_is_allowed, x, k, True)),
    ]
    if k:
        contenders.append(Contender("FlashInfer", partial(peers.flashinfer_top_k_first, x, k, TOP_P), check))
        contenders += named("FlashInfer, fused", peers.flashinfer_fused(x, k, TOP_P), check)
    return x, [*contenders, Contender("Read", partial(floors.read, x), None)]


def _choices(logits: torch.Tensor, bias: torch.Tensor | None, router: Router) -> tuple[torch.Tensor, ...]:
    """Each token's experts, and whether rounding could have changed them or their order."""
    scores = logits.double() if bias is None else logits.double().sigmoid() + bias
    margins = []
    if router.groups > 1:
        grouped = scores.unflatten(1, (router.groups, -1))
        sums = grouped.topk(2).values.sum(2)
        least, next_best = sums.topk(router.top_groups + 1).values[:, -2:].split(1, 1)
        scores = grouped.masked_fill((sums < least)[:, :, None], -math.inf).flatten(1)
        margins.append(least - next_best)
    best, ids = scores.topk(router.k + 1)
    return ids[:, :-1], torch.cat([*margins, -best.diff()], 1).amin(1) < 1e-5


def _route(tokens: int, form: str) -> Contest:
    scoring, experts, groups, top_groups, k, scale = router = ROUTERS[form]
    x, bias = random(tokens, experts), random(1, experts)[0] / 10 if scoring == "sigmoid" else None
    expected = functools.cache(partial(_choices, x, bias, router))

    def check(result: Any) -> bool:
        (weights, ids), (right, close) = result, expected()
        if not (((ids == right).all(1) | close).all() and ((ids >= 0) & (ids < experts)).all()):
            return False
        shares = (x.softmax(1) if bias is None else x.sigmoid()).gather(1, ids.long())
        return torch.allclose(weights, scale * shares / shares.sum(1, keepdim=True), rtol=1e-3)

    options = {"groups": groups, "top_groups": top_groups, "bias": bias, "scoring": scoring, "scale": scale}
    plain = (
        direct(plain_route.route, x, k, groups, top_groups, bias, scale, s) for s in plain_route.SETTINGS
    )
    return x, [
        Contender("TLE", direct(tle_ops.route, x, k, **options), check, True),
        Contender("SGLang", partial(peers.sglang_route, x, k, groups, top_groups, bias, scale), check),
        *named("Plain Triton", plain, check),
        Contender("Read", partial(floors.read, x), None),
    ]


def cases() -> Iterator[Case]:
    yield from (case("select", _select, *shape) for shape in SELECT)
    yield from (case("select.awkward", _select, *shape, kind) for shape in SELECT_AGAIN for kind in SCORES)
    for table, k in {"sample": TOP_K, "sample.top_p": 0}.items():
        for kind, rows in itertools.product(LOGITS, BATCHES):
            yield case(table, partial(_sample, k), rows, kind)
    yield from (case("route", _route, tokens, form) for form in ROUTERS for tokens in TOKENS)
