"""Attention's forward pass, with tensor cores that never wait for the softmax.

One partition fetches queries, keys and values. Two others take 64 queries each, and hide their softmax twice
over: behind their own product with the previous values, and behind the other's products, as they take turns.

Run it on a Hopper GPU, or on the CPU with `TLE_EMULATE=nvidia python attention.py`.
"""

import math

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

import triton_tle.language as tle

#: The queries of a tile and the keys of a step, the queries of one partition, and the features of a head.
BLOCK, HALF, FEATURES = tl.constexpr(128), tl.constexpr(64), tl.constexpr(128)


@triton.jit
def tiles_of_program(heads: tl.tensor, length: tl.tensor) -> tl.tensor:
    return 2 * tl.cdiv(heads * (length // BLOCK // 2) - tl.program_id(0), tl.num_programs(0))


@triton.jit
def locate(
    tile: tl.tensor, length: tl.tensor, CAUSAL: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """The first row of a tile's queries, that of its last keys, and its number of steps.

    A program takes a late tile and then the matching early one, so causal programs have equal work.
    """
    blocks, pair = length // BLOCK, tl.program_id(0) + tile // 2 * tl.num_programs(0)
    head, early = pair // (blocks // 2), pair % (blocks // 2)
    block = tl.where(tile % 2 == 0, blocks - 1 - early, early)
    steps = block + 1 if CAUSAL else blocks
    return head * length + block * BLOCK, head * length + (steps - 1) * BLOCK, steps


@triton.jit
def send(pipe, step: tl.tensor, matrix, row: tl.tensor) -> None:
    tle.gpu.copy(matrix, pipe.acquire(step).rows, [BLOCK, FEATURES], [row, 0])
    pipe.commit(step)


@triton.jit
def fetch(writers, q, k, v, heads: tl.tensor, length: tl.tensor, CAUSAL: tl.constexpr) -> None:
    queries, keys, values = writers
    step = 0
    for tile in range(tiles_of_program(heads, length)):
        first, row, steps = locate(tile, length, CAUSAL)
        send(keys, step, k, row)
        send(queries, tile, q, first)
        for _ in range(1, steps):  # The keys go backwards, one step ahead of the values.
            send(keys, step + 1, k, row - BLOCK)
            send(values, step, v, row)
            step, row = step + 1, row - BLOCK
        send(values, step, v, row)
        step += 1


@triton.jit
def attend(
    readers,
    turns,
    out,
    heads: tl.tensor,
    length: tl.tensor,
    scale: tl.tensor,
    CAUSAL: tl.constexpr,
    SIDE: tl.constexpr,
) -> None:
    queries, keys, values = readers
    outgoing = tle.gpu.alloc([HALF, FEATURES], out.dtype)
    if SIDE == 1:  # The upper half goes first.
        tle.gpu.barrier_arrive(turns[0])
    step = 0
    for tile in range(tiles_of_program(heads, length)):
        first, _, steps = locate(tile, length, CAUSAL)
        own = queries.wait(tile).slot.rows.subslice(SIDE * HALF, HALF, dim=0)
        scores = tle.gpu.wgmma_wait(tle.gpu.wgmma(own, keys.wait(step).slot.rows, trans_b=True))
        keys.release(step)
        if CAUSAL:  # Only the first step crosses the diagonal.
            visible = tl.arange(0, BLOCK)[None, :] <= SIDE * HALF + tl.arange(0, HALF)[:, None]
            scores = tl.where(visible, scores, -math.inf)
        peak = tl.max(scores, 1) * scale
        weights = tl.exp2(scores * scale - peak[:, None])
        total, factor = tl.sum(weights, 1), weights.to(out.dtype)
        sums = tl.zeros([HALF, FEATURES], tl.float32)

        for _step in range(1, steps):
            next_keys = keys.wait(step + 1).slot.rows
            tle.gpu.barrier_wait(turns[SIDE])
            running = tle.gpu.wgmma(own, next_keys, trans_b=True)
            sums = tle.gpu.wgmma(factor, values.wait(step).slot.rows, sums)
            tle.gpu.barrier_arrive(turns[1 - SIDE])
            scores = tle.gpu.wgmma_wait(1, running)  # The product with the values runs on.
            keys.release(step + 1)
            higher = tl.maximum(peak, tl.max(scores, 1) * scale)
            weights, fading = tl.exp2(scores * scale - higher[:, None]), tl.exp2(peak - higher)
            peak, total = higher, total * fading + tl.sum(weights, 1)
            sums = tle.gpu.wgmma_wait(0, sums)
            values.release(step)
            sums, factor = sums * fading[:, None], weights.to(out.dtype)
            step += 1

        queries.release(tile)
        sums = tle.gpu.wgmma_wait(tle.gpu.wgmma(factor, values.wait(step).slot.rows, sums))
        values.release(step)
        step += 1
        outgoing.store(sums * (1 / total)[:, None])
        tle.gpu.copy(outgoing, out, [HALF, FEATURES], [first + SIDE * HALF, 0])


@triton.jit
def ring(STAGES: tl.constexpr, dtype: tl.constexpr, name: tl.constexpr):
    rows = tle.gpu.alloc([STAGES, BLOCK, FEATURES], dtype)
    return tle.pipe(capacity=STAGES, name=name, readers=("upper", "lower"), rows=rows)


@triton.jit
def forward(
    q, k, v, out, heads: tl.tensor, length: tl.tensor, scale: tl.tensor, CAUSAL: tl.constexpr
) -> None:
    queries, keys, values = ring(2, q.dtype, "queries"), ring(2, k.dtype, "keys"), ring(2, v.dtype, "values")
    # Without phases, a barrier counts threads: those that wait for their turn, and those that give it.
    turns = tle.gpu.alloc_barriers(2, arrive_count=256)
    writers = queries.writer(), keys.writer(), values.writer()
    upper = queries.reader("upper"), keys.reader("upper"), values.reader("upper")
    lower = queries.reader("lower"), keys.reader("lower"), values.reader("lower")
    tle.gpu.warp_specialize(
        [
            (fetch, (writers, q, k, v, heads, length, CAUSAL)),
            (attend, (upper, turns, out, heads, length, scale, CAUSAL, 0)),
            (attend, (lower, turns, out, heads, length, scale, CAUSAL, 1)),
        ],
        worker_num_warps=[4, 4],
        worker_num_regs=[232, 232],
    )


def arguments(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, out: torch.Tensor) -> tuple[object, ...]:
    """For contiguous tensors of shape [batch, heads, length, 128], whose length is a multiple of 256."""
    batch, heads, length, features = q.shape
    if features != FEATURES.value or length % (2 * BLOCK.value):
        raise ValueError(f"expected 128 features and a length that is a multiple of 256, got {list(q.shape)}")
    blocks = [[rows.value, features] for rows in (BLOCK, BLOCK, BLOCK, HALF)]
    matrices = map(TensorDescriptor.from_tensor, (x.view(-1, features) for x in (q, k, v, out)), blocks)
    return (*matrices, batch * heads, length, math.log2(math.e) / math.sqrt(features))


def attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, causal: bool) -> torch.Tensor:
    out = torch.empty_like(q)
    programs = torch.cuda.get_device_properties(q.device).multi_processor_count if q.is_cuda else 2
    forward[(programs,)](*arguments(q, k, v, out), causal)
    return out


if __name__ == "__main__":
    device = triton.runtime.driver.active.get_active_torch_device()
    q, k, v = torch.randn(3, 1, 3, 256, 128, device=device).bfloat16()
    for causal in (False, True):
        expected = torch.nn.functional.scaled_dot_product_attention(
            q.float(), k.float(), v.float(), is_causal=causal
        )
        torch.testing.assert_close(attention(q, k, v, causal).float(), expected, rtol=2e-2, atol=2e-2)
    print("Attention over 256 tokens, causal and not, matches torch.")
