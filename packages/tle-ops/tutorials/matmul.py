"""A persistent matrix product, in which one partition fetches tiles and another multiplies them.

Each program stays on its multiprocessor and takes tile after tile of the result. A pipe joins the two
partitions, so the fetching runs several steps ahead, from one tile into the next.

Run it on a Hopper GPU, or on the CPU with `TLE_EMULATE=nvidia python matmul.py`.
"""

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

import triton_tle.language as tle

#: A tile of the result, and how much of the summed dimension one step takes.
ROWS, COLUMNS, DEPTH = tl.constexpr(128), tl.constexpr(256), tl.constexpr(64)
#: Beside four stages of factors, shared memory has room for this many columns of the result.
HALF = tl.constexpr(128)


@triton.jit
def corner(tile: tl.tensor, m: tl.tensor, n: tl.tensor, BAND: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """Tiles go down a band of rows before they go right, so that programs find their factors in the cache."""
    down, across = tl.cdiv(m, ROWS), tl.cdiv(n, COLUMNS)
    top = tile // (BAND * across) * BAND
    height, within = min(down - top, BAND), tile % (BAND * across)
    return (top + within % height) * ROWS, within // height * COLUMNS


@triton.jit
def fetch(factors, a, b, m: tl.tensor, n: tl.tensor, k: tl.tensor, BAND: tl.constexpr) -> None:
    step = 0
    for tile in range(tl.program_id(0), tl.cdiv(m, ROWS) * tl.cdiv(n, COLUMNS), tl.num_programs(0)):
        row, column = corner(tile, m, n, BAND)
        for depth in range(0, k, DEPTH):
            slot = factors.acquire(step)
            tle.gpu.copy(a, slot.left, [ROWS, DEPTH], [row, depth])
            tle.gpu.copy(b, slot.right, [DEPTH, COLUMNS], [depth, column])
            factors.commit(step)  # It returns at once. The reader's wait ends when both copies have landed.
            step += 1


@triton.jit
def write(half: tl.tensor, outgoing, c, row: tl.tensor, column: tl.tensor) -> None:
    outgoing.store(half)
    tle.gpu.copy(outgoing, c, [ROWS, HALF], [row, column])


@triton.jit
def multiply(factors, c, m: tl.tensor, n: tl.tensor, k: tl.tensor, BAND: tl.constexpr) -> None:
    outgoing = tle.gpu.alloc([ROWS, HALF], c.dtype)
    # A finished tile waits in registers, and leaves by halves while the tensor cores work on the next.
    left, right = tl.zeros([ROWS, HALF], c.dtype), tl.zeros([ROWS, HALF], c.dtype)
    step, row, column = 0, 0, 0
    for tile in range(tl.program_id(0), tl.cdiv(m, ROWS) * tl.cdiv(n, COLUMNS), tl.num_programs(0)):
        waiting = step > 0
        slot = factors.wait(step).slot
        sums = tle.gpu.wgmma(slot.left, slot.right)
        if waiting:
            write(left, outgoing, c, row, column)
        for depth in range(DEPTH, k, DEPTH):
            slot = factors.wait(step + 1).slot
            sums = tle.gpu.wgmma(slot.left, slot.right, sums)
            # This product runs on. The one before it is over, so its stage can be filled again.
            sums = tle.gpu.wgmma_wait(1, sums)
            factors.release(step)
            step += 1
            if waiting and depth == 2 * DEPTH:  # By now the left half has gone.
                write(right, outgoing, c, row, column + HALF)
        if waiting and k <= 2 * DEPTH:
            write(right, outgoing, c, row, column + HALF)
        row, column = corner(tile, m, n, BAND)
        result = tle.gpu.wgmma_wait(0, sums).to(c.dtype)
        factors.release(step)
        step += 1
        left = tle.extract_tile(result, (0, 0), (ROWS, HALF))
        right = tle.extract_tile(result, (0, 1), (ROWS, HALF))
    write(left, outgoing, c, row, column)
    write(right, outgoing, c, row, column + HALF)


@triton.jit
def product(
    a, b, c, m: tl.tensor, n: tl.tensor, k: tl.tensor, STAGES: tl.constexpr, BAND: tl.constexpr
) -> None:
    left = tle.gpu.alloc([STAGES, ROWS, DEPTH], a.dtype)
    right = tle.gpu.alloc([STAGES, DEPTH, COLUMNS], b.dtype)
    factors = tle.pipe(capacity=STAGES, name="factors", left=left, right=right)
    # The 8 warps that multiply get nearly all the registers, since each of their threads holds 128 sums.
    tle.gpu.warp_specialize(
        [(fetch, (factors.writer(), a, b, m, n, k, BAND)), (multiply, (factors.reader(), c, m, n, k, BAND))],
        worker_num_warps=[8],
        worker_num_regs=[232],
    )


def arguments(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor) -> tuple[object, ...]:
    blocks = [ROWS.value, DEPTH.value], [DEPTH.value, COLUMNS.value], [ROWS.value, HALF.value]
    return (*map(TensorDescriptor.from_tensor, (a, b, c), blocks), *c.shape, a.shape[1])


def grid(c: torch.Tensor) -> tuple[int]:
    """The fewest programs that need no more rounds of tiles than one on each multiprocessor would.

    Programs with equal shares stay in step, and so find each other's factors in the cache.
    """
    tiles = triton.cdiv(c.shape[0], ROWS.value) * triton.cdiv(c.shape[1], COLUMNS.value)
    most = torch.cuda.get_device_properties(c.device).multi_processor_count if c.is_cuda else 2
    return (triton.cdiv(tiles, triton.cdiv(tiles, most)),)


def matmul(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    c = a.new_empty(a.shape[0], b.shape[1])
    product[grid(c)](*arguments(a, b, c), STAGES=4, BAND=16)
    return c


if __name__ == "__main__":
    device = triton.runtime.driver.active.get_active_torch_device()
    a, b = (torch.randn(shape, device=device).half() for shape in ([300, 200], [200, 256]))
    torch.testing.assert_close(matmul(a, b).float(), a.float() @ b.float(), rtol=2e-3, atol=2e-2)
    print("The product of 300x200 and 200x256 matches torch.")
