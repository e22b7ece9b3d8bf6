"""`route`, which gives a mixture of experts its weights and ids."""

from __future__ import annotations

import functools
from typing import Any, cast

import torch

from tle_ops import _arguments, _device, _library, _shortcuts
from tle_ops._launch import Kind, Launch, kind_of
from tle_ops._route.kernel import route_tokens
from tle_ops._sizes import ceil_div, ceil_power, vector_of

_NAME = "route"
MAX_EXPERTS = 2048
MAX_GROUPS = 32
#: Up to this many experts, a token stays within one warp.
WARP_EXPERTS = 512
#: Up to so many tokens for each processor, a token takes many lanes, which is the quickest. Beyond, it takes
#: few, which needs the fewest shuffles.
FEW_TOKENS = 16
FEW_LANES = 8
#: The least and the most experts in a lane.
LANE_EXPERTS = 4, 32
WARPS = 4

_Results = tuple[torch.Tensor, torch.Tensor]


def route(
    logits: torch.Tensor,
    k: int,
    *,
    groups: int = 1,
    top_groups: int = 1,
    bias: torch.Tensor | None = None,
    scoring: str = "softmax",
    renormalize: bool = True,
    scale: float = 1.0,
) -> _Results:
    """Return the float32 weights and the int32 ids of each token's `k` experts, best first.

    `scoring` is "softmax" or "sigmoid". A `bias` for each expert is added to its score to choose it, but not
    to its weight. Experts are chosen only from the best `top_groups` of `groups`. A group counts with its
    best score, or with a bias with the sum of its best two. Ties go to the lower id.
    """
    key, shortcut = _shortcuts.find(
        _NAME, (logits, bias), (k, groups, top_groups, scoring, renormalize, scale)
    )
    if shortcut:
        return cast(_Results, shortcut(logits, bias))
    _arguments.dense(_NAME, "logits", logits)
    if bias is not None:
        _arguments.dense(_NAME, "bias", bias)
    _arguments.flag(_NAME, "renormalize", renormalize)
    if not isinstance(scoring, str):
        raise TypeError(f"{_NAME}(): scoring must be a string, got {type(scoring).__name__}")
    k, groups = _arguments.integer(_NAME, "k", k), _arguments.integer(_NAME, "groups", groups)
    top_groups, scale = (
        _arguments.integer(_NAME, "top_groups", top_groups),
        _arguments.real(_NAME, "scale", scale),
    )
    if _library.is_plain(logits, bias):
        return _run(logits, k, groups, top_groups, bias, scoring, renormalize, scale, key)
    bias = None if bias is None else bias.detach()
    weights, ids = _operator(logits.detach(), k, groups, top_groups, bias, scoring, renormalize, scale)
    if _library.is_differentiated(logits):
        scores = logits.float().softmax(1) if scoring == "softmax" else logits.float().sigmoid()
        weights = scores.gather(1, ids.long())
        weights = scale * (weights / (weights.sum(1, keepdim=True) + 1e-20) if renormalize else weights)
    return weights, ids


def _check(
    logits: torch.Tensor, k: int, groups: int, top_groups: int, bias: torch.Tensor | None, scoring: str
) -> None:
    shape = logits.shape
    _arguments.matrix(_NAME, "logits", shape, logits.dtype)
    experts = shape[1]
    if not 1 <= experts <= MAX_EXPERTS:
        raise RuntimeError(f"{_NAME}(): there must be 1 to {MAX_EXPERTS} experts, got {experts}")
    if not 1 <= top_groups <= groups <= MAX_GROUPS or experts % groups:
        raise RuntimeError(
            f"{_NAME}(): groups must divide the {experts} experts, and be from top_groups to {MAX_GROUPS}; "
            f"got {groups} and {top_groups}"
        )
    if not 1 <= k <= (most := experts // groups * top_groups):
        raise RuntimeError(f"{_NAME}(): k must be from 1 to the {most} experts to choose from, got {k}")
    if scoring not in ("softmax", "sigmoid"):
        raise RuntimeError(f"{_NAME}(): scoring must be 'softmax' or 'sigmoid', got {scoring!r}")
    if bias is not None:
        _arguments.floats(_NAME, "bias", bias, experts, logits.device)


def _outputs(
    logits: torch.Tensor,
    k: int,
    groups: int = 1,
    top_groups: int = 1,
    bias: torch.Tensor | None = None,
    scoring: str = "softmax",
    renormalize: bool = True,
    scale: float = 1.0,
) -> _Results:
    _check(logits, k, groups, top_groups, bias, scoring)
    shape = logits.shape[0], k
    return logits.new_empty(shape, dtype=torch.float32), logits.new_empty(shape, dtype=torch.int32)


def _run(
    logits: torch.Tensor,
    k: int,
    groups: int = 1,
    top_groups: int = 1,
    bias: torch.Tensor | None = None,
    scoring: str = "softmax",
    renormalize: bool = True,
    scale: float = 1.0,
    key: _shortcuts.Key = None,
) -> _Results:
    _check(logits, k, groups, top_groups, bias, scoring)
    _arguments.stored(_NAME, "logits", logits)
    (tokens, experts), (pitch, stride), place = logits.shape, logits.stride(), logits.device
    if not tokens:
        return _outputs(logits, k)
    if stride != 1:
        logits, pitch, key = logits.contiguous(), experts, None
    packed = _arguments.packed(_NAME, "bias", bias)
    new_weights, new_ids = (
        _library.allocator((tokens, k), each, place) for each in (torch.float32, torch.int32)
    )

    def call(logits: torch.Tensor, bias: torch.Tensor | None) -> _Results:
        results = new_weights(), new_ids()
        launch(logits, bias, *results, scale)
        return results

    with _device.selected(place):
        form = k, groups, experts // groups, top_groups, scoring == "softmax", renormalize
        kinds = kind_of(logits), kind_of(packed)
        launch = prepare(_device.active_driver(place), place, *kinds, tokens, pitch, form)
        return _shortcuts.keep(key if packed is bias else None, call)(logits, packed)


@functools.lru_cache(maxsize=1024)
def prepare(
    driver: Any,
    place: torch.device,
    kind: Kind,
    bias: Kind | None,
    tokens: int,
    pitch: int,
    form: tuple[int, ...],
) -> Launch:
    device, (_, groups, members, *_) = _device.describe(driver, place), form
    slots, vector = ceil_power(groups) * ceil_power(members), vector_of(kind.dtype.itemsize)
    vector = vector if kind.aligned and (pitch | members) % vector == 0 else 1
    lines, line, warps = 1, slots, WARPS
    if slots <= WARP_EXPERTS:
        lanes = min(max(slots // LANE_EXPERTS[0], 1), device.lanes)
        if tokens > FEW_TOKENS * device.processors and lanes > FEW_LANES:
            lanes, warps = max(slots // LANE_EXPERTS[1], FEW_LANES), 1
        lines, line = device.lanes // lanes * warps, min(slots, vector * lanes)
    return Launch(route_tokens, ceil_div(tokens, lines), warps, tokens, pitch, *form, lines, line, vector)


_operator = _library.register(
    f"{_NAME}(Tensor logits, SymInt k, SymInt groups=1, SymInt top_groups=1, Tensor? bias=None, "
    'str scoring="softmax", bool renormalize=True, float scale=1.0) -> (Tensor, Tensor)',
    _run,
    _outputs,
)
