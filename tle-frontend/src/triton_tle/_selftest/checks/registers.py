"""Scans and register tiles, which rest on TLE's reading of which thread holds which element."""

from __future__ import annotations

import torch
import triton
import triton.language as tl

import triton_tle.language as tle
from triton_tle._selftest.checks.common import (
    expect,
    expect_rows,
    integers,
    load_float64_kernel,
    needing,
    output,
    places,
    shuffled,
)


def _before(x: torch.Tensor, axis: int) -> torch.Tensor:
    return x.cumsum(axis) - x


def _after(x: torch.Tensor, axis: int) -> torch.Tensor:
    return x.sum(axis, keepdim=True) - x.cumsum(axis)


@triton.jit
def _scan_vectors(xs: tl.tuple, ys: tl.tuple) -> None:
    i = tl.arange(0, 1024)
    for n in tl.static_range(len(xs)):
        sums, total = tle.cumsum(tl.load(xs[n] + i))
        tl.store(ys[n] + i, sums)
        tl.store(ys[n] + 1024 + i, total)


def _check_vectors(device: torch.device, *xs: torch.Tensor) -> None:
    widened = {torch.int8: torch.int32, torch.bfloat16: torch.float32}
    ys = tuple(output(device, 2, 1024, dtype=widened.get(x.dtype, x.dtype)) for x in xs)
    _scan_vectors[(1,)](tuple(x.to(device) for x in xs), ys)
    for x, y in zip(xs, ys, strict=True):
        expect_rows(y, {f"the sums of {x.dtype}": _before(x.long(), 0), "their total": x.long().sum()})


def cumsum(device: torch.device) -> None:
    """Scans cross registers, lanes and warps in every width, and narrow types widen."""
    _check_vectors(
        device,
        integers(0, 100, 1024, dtype=torch.int8),
        integers(-(2**40), 2**40, 1024, dtype=torch.int64),
        integers(0, 3, 1024, dtype=torch.float16),
        integers(0, 100, 1024, dtype=torch.bfloat16),
    )


def cumsum_float64(device: torch.device) -> None:
    """A scan of float64 keeps all its bits."""
    with needing("float64", load_float64_kernel):
        _check_vectors(device, integers(-(2**40), 2**40, 1024, dtype=torch.float64))


@triton.jit
def _scan_matrix(x: tl.tensor, y: tl.tensor) -> None:
    at = places(32, 32)
    matrix = tl.load(x + at)
    for n in tl.static_range(4):
        tl.store(y + n * 1024 + at, tle.cumsum(matrix, n // 2, reverse=n % 2 == 1)[0])


def cumsum_axes(device: torch.device) -> None:
    """Scans run along either axis of a matrix, in either direction."""
    x, y = integers(-99, 99, 32, 32), output(device, 4, 32, 32)
    _scan_matrix[(1,)](x.to(device), y)
    expect_rows(y, {"down": _before(x, 0), "up": _after(x, 0), "right": _before(x, 1), "left": _after(x, 1)})


@triton.jit
def _scan_product(a: tl.tensor, b: tl.tensor, y: tl.tensor) -> None:
    at, i = places(16, 16), tl.arange(0, 16)
    product = tl.dot(tl.load(a + at), tl.load(b + at))
    tl.store(y + at, tle.cumsum(product, 0)[0])
    tl.store(y + 256 + at, tle.cumsum(product, 1)[0])
    tl.store(y + 512 + at, product + tle.cumsum(tl.sum(product, 1, keep_dims=True), 0)[0])
    buffer = tle.gpu.alloc([16, 16], tl.float32, init_value=1)
    tl.atomic_add(tle.gpu.local_ptr(buffer, (i[None, :], i[:, None])), product)
    tl.store(y + 768 + at, buffer.load())


def dot_result(device: torch.device) -> None:
    """TLE numbers the registers of a small dot's result as Triton does."""
    a, b = integers(-3, 4, 2, 16, 16, dtype=torch.float16)
    y, product = output(device, 4, 16, 16, dtype=torch.float32), a.float() @ b.float()
    _scan_product[(1,)](a.to(device), b.to(device), y)
    expect_rows(
        y,
        {
            "down": _before(product, 0),
            "right": _before(product, 1),
            "a scan of the rows' sums": product + _before(product.sum(1, keepdim=True), 0),
            "an atomic": product.T + 1,
        },
    )


@triton.jit
def _scan_column(x: tl.tensor, y: tl.tensor) -> None:
    matrix = tl.load(x + places(64, 64))
    # The column keeps the matrix's layout, which gives a thread several registers along a row.
    column = tl.sum(matrix, 1, keep_dims=True)
    tl.store(y + places(64, 64), matrix + tle.cumsum(column, 0)[0])


def repeated(device: torch.device) -> None:
    """TLE knows whether a thread holds an element once or several times where a layout repeats it."""
    x, y = integers(-99, 99, 64, 64), output(device, 64, 64)
    _scan_column[(1,)](x.to(device), y)
    expect("a scan of the rows' sums", y, x + _before(x.sum(1, keepdim=True), 0))


@triton.jit
def _tiles(x: tl.tensor, parts: tl.tensor, wholes: tl.tensor, index: tl.tensor) -> None:
    at, inner = places(16, 32), places(4, 8)
    matrix = tl.load(x + at)
    tl.store(parts + inner, matrix.extract_tile([1, 2], [4, 8]))
    tl.store(parts + 32 + inner, tle.extract_tile(matrix, index, [4, 8]))
    tl.store(parts + 64 + inner, tle.extract_tile(matrix, [index, 2], [4, 8], strides=(1, 4)))
    tl.store(wholes + at, tle.insert_tile(matrix, -inner, index))
    tl.store(wholes + 512 + at, tle.insert_tile(matrix, -inner, [index, 2], strides=(1, 4)))


def tiles(device: torch.device) -> None:
    """Register tiles are extracted and inserted at constant and run-time indices, and with strides."""
    x, parts, wholes = shuffled(512).view(16, 32), output(device, 3, 4, 8), output(device, 2, 16, 32)
    _tiles[(1,)](x.to(device), parts, wholes, 11)
    expect_rows(
        parts, {"tile [1, 2]": x[4:8, 16:24], "tile 11": x[8:12, 24:], "with strides": x[11:15, 8:16]}
    )
    plain, strided = x.clone(), x.clone()
    plain[8:12, 24:] = strided[11:15, 8:16] = -torch.arange(32).view(4, 8)
    expect("with tile 11 replaced", wholes.cpu()[0], plain)
    expect("with a strided tile replaced", wholes.cpu()[1], strided)


CHECKS = [cumsum, cumsum_float64, cumsum_axes, dot_result, repeated, tiles]
