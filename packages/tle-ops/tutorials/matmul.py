"""A persistent matrix product, in which one partition fetches tiles and another multiplies them.

Each program stays on its multiprocessor and takes tile after tile of the result. A pipe joins the two
partitions, so the fetching runs several steps ahead, also while a finished tile is being written out.

Run it on a Hopper GPU, or on the CPU with `TLE_EMULATE=nvidia python matmul.py`.
"""

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

import triton_tle.language as tle

#: A tile of the result, and how much of the summed dimension one step takes.
ROWS, COLUMNS, DEPTH = tl.constexpr(128), tl.constexpr(256), tl.constexpr(64)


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
def multiply(factors, c, m: tl.tensor, n: tl.tensor, k: tl.tensor, BAND: tl.constexpr) -> None:
    WIDTH: tl.constexpr = c.block_shape[1]
    outgoing = tle.gpu.alloc([ROWS, WIDTH], c.dtype)
    step = 0
    for tile in range(tl.program_id(0), tl.cdiv(m, ROWS) * tl.cdiv(n, COLUMNS), tl.num_programs(0)):
        slot = factors.wait(step).slot
        sums = tle.gpu.wgmma(slot.left, slot.right)
        for _ in range(DEPTH, k, DEPTH):
            slot = factors.wait(step + 1).slot
            sums = tle.gpu.wgmma(slot.left, slot.right, sums)
            # This product runs on. The one before it is over, so its stage can be filled again.
            sums = tle.gpu.wgmma_wait(1, sums)
            factors.release(step)
            step += 1
        row, column = corner(tile, m, n, BAND)
        sums = tle.gpu.wgmma_wait(0, sums)
        factors.release(step)
        step += 1
        for part in tl.static_range(COLUMNS // WIDTH):
            outgoing.store(tle.extract_tile(sums.to(c.dtype), (0, part), (ROWS, WIDTH)))
            tle.gpu.copy(outgoing, c, [ROWS, WIDTH], [row, column + part * WIDTH])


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


def arguments(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor, width: int = 128) -> tuple[object, ...]:
    """The result leaves `width` columns at a time, which decides how much room is left for stages."""
    blocks = [ROWS.value, DEPTH.value], [DEPTH.value, COLUMNS.value], [ROWS.value, width]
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
