"""Routes a few tokens in each program, each within one warp."""

from __future__ import annotations

import triton
import triton.language as tl

import triton_tle.language as tle
from tle_ops._route.groups import in_best_groups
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
    # The last program repeats the last token.
    logits, last = (
        logits + first * pitch // VECTOR * VECTOR,
        tl.minimum(tokens - first, LINES).to(tl.int32) - 1,
    )
    lines, places = lines_of(LINES, SLOTS, LINE)
    experts, present = _expert(places, MEMBERS, WIDTH), _is_expert(places, GROUPS, MEMBERS, WIDTH)
    starts = tl.minimum(lines, last).to(tl.int64) * (pitch // VECTOR * VECTOR)
    loaded = as_rows(tl.load(logits + starts + experts, mask=present, other=0), LINES)
    real = _is_expert(tl.arange(0, SLOTS)[None, :], GROUPS, MEMBERS, WIDTH)
    values = tl.where(real, loaded.to(tl.float32), float("-inf"))
    # Both kinds of score rise with the logit, so without a bias only the chosen ones are computed.
    if bias is None:
        choice = tl.where(real, loaded, values.to(loaded.dtype))
    else:
        biases = as_rows(tl.load(bias + experts + 0 * lines, mask=present, other=0), LINES)
        choice = tl.where(real, _biased(values, biases.to(tl.float32), SOFTMAX), float("-inf"))
    if TOP_GROUPS < GROUPS:
        TWO: tl.constexpr = bias is not None and MEMBERS > 1
        kept, numbers = in_best_groups(choice.to(tl.float32), GROUPS, WIDTH, TOP_GROUPS, TWO, LINE)
        choice = kept.to(choice.dtype)
    allowed = None
    if choice.shape[1] > TOP_GROUPS * MEMBERS:
        allowed = _is_expert(tl.arange(0, choice.shape[1])[None, :], TOP_GROUPS, MEMBERS, WIDTH)
    best, slots = tle.topk(choice, K, 1, mask=allowed)

    own, ranks = tl.arange(0, LINES)[:, None], tl.arange(0, best.shape[1])[None, :]
    slots = tl.maximum(slots, 0)
    if TOP_GROUPS < GROUPS:
        slots = tl.load(tle.gpu.local_ptr(numbers, (own, slots // WIDTH))) * WIDTH + slots % WIDTH
    chosen = _expert(slots, MEMBERS, WIDTH)
    if bias is not None:
        # As a matrix, Triton would lay this load out by columns.
        offsets = tl.reshape(tl.minimum(own, last).to(tl.int64) * pitch + chosen, chosen.numel)
        best = tl.reshape(tl.load(logits + offsets), chosen.shape)
    found = tl.where(ranks < K, best.to(tl.float32), float("-inf"))
    if not SOFTMAX:
        found = 1 / (1 + tl.exp2(found * -_LOG2_E))
        if RENORMALIZE:
            top = tl.maximum(tl.max(found, 1)[:, None], 1e-30)
            found /= tl.fma(_total(found / top), top, 1e-20)
    else:
        found = _softmax(found, found if RENORMALIZE else values)
    targets, wanted = first * K + (own * K + ranks), (ranks < K) & (own <= last)
    tl.store(weights + targets, found * scale, mask=wanted)
    tl.store(ids + targets, chosen, mask=wanted)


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
def _biased(logits: tl.tensor, biases: tl.tensor, SOFTMAX: tl.constexpr) -> tl.tensor:
    if SOFTMAX:
        return _softmax(logits, logits) + biases
    else:
        root = tl.rsqrt(1 + tl.exp2(logits * -_LOG2_E))  # A division would check for extreme divisors.
        return tl.fma(root, root, biases)


@triton.jit
def _softmax(logits: tl.tensor, among: tl.tensor) -> tl.tensor:
    """It takes its sum over the logits `among`."""
    top = tl.max(among, 1)[:, None]
    return tl.exp2((logits - top) * _LOG2_E) / _total(tl.exp2((among - top) * _LOG2_E))


@triton.jit
def _total(shares: tl.tensor) -> tl.tensor:
    """Of each row's numbers from 0 to 1. They are added as integers, so that no layout changes the bits."""
    WORD: tl.constexpr = tl.int32 if shares.shape[1] <= 32 else tl.int64
    UNIT: tl.constexpr = 2.0 ** (WORD.primitive_bitwidth - 2) / shares.shape[1]
    return tl.sum((tl.minimum(shares, 1.0) * UNIT).to(WORD), 1)[:, None].to(tl.float32) * (1 / UNIT)
