"""A 4096^3 float16 matmul staged in a ring of TLE buffers, beside plain Triton's and cuBLAS.

Both Triton forms are tuned over the same block shapes and depths, from pointers and from descriptors.
"""

import itertools

import torch
import triton
import triton.experimental.tle.language as tle
import triton.language as tl
from contest import Contest
from triton.tools.tensor_descriptor import TensorDescriptor

SIZE = 4096
#: Rows, columns and depth of a block, and warps.
BLOCKS = [(128, 256, 64, 8), (256, 128, 64, 8), (128, 128, 64, 4), (128, 128, 64, 8)]
STAGES = [3, 4, 5]


@triton.jit
def corner(N: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """Programs walk down eight blocks before they move right, so that neighbours share their factors."""
    group, place = tl.program_id(0) // (8 * N // COLUMNS), tl.program_id(0) % (8 * N // COLUMNS)
    return (group * 8 + place % 8) * ROWS, place // 8 * COLUMNS


@triton.jit
def pointers(
    matrix: tl.tensor, row: tl.tensor, column: tl.tensor, N: tl.constexpr, SHAPE: tl.constexpr
) -> tl.tensor:
    return matrix + (row + tl.arange(0, SHAPE[0]))[:, None] * N + column + tl.arange(0, SHAPE[1])[None, :]


@triton.jit
def finish(
    c: tl.tensor, row: tl.tensor, column: tl.tensor, sums: tl.tensor, N: tl.constexpr, TMA: tl.constexpr
) -> None:
    if TMA:
        c.store([row, column], sums.to(tl.float16))
    else:
        tl.store(pointers(c, row, column, N, sums.shape), sums.to(tl.float16))


@triton.jit
def plain(
    a: tl.tensor, b: tl.tensor, c: tl.tensor, N: tl.constexpr, BLOCK: tl.constexpr, TMA: tl.constexpr
) -> None:
    row, column = corner(N, BLOCK[0], BLOCK[1])
    sums = tl.zeros([BLOCK[0], BLOCK[1]], tl.float32)
    for k in range(0, N, BLOCK[2]):
        if TMA:
            left, right = a.load([row, k]), b.load([k, column])
        else:
            left = tl.load(pointers(a, row, k, N, (BLOCK[0], BLOCK[2])))
            right = tl.load(pointers(b, k, column, N, (BLOCK[2], BLOCK[1])))
        sums = tl.dot(left, right, sums)
    finish(c, row, column, sums, N, TMA)


@triton.jit
def fetch(
    matrix: tl.tensor,
    slot: tle.gpu.buffered_tensor,
    row: tl.tensor,
    column: tl.tensor,
    N: tl.constexpr,
    TMA: tl.constexpr,
) -> None:
    if TMA:
        tle.gpu.copy(matrix, slot, slot.shape, [row, column])
    else:
        tle.gpu.copy(pointers(matrix, row, column, N, slot.shape), slot, slot.shape)


@triton.jit
def staged(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    N: tl.constexpr,
    BLOCK: tl.constexpr,
    TMA: tl.constexpr,
    SLOTS: tl.constexpr,
) -> None:
    row, column = corner(N, BLOCK[0], BLOCK[1])
    left = tle.gpu.alloc([SLOTS, BLOCK[0], BLOCK[2]], tl.float16)
    right = tle.gpu.alloc([SLOTS, BLOCK[2], BLOCK[1]], tl.float16)
    for step in tl.static_range(SLOTS - 1):
        fetch(a, left.slot(step), row, step * BLOCK[2], N, TMA)
        fetch(b, right.slot(step), step * BLOCK[2], column, N, TMA)
    sums = tl.zeros([BLOCK[0], BLOCK[1]], tl.float32)
    for step in range(N // BLOCK[2]):
        sums = tl.dot(left.slot(step % SLOTS).load(), right.slot(step % SLOTS).load(), sums)
        ahead = step + SLOTS - 1
        if ahead < N // BLOCK[2]:
            fetch(a, left.slot(ahead % SLOTS), row, ahead * BLOCK[2], N, TMA)
            fetch(b, right.slot(ahead % SLOTS), ahead * BLOCK[2], column, N, TMA)
    finish(c, row, column, sums, N, TMA)


def contest(device: str = "cuda", size: int = SIZE) -> Contest:
    a, b = (torch.randn(size, size, dtype=torch.float16, device=device) for _ in range(2))
    c = torch.empty_like(a)
    race = Contest(c, (a.float() @ b.float()), tolerance=1e-3)
    race.add("cuBLAS", "", lambda: torch.matmul(a, b, out=c))
    for (*block, warps), stages, tma in itertools.product(BLOCKS, STAGES, (False, True)):
        rows, columns, depth = block
        shapes = ([rows, depth], [depth, columns], [rows, columns])
        factors = [
            TensorDescriptor.from_tensor(x, s) if tma else x for x, s in zip((a, b, c), shapes, strict=True)
        ]
        grid, arguments = (
            (size // rows * (size // columns),),
            (*factors, size, tuple(map(tl.constexpr, block)), tma),
        )
        form, tuning = "descriptors" if tma else "pointers", f"{block}, {warps} warps, {stages} stages"
        race.add(
            f"plain, {form}",
            tuning,
            race.launcher(plain, grid, *arguments, num_warps=warps, num_stages=stages),
        )
        race.add(f"TLE, {form}", tuning, race.launcher(staged, grid, *arguments, stages, num_warps=warps))
    return race


if __name__ == "__main__":
    contest().report(operations=2 * SIZE**3)
