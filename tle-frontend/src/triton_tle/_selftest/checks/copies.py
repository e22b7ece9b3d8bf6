"""Between global memory and buffers: copies, descriptors, block loads and the hints."""

from __future__ import annotations

from contextlib import AbstractContextManager

import torch
import triton
import triton.language as tl

import triton_tle.language as tle
from triton_tle._selftest.checks.common import (
    UNWRITTEN,
    expect,
    expect_rows,
    integers,
    needing,
    output,
    places,
)


@triton.jit
def _through_pointers(x: tl.tensor, y: tl.tensor, rows: tl.tensor) -> None:
    at, row, column = places(32, 32), tl.arange(0, 32)[:, None], tl.arange(0, 32)[None, :]
    narrow, square = tle.gpu.alloc([32, 32], tl.float16, init_value=9), tle.gpu.alloc([32, 32], tl.float32)
    tle.gpu.copy(x + at, narrow, [32, 32], mask=row < rows, other=-1.5)
    tle.gpu.copy(x + at, square, [32, 32], mask=row < rows, is_async=True, eviction_policy="evict_first")
    tle.gpu.async_commit_group()
    tle.gpu.async_wait_group(0)
    tle.gpu.copy(narrow, y + column * 32 + row, [32, 32], mask=column < 25)
    tle.gpu.copy(square, y + 1024 + at, [32, 32])


def pointers(device: torch.device) -> None:
    """Copies through pointers mask, fill and cast, in both directions."""
    x, y = integers(-99, 99, 20, 32, dtype=torch.float32), output(device, 2, 32, 32, dtype=torch.float32)
    _through_pointers[(1,)](x.to(device), y, 20)
    turned = torch.cat([x, torch.full((12, 32), -1.5)]).T
    turned[25:] = UNWRITTEN
    expect_rows(y, {"a transposing copy": turned, "a tile": torch.cat([x, torch.zeros(12, 32)])})


@triton.jit
def _hinted(x: tl.tensor, y: tl.tensor, steps: tl.tensor) -> None:
    i = tl.arange(0, 256)
    sums = tle.gpu.memory_space(tle.load(x + i, mask=i < 200, other=4, is_async=True), "shared_memory")
    for step in tle.gpu.pipeline(1, steps, 1, num_stages=2):
        sums += tle.load(x + step * 256 + i, is_async=True)
    for step in tle.range(steps, loop_unroll_factor=2, reorder=True):
        sums += step
    tl.store(y + i, tle.gpu.set_layout(sums, tle.gpu.BlockEncoding([1], [32], [4], [0])))


def hints(device: torch.device) -> None:
    """No hint changes a result."""
    x, y = integers(-99, 99, 5, 256), output(device, 256)
    _hinted[(1,)](x.to(device), y, 5)
    x[0, 200:] = 4
    expect("the sums", y, x.sum(0) + 10)


@triton.jit
def _double_block(source: tl.tensor_descriptor, destination: tl.tensor_descriptor) -> None:
    corner = [tl.program_id(0) * 32, tl.program_id(1) * 32]
    buffer = tle.gpu.alloc([32, 32], tl.float32)
    tle.gpu.copy(source, buffer, [32, 32], corner)
    buffer.store(2 * buffer.load())
    tle.gpu.copy(buffer, destination, [32, 32], corner)


@triton.jit
def _store_zeros(destination: tl.tensor_descriptor) -> None:
    """Tells whether Triton has descriptors. It loads nothing, because a vendor's wheel may rewrite loads."""
    destination.store([0, 0], tl.zeros([32, 32], tl.float32))


@triton.jit
def _describe_and_store_zeros(y: tl.tensor) -> None:
    _store_zeros(tl.make_tensor_descriptor(y, [32, 32], [32, 1], [32, 32]))


def needing_descriptors(device: torch.device) -> AbstractContextManager[None]:
    """A block in which kernels may make descriptors."""
    triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device=device))
    return needing("tensor descriptors", lambda: _describe_and_store_zeros.warmup(torch.float32, grid=(1,)))


def host_descriptors(device: torch.device) -> None:
    """Copies go through descriptors that are arguments, also where a block overhangs the matrix."""
    x, y = integers(-99, 99, 50, 40, dtype=torch.float32), output(device, 50, 40, dtype=torch.float32)

    def describe(matrix: torch.Tensor) -> object:
        from triton.tools.tensor_descriptor import TensorDescriptor

        return TensorDescriptor.from_tensor(matrix, [32, 32])

    with needing("descriptors as arguments", lambda: _store_zeros.warmup(describe(y), grid=(1,))):
        _double_block[(2, 2)](describe(x.to(device)), describe(y))
    expect("twice the matrix", y, 2 * x)


@triton.jit
def _describe_and_double(x: tl.tensor, y: tl.tensor) -> None:
    _double_block(
        tl.make_tensor_descriptor(x, [50, 40], [40, 1], [32, 32]),
        tl.make_tensor_descriptor(y, [50, 40], [40, 1], [32, 32]),
    )


def kernel_descriptors(device: torch.device) -> None:
    """Copies go through descriptors that the kernel makes."""
    x, y = integers(-99, 99, 50, 40, dtype=torch.float32), output(device, 50, 40, dtype=torch.float32)
    with needing_descriptors(device):
        _describe_and_double[(2, 2)](x.to(device), y)
    expect("twice the matrix", y, 2 * x)


@triton.jit(do_not_specialize=["start"])
def _block_matmul(a: tl.tensor, b: tl.tensor, c: tl.tensor, depth: tl.tensor, start: tl.tensor) -> None:
    left = tl.make_tensor_descriptor(a + start, [30, depth], [128, 1], [32, 32])
    right = tl.make_tensor_descriptor(b, [depth, 32], [32, 1], [32, 32])
    sums = tl.zeros([32, 32], tl.float32)
    for step in range(0, depth, 32):
        sums = tl.dot(left.load([0, step]), right.load([step, 0]), sums)
    tl.store(c + places(32, 32), sums)


def block_loads(device: torch.device) -> str | None:
    """Descriptors feed a dot, whether or not their base is aligned for the hardware's block reads."""
    a, b = (integers(-3, 4, *shape, dtype=torch.float16) for shape in ((30, 128), (80, 32)))
    for start in (0, 8):
        c = output(device, 32, 32, dtype=torch.float32)
        with needing_descriptors(device):
            compiled = _block_matmul[(1,)](a.to(device), b.to(device), c, 80, start)
        product = a[:, start : start + 80].float() @ b.float()
        expect(f"the product from column {start}", c, torch.cat([product, torch.zeros(2, 32)]))
    paths = [load["path"] for load in getattr(compiled.metadata, "tle_block_loads", ())]
    return f"the loads' paths are {', '.join(paths)}" if paths else None


CHECKS = [pointers, hints, host_descriptors, kernel_descriptors, block_loads]
