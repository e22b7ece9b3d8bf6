"""Two loops that use buffers without partitions, each beside its best plain Triton forms.

One is a float16 matmul that dequantises 4-bit weights through a table of 16 entries, or of their 256
pairs. The other is causal attention whose keys and values pass through rings of slots.
"""

import itertools
from concurrent.futures import ThreadPoolExecutor

import torch
import triton
import triton.experimental.tle.language as tle
import triton.language as tl
from contest import Contest
from triton.tools.tensor_descriptor import TensorDescriptor

#: Tokens, outputs and inputs. For each, some blocks of those, with their warps and stages.
MATMULS = {
    (16, 8192, 8192): [(16, 64, 256, 4, 4), (16, 64, 128, 4, 4)],
    (4096, 4096, 4096): [(256, 128, 64, 8, 3), (128, 128, 64, 4, 4)],
}
LOOKUPS = {
    "buffer": "TLE",
    "buffer of pairs": "TLE, pairs",
    "global pairs": "plain, global pairs",
    "gather": "plain, tl.gather",
    "global": "plain, global",
    "selects": "plain, selects",
}
HEADS, TOKENS, WIDTH = 32, 4096, 128
#: Queries and keys of a block, warps, and stages or slots.
ATTENTIONS = [(128, 128, 8, 3), (128, 64, 8, 3), (64, 64, 4, 3), (128, 64, 8, 2)]


