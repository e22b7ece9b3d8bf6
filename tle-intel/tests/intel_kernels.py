"""Kernels as a user writes them, with no TLE in them, and what torch says they give."""

import re

import pytest
import torch
import triton
import triton.language as tl

RELEASE = tuple(map(int, triton.__version__.split(".")[:2]))
block_pointers = pytest.mark.skipif(RELEASE >= (3, 9), reason="this Triton has no block pointers")
KINDS = ["descriptor", pytest.param("pointer", marks=block_pointers)]

_MATRIX = ["source", "rows", "columns", "pitch"]


@triton.jit
def store_block(out, block):
    height: tl.constexpr = block.shape[0]
    width: tl.constexpr = block.shape[1]
    tl.store(out + tl.arange(0, height)[:, None] * width + tl.arange(0, width)[None, :], block)


@triton.jit(do_not_specialize=[*_MATRIX, "start", "y", "x"])
def copy_block(
    out,
    source,
    start,
    rows,
    columns,
    pitch,
    y,
    x,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
    KIND: tl.constexpr,
    PADDING: tl.constexpr = "zero",
    CHECK: tl.constexpr = (0, 1),
):
    """The block at (y, x) of a row-major matrix. The kind "turned" sees it as a column-major one."""
    base = source + start
    if KIND == "descriptor":
        matrix = tl.make_tensor_descriptor(base, [rows, columns], [pitch, 1], [HEIGHT, WIDTH], PADDING)
        block = matrix.load([y, x])
    elif KIND == "pointer":
        pointer = tl.make_block_ptr(base, (rows, columns), (pitch, 1), (y, x), (HEIGHT, WIDTH), (1, 0))
        block = tl.load(pointer, boundary_check=CHECK, padding_option=PADDING)
    else:
        pointer = tl.make_block_ptr(base, (columns, rows), (1, pitch), (x, y), (WIDTH, HEIGHT), (0, 1))
        block = tl.load(pointer, boundary_check=CHECK, padding_option=PADDING)
    store_block(out, block)


@triton.jit
def _blocks(
    base, rows, columns, pitch, y, x, HEIGHT: tl.constexpr, WIDTH: tl.constexpr, TURNED: tl.constexpr
):
    if TURNED:
        return tl.make_block_ptr(base, (rows, columns), (1, pitch), (y, x), (HEIGHT, WIDTH), (0, 1))
    else:
        return tl.make_block_ptr(base, (rows, columns), (pitch, 1), (y, x), (HEIGHT, WIDTH), (1, 0))


@triton.jit(
    do_not_specialize=["m", "n", "k", "a_pitch", "b_pitch"], do_not_specialize_on_alignment=["a", "b"]
)
def matmul(
    a,
    b,
    c,
    m,
    n,
    k,
    a_pitch,
    b_pitch,
    M: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
    KIND: tl.constexpr,
    TURN_A: tl.constexpr = False,
    TURN_B: tl.constexpr = False,
):
    """An operand that is turned is column-major."""
    top, left = tl.program_id(0) * M, tl.program_id(1) * N
    total = tl.zeros((M, N), c.dtype.element_ty)
    if KIND == "pointer":
        a_block = _blocks(a, m, k, a_pitch, top, 0, M, K, TURN_A)
        b_block = _blocks(b, k, n, b_pitch, 0, left, K, N, TURN_B)
        for _ in range(0, k, K):
            x, y = tl.load(a_block, boundary_check=(0, 1)), tl.load(b_block, boundary_check=(0, 1))
            total = tl.dot(x, y, total, out_dtype=total.dtype)
            a_block, b_block = tl.advance(a_block, (0, K)), tl.advance(b_block, (K, 0))
    else:
        if TURN_A:
            a_matrix = tl.make_tensor_descriptor(a, [k, m], [a_pitch, 1], [K, M])
        else:
            a_matrix = tl.make_tensor_descriptor(a, [m, k], [a_pitch, 1], [M, K])
        if TURN_B:
            b_matrix = tl.make_tensor_descriptor(b, [n, k], [b_pitch, 1], [N, K])
        else:
            b_matrix = tl.make_tensor_descriptor(b, [k, n], [b_pitch, 1], [K, N])
        for step in range(0, k, K):
            x = a_matrix.load([step, top]).T if TURN_A else a_matrix.load([top, step])
            y = b_matrix.load([left, step]).T if TURN_B else b_matrix.load([step, left])
            total = tl.dot(x, y, total, out_dtype=total.dtype)
    rows, columns = top + tl.arange(0, M)[:, None], left + tl.arange(0, N)[None, :]
    tl.store(c + rows * n + columns, total, mask=(rows < m) & (columns < n))


def aligned(count, dtype):
    """Random numbers, none of them zero, from a 64-byte boundary."""
    generator = torch.Generator().manual_seed(count)
    numbers = torch.randint(1, 100, (count + 64,), generator=generator).to(dtype)
    return numbers[-numbers.data_ptr() % 64 // dtype.itemsize :][:count]


def matrix(rows, columns, dtype, turned=False, spare=0):
    """Small integers, whose products are exact. Lines lie a multiple of 16 elements apart, plus `spare`."""
    lines, length = (columns, rows) if turned else (rows, columns)
    pitch = -(-length // 16) * 16 + spare
    data = aligned(lines * pitch, torch.int32).remainder(7).sub(3)
    whole = aligned(lines * pitch, dtype).copy_(data).view(lines, pitch)[:, :length]
    return whole.T if turned else whole


def multiply(a, b, block, kind, dtype=None, **options):
    """The kernel's product, torch's, and the compiled kernel."""
    (m, k), n = a.shape, b.shape[1]
    c = torch.zeros(m, n, dtype=dtype or (torch.float32 if a.is_floating_point() else torch.int32))
    grid = triton.cdiv(m, block[0]), triton.cdiv(n, block[1])
    turned = a.stride(1) != 1, b.stride(1) != 1
    kernel = matmul[grid](
        a, b, c, m, n, k, max(a.stride()), max(b.stride()), *block, kind, *turned, **options
    )
    return c, (a.double() @ b.double()).to(c.dtype), kernel


def paths(kernel):
    """For each block load, the path it took and the rules that decided."""
    return [(remark["path"], *remark["rules"]) for remark in kernel.metadata.tle_block_loads]


def tiles(kernel):
    return [remark["tiles"] for remark in kernel.metadata.tle_block_loads]


def trapping_reads(ir):
    """For `Session.transform`: a kernel that traps if it comes to a block read."""
    return re.sub(r"(?m)^(?=  %\S+ = .*call .*LSC2DBlockRead)", "  call void @llvm.trap()\n", ir)
