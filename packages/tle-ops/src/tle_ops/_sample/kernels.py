"""A row's own settings decide its method, so they give the same result as numbers and as tensors."""

from __future__ import annotations

import triton
import triton.language as tl

from tle_ops._sample.cuts import best_k, best_p
from tle_ops._sample.draws import uniform_of
from tle_ops._sample.few import best_of_few, draw_of_few, keep, select_few
from tle_ops._sample.plan import ROOMS, decode_plan
from tle_ops._sample.rejection import draw_of_many
from tle_ops._sample.rows import Best, Row, everything, holds, read, row_at, setting

_FEW = tl.constexpr(ROOMS[-1])
_TILE = tl.constexpr(8192)


@triton.jit(
    do_not_specialize=["seed", "offset", "size", "pitch", "top_k"],
    do_not_specialize_on_alignment=["temperatures", "top_ks", "top_ps", "min_ps", "uniforms", "tokens"],
)
def sample_rows(
    logits: tl.tensor,
    temperatures: tl.tensor,
    top_ks: tl.tensor,
    top_ps: tl.tensor,
    min_ps: tl.tensor,
    uniforms: tl.tensor,
    seed: tl.uint64,
    offset: tl.int64,
    tokens: tl.tensor,
    temperature: tl.tensor,
    top_p: tl.tensor,
    min_p: tl.tensor,
    top_k: tl.tensor,
    size: tl.tensor,
    pitch: tl.tensor,
    PLAN_JSON: tl.constexpr,
) -> None:
    """Each setting has a tensor with one for each row, or else `None` and a number."""
    PLAN: tl.constexpr = decode_plan(PLAN_JSON)
    number, leads = tl.program_id(0) // PLAN.programs, tl.program_id(0) % PLAN.programs == 0
    heat = setting(temperatures, temperature, number, tl.float32)
    row = row_at(logits, number.to(tl.int64) * pitch, size, heat, PLAN.vector)
    k, p = _top_k(top_ks, top_k, number, size), setting(top_ps, top_p, number, tl.float32)
    least = setting(min_ps, min_p, number, tl.float32)
    given = tl.load(uniforms + number, mask=offset < 0, other=0).to(tl.float32)
    p = tl.where(heat > 0, p, 0.0)  # That keeps only the first of the best.
    if PLAN.room:
        if k <= _FEW:
            best, found = select_few(row, k, PLAN)
            if leads:
                uniform = uniform_of(given, seed, offset, number)
                tl.store(tokens + number, draw_of_few(keep(row, best, found, p), least, uniform))
    if PLAN.many:
        if k > _FEW:
            uniform = uniform_of(given, seed, offset, number)
            token = draw_of_many(row, _after_top_k(row, k, PLAN), p, least, uniform, PLAN)
            tl.store(tokens + number, token, mask=leads)


@triton.jit(do_not_specialize=["size", "pitch", "top_k"], do_not_specialize_on_alignment=["top_ks", "top_ps"])
def mask_rows(
    logits: tl.tensor,
    top_ks: tl.tensor,
    top_ps: tl.tensor,
    masked: tl.tensor,
    top_p: tl.tensor,
    top_k: tl.tensor,
    size: tl.tensor,
    pitch: tl.tensor,
    PLAN_JSON: tl.constexpr,
) -> None:
    PLAN: tl.constexpr = decode_plan(PLAN_JSON)
    number = tl.program_id(0).to(tl.int64)
    row = row_at(logits, number * pitch, size, tl.full([], 1, tl.float32), PLAN.vector)
    k, p = _top_k(top_ks, top_k, number, size), setting(top_ps, top_p, number, tl.float32)
    left = everything(row)
    if PLAN.room:
        if k <= _FEW:
            best, found = select_few(row, k, PLAN)
            left = best_of_few(keep(row, best, found, p))
    if PLAN.many:
        if k > _FEW:
            left = _after_top_k(row, k, PLAN)
            if p < 1:
                left = best_p(row, left, p)
    masked += number * row.size
    for first in range(0, row.size, _TILE):
        tokens = first + tl.arange(0, _TILE)
        values = read(row, tokens)
        tl.store(
            masked + tokens, tl.where(holds(left, values, tokens), values, float("-inf")), tokens < row.size
        )


@triton.jit
def _top_k(each: tl.tensor, common: tl.tensor, number: tl.tensor, size: tl.tensor) -> tl.tensor:
    """`size` if it keeps all."""
    k = setting(each, common, number, tl.int64)
    return tl.where((k > 0) & (k < size), k, size).to(tl.int32)


@triton.jit
def _after_top_k(row: Row, k: tl.tensor, PLAN: tl.constexpr) -> Best:
    left = Best(*everything(row))
    if PLAN.large_k:
        if k < row.size:
            left = best_k(row, k)
    return left
