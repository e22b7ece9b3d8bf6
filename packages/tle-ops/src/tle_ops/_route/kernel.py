"""Routes a few tokens in each program, each within one warp."""

from __future__ import annotations

import triton
import triton.language as tl

import triton_tle.language as tle
from tle_ops._warp_rows import as_rows, lines_of

#: `tl.exp2` is one instruction, where `tl.exp` also rescues denormal results.
_LOG2_E = tl.constexpr(1.4426950408889634)


@triton.jit(do_not_specialize=["tokens", "pitch"], do_not_specialize_on_alignment=["weights", "ids"])
def route_tokens(
    logits: tl.tensor,
    bias: tl.tensor,
    weights: tl.tensor,
    ids: tl.tensor,
    scale: tl.tensor,
    tokens: tl.tensor,
    pitch: tl.tensor,
    K: tl.constexpr,
    GROUPS: tl.constexpr,
    MEMBERS: tl.constexpr,
    TOP_GROUPS: tl.constexpr,
    SOFTMAX: tl.constexpr,
    RENORMALIZE: tl.constexpr,
    LINES: tl.constexpr,
    LINE: tl.constexpr,
    VECTOR: tl.constexpr,
) -> None:
    """There are `GROUPS` of `MEMBERS` experts. Both numbers are padded to a power of two."""
    WIDTH: tl.constexpr = triton.next_power_of_2(MEMBERS)
    SLOTS: tl.constexpr = triton.next_power_of_2(GROUPS) * WIDTH
    first = tl.program_id(0).to(tl.int64) * LINES
    lines, places = lines_of(LINES, SLOTS, LINE)
    experts, present = _expert(places, MEMBERS, WIDTH), _is_expert(places, GROUPS, MEMBERS, WIDTH)
    starts = (first + lines) * pitch // VECTOR * VECTOR
    loaded = as_rows(
        tl.load(logits + starts + experts, mask=present & (first + lines < tokens), other=0), LINES
    )
    real = _is_expert(tl.arange(0, SLOTS)[None, :], GROUPS, MEMBERS, WIDTH)
    values = tl.where(real, loaded.to(tl.float32), float("-inf"))
    # Both kinds of score rise with the logit, so without a bias only the chosen ones are computed.
    if bias is None:
        choice = tl.where(real, loaded, values.to(loaded.dtype))
    else:
        scores = _scores(values, values, SOFTMAX)
        biases = as_rows(tl.load(bias + experts + 0 * lines, mask=present, other=0), LINES)
        choice = tl.where(real, scores + biases.to(tl.float32), float("-inf"))
    allowed = None if SLOTS == GROUPS * MEMBERS else real
    if TOP_GROUPS < GROUPS:
        allowed = real & _in_best_groups(choice, GROUPS, WIDTH, TOP_GROUPS, bias is not None and MEMBERS > 1)
    best, chosen = tle.topk(choice, K, 1, mask=allowed)

    best, own, ranks = best.to(tl.float32), tl.arange(0, LINES)[:, None], tl.arange(0, best.shape[1])[None, :]
    if bias is not None:
        held = tle.gpu.alloc(scores.shape, tl.float32, init_value=scores)
        found = tl.load(tle.gpu.local_ptr(held, (own, chosen)), mask=chosen >= 0, other=0.0)
    else:
        found = tl.where(ranks < K, _scores(best, best if RENORMALIZE else values, SOFTMAX), 0.0)
    if RENORMALIZE and (bias is not None or not SOFTMAX):
        found /= tl.sum(found, 1)[:, None] + 1e-20
    targets, wanted = (first + own) * K + ranks, (ranks < K) & (first + own < tokens)
    tl.store(weights + targets, found * scale, mask=wanted)
    tl.store(ids + targets, _expert(chosen, MEMBERS, WIDTH), mask=wanted)


@triton.jit
def _expert(slots: tl.tensor, MEMBERS: tl.constexpr, WIDTH: tl.constexpr) -> tl.tensor:
    return slots if MEMBERS == WIDTH else slots // WIDTH * MEMBERS + slots % WIDTH


@triton.jit
def _is_expert(
    slots: tl.tensor, GROUPS: tl.constexpr, MEMBERS: tl.constexpr, WIDTH: tl.constexpr
) -> tl.tensor:
    inside = slots < GROUPS * WIDTH
    return inside if MEMBERS == WIDTH else inside & (slots % WIDTH < MEMBERS)


@triton.jit
def _scores(logits: tl.tensor, among: tl.tensor, SOFTMAX: tl.constexpr) -> tl.tensor:
    """A softmax takes its sum over the logits `among`."""
    if SOFTMAX:
        top = tl.max(among, 1)[:, None]
        return tl.exp2((logits - top) * _LOG2_E) / tl.sum(tl.exp2((among - top) * _LOG2_E), 1)[:, None]
    else:
        root = tl.rsqrt(1 + tl.exp2(logits * -_LOG2_E))  # A division would check for extreme divisors.
        return root * root


@triton.jit
def _in_best_groups(
    choice: tl.tensor, GROUPS: tl.constexpr, WIDTH: tl.constexpr, TOP_GROUPS: tl.constexpr, TWO: tl.constexpr
) -> tl.tensor:
    """A group counts with its best expert, or with the sum of its best `TWO`. Ties go to the lower group."""
    shape: tl.constexpr = [choice.shape[0], choice.shape[1] // WIDTH, WIDTH]
    grouped = tl.reshape(choice.to(tl.float32), shape)
    if TWO:
        first, second = tl.reduce((grouped, tl.full(shape, float("-inf"), tl.float32)), 2, _best_two)
        merit = first + second
    else:
        merit = tl.max(grouped, 2)
    # Keys order even a NaN, so exactly `TOP_GROUPS` are chosen.
    keys = tle.gpu.alloc(merit.shape, tl.uint32, init_value=tle.sort_key(merit, descending=True))
    lines, groups = tl.arange(0, shape[0])[:, None, None], tl.arange(0, shape[1])
    own, other = groups[None, :, None], groups[None, None, :]
    mine = tl.load(tle.gpu.local_ptr(keys, (lines, own), [shape[0], shape[1], shape[1]]))
    theirs = tl.load(tle.gpu.local_ptr(keys, (lines, other), mine.shape))
    ahead = tl.sum(
        ((other < GROUPS) & ((theirs < mine) | ((theirs == mine) & (other < own)))).to(tl.int32), 2
    )
    best = tl.sum(tl.where(ahead < TOP_GROUPS, 1 << groups[None, :].to(tl.uint32), 0), 1)
    return best[:, None] >> (tl.arange(0, choice.shape[1])[None, :] // WIDTH).to(tl.uint32) & 1 != 0


@triton.jit
def _best_two(
    first: tl.tensor, second: tl.tensor, other_first: tl.tensor, other_second: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    runner_up = tl.maximum(tl.minimum(first, other_first), tl.maximum(second, other_second))
    return tl.maximum(first, other_first), runner_up
