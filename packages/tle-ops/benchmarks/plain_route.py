"""A MoE router in Triton without TLE. The experts, the groups and k are powers of two."""

from __future__ import annotations

import torch
import triton
import triton.language as tl

#: Tokens and warps of a program, and whether `tl.topk` picks in place of k rounds of a maximum.
SETTINGS = [
    *((tokens, warps, False) for tokens, warps in ((1, 1), (2, 1), (4, 1), (4, 4), (8, 4), (16, 4))),
    *((tokens, warps, True) for tokens, warps in ((1, 1), (8, 4))),
]


@triton.jit
def _in_top_groups(scores: tl.tensor, GROUPS: tl.constexpr, TOP_GROUPS: tl.constexpr) -> tl.tensor:
    """The scores, with -inf outside the groups whose two best sum highest."""
    grouped = scores.reshape(scores.shape[0], GROUPS, scores.shape[1] // GROUPS)
    best = tl.max(grouped, 2)
    is_best = grouped == best[:, :, None]
    second = tl.max(tl.where(is_best, -float("inf"), grouped), 2)
    sums = best + tl.where(tl.sum(is_best.to(tl.int32), 2) > 1, best, second)
    earlier = tl.arange(0, GROUPS)[None, None, :] < tl.arange(0, GROUPS)[None, :, None]
    ahead = (sums[:, None, :] > sums[:, :, None]) | (sums[:, None, :] == sums[:, :, None]) & earlier
    kept = tl.sum(ahead.to(tl.int32), 2) < TOP_GROUPS
    return tl.where(kept[:, :, None], grouped, -float("inf")).reshape(scores.shape)


@triton.jit
def _best(scores: tl.tensor, K: tl.constexpr, NETWORK: tl.constexpr) -> tl.tensor:
    """Scores become integers of the same order, whose maximum over a warp is one instruction."""
    EXPERTS: tl.constexpr = scores.shape[1]
    experts, bits = tl.arange(0, EXPERTS)[None, :], scores.to(tl.int32, bitcast=True)
    keys = bits ^ (bits >> 31) & 0x7FFF_FFFF
    if NETWORK:
        ids = EXPERTS - 1 - tl.topk(keys.to(tl.int64) << 32 | EXPERTS - 1 - experts, K).to(tl.int32)
    else:
        ids = tl.zeros([scores.shape[0], K], tl.int32)
        for rank in tl.static_range(K):
            winner = tl.min(tl.where(keys == tl.max(keys, 1)[:, None], experts, EXPERTS), 1)[:, None]
            ids = tl.where(tl.arange(0, K)[None, :] == rank, winner, ids)
            keys = tl.where(experts == winner, -(1 << 31), keys)
    return ids


@triton.jit(do_not_specialize=["count"])
def _route(
    logits: tl.tensor,
    bias: tl.tensor,
    weights: tl.tensor,
    ids: tl.tensor,
    count: tl.tensor,
    scale: tl.tensor,
    EXPERTS: tl.constexpr,
    K: tl.constexpr,
    GROUPS: tl.constexpr,
    TOP_GROUPS: tl.constexpr,
    TOKENS: tl.constexpr,
    NETWORK: tl.constexpr,
) -> None:
    tokens = tl.minimum(tl.program_id(0) * TOKENS + tl.arange(0, TOKENS), count - 1)[:, None]
    experts = tl.arange(0, EXPERTS)[None, :]
    scores = tl.load(logits + tokens * EXPERTS + experts)
    if bias is not None:
        scores = tl.sigmoid(scores) + tl.load(bias + experts)
    if GROUPS > 1:
        scores = _in_top_groups(scores, GROUPS, TOP_GROUPS)
    chosen = _best(scores, K, NETWORK)
    shares = tl.load(logits + tokens * EXPERTS + chosen)
    shares = tl.sigmoid(shares) if bias is not None else tl.exp(shares - tl.max(shares, 1)[:, None])
    places = tokens * K + tl.arange(0, K)[None, :]
    tl.store(weights + places, shares * (scale / tl.sum(shares, 1))[:, None])
    tl.store(ids + places, chosen)


def route(
    logits: torch.Tensor,
    k: int,
    groups: int,
    top_groups: int,
    bias: torch.Tensor | None,
    scale: float,
    setting: tuple[int, int, bool],
) -> tuple[torch.Tensor, torch.Tensor]:
    """Scores are sigmoids where there is a bias, and a softmax otherwise. Weights sum to `scale`."""
    (count, experts), (tokens, warps, network) = logits.shape, setting
    weights, ids = logits.new_empty(count, k), logits.new_empty(count, k, dtype=torch.int32)
    constants = experts, k, groups, top_groups, tokens, network
    _route[(triton.cdiv(count, tokens),)](
        logits, bias, weights, ids, count, scale, *constants, num_warps=warps
    )
    return weights, ids