@triton.jit
def selected(codes: tl.tensor, entries: tl.tuple, FIRST: tl.constexpr, COUNT: tl.constexpr) -> tl.tensor:
    if COUNT == 1:
        return tl.full(codes.shape, 0, tl.float16) + entries[FIRST]
    else:
        low = selected(codes, entries, FIRST, COUNT // 2)
        high = selected(codes, entries, FIRST + COUNT // 2, COUNT // 2)
        return tl.where((codes & (COUNT // 2)) == 0, low, high)


@triton.jit
def halves(words: tl.tensor) -> tl.tensor:
    return tl.interleave(words.to(tl.int16), (words >> 16).to(tl.int16)).to(tl.float16, bitcast=True)


@triton.jit
def looked_up(table: tl.tensor, pairs: tl.tensor, LOOKUP: tl.constexpr) -> tl.tensor:
    codes = tl.interleave(pairs & 15, pairs >> 4).to(tl.int32)
    if LOOKUP == "buffer of pairs":
        # A thread holds 16 adjacent bytes. It reads its own copy of the table, which lies in its own bank.
        lanes = (
            (tl.arange(0, pairs.shape[0])[:, None] * pairs.shape[1] + tl.arange(0, pairs.shape[1])) // 16 % 32
        )
        return halves(tl.load(tle.gpu.local_ptr(table, (pairs.to(tl.int32), lanes))))
    elif LOOKUP == "global pairs":
        return halves(tl.load(table + pairs.to(tl.int32)))
    elif LOOKUP == "buffer":
        return tl.load(tle.gpu.local_ptr(table, (codes,)))
    elif LOOKUP == "gather":
        return tl.gather(tl.broadcast_to(table[None, :], (codes.shape[0], 16)), codes, 1)
    elif LOOKUP == "global":
        return tl.load(table + codes)
    else:
        return selected(codes, table, 0, 16)


@triton.jit
def quantised(
    x: tl.tensor,
    packed: tl.tensor,
    levels: tl.tensor,
    both: tl.tensor,
    y: tl.tensor,
    N: tl.constexpr,
    K: tl.constexpr,
    BLOCK: tl.constexpr,
    LOOKUP: tl.constexpr,
) -> None:
    """`y = x @ weights.T`. The weights are the left factor, which `wgmma` can take from registers.

    `both` has the two `levels` of each byte in one word.
    """
    tokens = tl.program_id(1) * BLOCK[0] + tl.arange(0, BLOCK[0])
    outputs = tl.program_id(0) * BLOCK[1] + tl.arange(0, BLOCK[1])
    if LOOKUP == "buffer":
        table = tle.gpu.alloc([16], tl.float16)
        tle.gpu.copy(levels + tl.arange(0, 16), table, [16])
    elif LOOKUP == "gather":
        table = tl.load(levels + tl.arange(0, 16))
    elif LOOKUP == "buffer of pairs":
        table = tle.gpu.alloc([256, 32], tl.int32, init_value=tl.load(both + tl.arange(0, 256))[:, None])
    elif LOOKUP == "global pairs":
        table = both
    elif LOOKUP == "global":
        table = levels
    else:
        table = ()
        for entry in tl.static_range(16):
            table += (tl.load(levels + entry),)
    sums = tl.zeros([BLOCK[1], BLOCK[0]], tl.float32)
    for k in range(0, K, BLOCK[2]):
        pairs = tl.load(packed + outputs[:, None] * (K // 2) + k // 2 + tl.arange(0, BLOCK[2] // 2)[None, :])
        inputs = tl.load(x + tokens[:, None] * K + k + tl.arange(0, BLOCK[2])[None, :])
        sums = tl.dot(looked_up(table, pairs, LOOKUP), inputs.T, sums)
    tl.store(y + tokens[None, :] * N + outputs[:, None], sums.to(tl.float16))


def matmul(
    device: str, shape: tuple[int, int, int], tunings: list[tuple[int, int, int, int, int]]
) -> Contest:
    m, n, k = shape
    x, levels = (torch.randn(size, dtype=torch.float16, device=device) for size in ((m, k), (16,)))
    codes = torch.randint(16, (n, k), device=device)
    packed = (codes[:, ::2] | codes[:, 1::2] << 4).to(torch.uint8)
    y, both = x.new_empty(m, n), torch.cartesian_prod(levels, levels).flip(1).contiguous().view(torch.int32)
    race = Contest(y, x.float() @ levels[codes].float().T, tolerance=1e-3)
    for (lookup, form), (*block, warps, stages) in itertools.product(LOOKUPS.items(), tunings):
        arguments = (x, packed, levels, both, y, n, k, tuple(map(tl.constexpr, block)), lookup)
        grid = (n // block[1], m // block[0])
        run = race.launcher(quantised, grid, *arguments, num_warps=warps, num_stages=stages)
        race.add(form, f"{block}, {warps} warps, {stages} stages", run)
    return race


@triton.jit
def rows_of(matrix: tl.tensor, row: tl.tensor, ROWS: tl.constexpr, D: tl.constexpr) -> tl.tensor:
    return matrix + row * D + (tl.arange(0, ROWS)[:, None] * D + tl.arange(0, D)[None, :])


@triton.jit
def loaded(
    matrix: tl.tensor, row: tl.tensor, ROWS: tl.constexpr, D: tl.constexpr, TMA: tl.constexpr
) -> tl.tensor:
    if TMA:
        return matrix.load([row, 0])
    else:
        return tl.load(rows_of(matrix, row, ROWS, D))


@triton.jit
def fetch(matrix: tl.tensor, slot: tle.gpu.buffered_tensor, row: tl.tensor, TMA: tl.constexpr) -> None:
    if TMA:
        tle.gpu.copy(matrix, slot, slot.shape, [row, 0])
    else:
        tle.gpu.copy(rows_of(matrix, row, slot.shape[0], slot.shape[1]), slot, slot.shape)


@triton.jit
def softmax_step(
    scores: tl.tensor, peak: tl.tensor, total: tl.tensor, sums: tl.tensor, SCALE: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    higher = tl.maximum(peak, tl.max(scores, 1) * SCALE)
    weights, decay = tl.exp2(scores * SCALE - higher[:, None]), tl.exp2(peak - higher)
    return weights.to(tl.bfloat16), higher, total * decay + tl.sum(weights, 1), sums * decay[:, None]


@triton.jit
def attend(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    out: tl.tensor,
    LENGTH: tl.constexpr,
    D: tl.constexpr,
    M: tl.constexpr,
    N: tl.constexpr,
    TMA: tl.constexpr,
    SLOTS: tl.constexpr,
) -> None:
    """Without `SLOTS`, it is plain Triton. The longest rows start first, and only the diagonal is masked."""
    SCALE: tl.constexpr = 1.4426950408889634 / D**0.5
    head, first = tl.program_id(1) * LENGTH, (tl.num_programs(0) - 1 - tl.program_id(0)) * M
    steps = (first + M) // N
    if SLOTS:
        keys, values = tle.gpu.alloc([SLOTS, N, D], tl.bfloat16), tle.gpu.alloc([SLOTS, N, D], tl.bfloat16)
        for early in tl.static_range(SLOTS - 1):
            fetch(k, keys.slot(early), head + early * N, TMA)
            fetch(v, values.slot(early), head + early * N, TMA)
    queries = loaded(q, head + first, M, D, TMA)
    peak, total = tl.full([M], float("-inf"), tl.float32), tl.zeros([M], tl.float32)
    sums = tl.zeros([M, D], tl.float32)
    for diagonal in tl.static_range(2):
        for step in range(first // N if diagonal else 0, steps if diagonal else first // N):
            if SLOTS:
                scores = tl.dot(queries, keys.slot(step % SLOTS).load().T)
            else:
                scores = tl.dot(queries, loaded(k, head + step * N, N, D, TMA).T)
            if diagonal:
                seen = first + tl.arange(0, M)[:, None] >= step * N + tl.arange(0, N)[None, :]
                scores = tl.where(seen, scores, float("-inf"))
            weights, peak, total, sums = softmax_step(scores, peak, total, sums, SCALE)
            if SLOTS:
                sums = tl.dot(weights, values.slot(step % SLOTS).load(), sums)
                ahead = step + SLOTS - 1
                if ahead < steps:
                    fetch(k, keys.slot(ahead % SLOTS), head + ahead * N, TMA)
                    fetch(v, values.slot(ahead % SLOTS), head + ahead * N, TMA)
            else:
                sums = tl.dot(weights, loaded(v, head + step * N, N, D, TMA), sums)
    tl.store(rows_of(out, head + first, M, D), (sums / total[:, None]).to(tl.bfloat16))


def attention(device: str, heads: int, tokens: int, tunings: list[tuple[int, int, int, int]]) -> Contest:
    q, k, v = torch.randn(3, 1, heads, tokens, WIDTH, dtype=torch.bfloat16, device=device)
    out = torch.empty_like(q)
    expected = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
    race = Contest(out, expected.float(), tolerance=1e-2)
    for (m, n, warps, stages), tma, ring in itertools.product(tunings, (False, True), (False, True)):
        inputs = [
            TensorDescriptor.from_tensor(x.view(-1, WIDTH), [rows, WIDTH]) if tma else x
            for x, rows in ((q, m), (k, n), (v, n))
        ]
        arguments = (*inputs, out, tokens, WIDTH, m, n, tma, stages * ring)
        run = race.launcher(attend, (tokens // m, heads), *arguments, num_warps=warps, num_stages=stages)
        form = f"{'TLE' if ring else 'plain'}, {'descriptors' if tma else 'pointers'}"
        race.add(form, f"{[m, n]}, {warps} warps, {stages} stages", run)
    return race


def main() -> None:
    races = [
        (f"4-bit matmul, {m} x {n} x {k}", matmul("cuda", (m, n, k), tunings), 2 * m * n * k)
        for (m, n, k), tunings in MATMULS.items()
    ]
    title = f"Causal attention, {HEADS} x {TOKENS} x {WIDTH}"
    races.append((title, attention("cuda", HEADS, TOKENS, ATTENTIONS), 2 * HEADS * TOKENS**2 * WIDTH))
    with ThreadPoolExecutor() as pool:
        for _, race, _ in races:
            race.compile(pool)
    for title, race, operations in races:
        print(f"\n{title}")
        race.report(operations, leads=1)


if __name__ == "__main__":
    main()
