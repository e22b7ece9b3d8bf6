"""Attention over each token's top-k positions, as in DeepSeek's sparse attention: gather rows, then dot.

All heads share one cached row a position: 512 values, which are its key and its value, and 64 more of key.
An index of -1 is padding. Every form is tuned, and the plain one also with its dots transposed.
"""

import itertools

import torch
import triton
import triton.experimental.tle.language as tle
import triton.language as tl
from contest import Contest

TOKENS, CHOSEN = 1056, 2048
#: The heads of one TLE program, and the two parts of a row.
HEADS, WIDE, NARROW = tl.constexpr(64), tl.constexpr(512), tl.constexpr(64)
SCALE = tl.constexpr(576**-0.5)
LOG2_E = tl.constexpr(1.4426950408889634)


@triton.jit
def parts(matrix: tl.tensor, rows: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Pointers to the wide and the narrow part of these rows."""
    starts = matrix + rows[:, None] * (WIDE + NARROW)
    return starts + tl.arange(0, WIDE)[None, :], starts + WIDE + tl.arange(0, NARROW)[None, :]


@triton.jit
def softmax_step(
    scores: tl.tensor, valid: tl.tensor, largest: tl.tensor, total: tl.tensor, AXIS: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    """The block's weights, the factor for the sums so far, and the new maximum and unsummed total."""
    scores = tl.where(tl.expand_dims(valid, 1 - AXIS), scores * (SCALE * LOG2_E), float("-inf"))
    larger = tl.maximum(largest, tl.max(scores, AXIS))
    weights, factor = tl.exp2(scores - tl.expand_dims(larger, AXIS)), tl.exp2(largest - larger)
    return weights.to(tl.bfloat16), factor, larger, total * tl.expand_dims(factor, AXIS) + weights


@triton.jit
def begin(H: tl.constexpr, N: tl.constexpr, TRANSPOSED: tl.constexpr) -> tuple[tl.tensor, ...]:
    total, sums = tl.zeros([H, N], tl.float32), tl.zeros([H, WIDE], tl.float32)
    if TRANSPOSED:
        total, sums = total.T, sums.T
    return tl.full([H], -1e30, tl.float32), total, sums


@triton.jit
def finish(
    out: tl.tensor, heads: tl.tensor, total: tl.tensor, sums: tl.tensor, TRANSPOSED: tl.constexpr
) -> None:
    if TRANSPOSED:
        total, sums = total.T, sums.T
    tl.store(out + heads[:, None] * WIDE + tl.arange(0, WIDE)[None, :], sums / tl.sum(total, 1)[:, None])


@triton.jit
def plain(
    queries: tl.tensor,
    cache: tl.tensor,
    chosen: tl.tensor,
    out: tl.tensor,
    sharing: tl.tensor,
    K: tl.constexpr,
    H: tl.constexpr,
    N: tl.constexpr,
    TRANSPOSED: tl.constexpr,
) -> None:
    heads = tl.program_id(0) * H + tl.arange(0, H)
    chosen += tl.program_id(0) * H // sharing * K
    query, query_rest = tl.load(parts(queries, heads)[0]), tl.load(parts(queries, heads)[1])
    largest, total, sums = begin(H, N, TRANSPOSED)
    for start in range(0, K, N):
        rows = tl.load(chosen + start + tl.arange(0, N))
        wide, narrow = parts(cache, rows)
        value, rest = tl.load(wide, rows[:, None] >= 0, 0.0), tl.load(narrow, rows[:, None] >= 0, 0.0)
        if TRANSPOSED:
            scores = tl.dot(rest, query_rest.T, tl.dot(value, query.T))
            weights, factor, largest, total = softmax_step(scores, rows >= 0, largest, total, 0)
            sums = tl.dot(value.T, weights, sums * factor[None, :])
        else:
            scores = tl.dot(query_rest, rest.T, tl.dot(query, value.T))
            weights, factor, largest, total = softmax_step(scores, rows >= 0, largest, total, 1)
            sums = tl.dot(weights, value, sums * factor[:, None])
    finish(out, heads, total, sums, TRANSPOSED)


@triton.jit
def gather(
    matrix: tl.tensor, rows: tl.tensor, wide: tle.gpu.buffered_tensor, narrow: tle.gpu.buffered_tensor
) -> None:
    first, second = parts(matrix, rows)
    tle.gpu.copy(first, wide, wide.shape, mask=rows[:, None] >= 0)
    tle.gpu.copy(second, narrow, narrow.shape, mask=rows[:, None] >= 0)


@triton.jit
def stage(weights: tl.tensor, spent: tle.gpu.buffered_tensor) -> tl.tensor:
    """Hand the weights to all warps, through a slot that has been read if they fit it."""
    if weights.shape[0] == spent.shape[0] and weights.shape[1] == spent.shape[1]:
        spent.store(weights)
        return spent.load()
    else:
        return tle.gpu.memory_space(weights, "shared_memory")


@triton.jit
def staged(
    queries: tl.tensor,
    cache: tl.tensor,
    chosen: tl.tensor,
    out: tl.tensor,
    sharing: tl.tensor,
    K: tl.constexpr,
    N: tl.constexpr,
    SLOTS: tl.constexpr,
) -> None:
    heads = tl.program_id(0) * HEADS + tl.arange(0, HEADS)
    chosen += tl.program_id(0) * HEADS // sharing * K + tl.arange(0, N)
    query, query_rest = tle.gpu.alloc([HEADS, WIDE], tl.bfloat16), tle.gpu.alloc([HEADS, NARROW], tl.bfloat16)
    values, rests = (
        tle.gpu.alloc([SLOTS, N, WIDE], tl.bfloat16),
        tle.gpu.alloc([SLOTS, N, NARROW], tl.bfloat16),
    )
    gather(queries, heads, query, query_rest)
    for step in tl.static_range(SLOTS - 1):
        gather(cache, tl.load(chosen + step * N), values.slot(step), rests.slot(step))
    largest, total, sums = begin(HEADS, N, False)
    upcoming = tl.load(chosen + (SLOTS - 1) * N)
    for step in range(K // N):
        value, rest = values.slot(step % SLOTS), rests.slot(step % SLOTS)
        valid = tl.load(chosen + step * N) >= 0
        ahead = step + SLOTS - 1
        scores = tl.dot(query.load(), value.load().T, tl.dot(query_rest.load(), rest.load().T))
        # Starting this many copies takes long, so it is done while the dot runs.
        gather(cache, upcoming, values.slot(ahead % SLOTS), rests.slot(ahead % SLOTS))
        upcoming = tl.load(chosen + (ahead + 1) * N, ahead + 1 < K // N, -1)
        weights, factor, largest, total = softmax_step(scores, valid, largest, total, 1)
        sums = tl.dot(stage(weights, rest), value.load(), sums * factor[:, None])
    finish(out, heads, total, sums, False)


def reference(queries: torch.Tensor, cache: torch.Tensor, chosen: torch.Tensor) -> torch.Tensor:
    rows = cache[chosen].float()
    scores = (queries.float() @ rows.mT * SCALE.value).masked_fill(chosen[:, None, :] < 0, -torch.inf)
    return scores.softmax(-1) @ rows[..., : WIDE.value]


def contest(
    device: str = "cuda", tokens: int = TOKENS, k: int = CHOSEN, heads: int = 64, positions: int = 32768
) -> Contest:
    queries = torch.randn(tokens, heads, WIDE.value + NARROW.value, dtype=torch.bfloat16, device=device)
    cache = torch.randn(positions, WIDE.value + NARROW.value, dtype=torch.bfloat16, device=device)
    chosen = torch.rand(tokens, positions, device=device).topk(k).indices.int()
    chosen[::2, -k // 20 :] = -1
    out = queries.new_empty(tokens, heads, WIDE.value)
    race = Contest(out, reference(queries, cache, chosen), tolerance=1e-2)
    common = (queries, cache, chosen, out, heads, k)
    for form, transposed in (("direct", False), ("transposed", True)):
        for (h, warps), n, stages in itertools.product([(32, 4), (32, 8), (64, 8)], (32, 64), (2, 3)):
            grid, arguments = (tokens * heads // h,), (*common, h, n, transposed)
            run = race.launcher(plain, grid, *arguments, num_warps=warps, num_stages=stages)
            race.add(f"plain, {form}", f"{h} heads, {n} rows, {warps} warps, {stages} stages", run)
    for n, slots in ((64, 2), (32, 3), (32, 4)):
        run = race.launcher(staged, (tokens * heads // HEADS.value,), *common, n, slots, num_warps=8)
        race.add("TLE", f"{n} rows, {slots} slots", run)
    return race


if __name__ == "__main__":
    for heads, positions in itertools.product((64, 128), (8192, 32768)):
        print(f"\n{TOKENS} tokens of {heads} heads choose {CHOSEN} of {positions} positions")
        operations = 2 * TOKENS * CHOSEN * heads * (2 * WIDE.value + NARROW.value)
        contest(heads=heads, positions=positions).report(operations)
