"""Atomics on shared memory. Vendors' compilers differ most in these, so each type is a check of its own."""

from __future__ import annotations

from collections.abc import Callable

import torch
import triton
import triton.language as tl

import triton_tle.language as tle
from triton_tle._selftest.checks.common import expect, integers, load_float64_kernel, needing, output

#: The new value, from the old one and the operand. The `cas` expects 1.
_MEANING: dict[str, Callable[[torch.Tensor, torch.Tensor], torch.Tensor]] = {
    "add": torch.add,
    "and": torch.bitwise_and,
    "or": torch.bitwise_or,
    "xor": torch.bitwise_xor,
    "min": torch.minimum,
    "max": torch.maximum,
    "umin": lambda old, new: torch.where((old < new) ^ ((old < 0) != (new < 0)), old, new),
    "umax": lambda old, new: torch.where((old < new) ^ ((old < 0) != (new < 0)), new, old),
    "xchg": lambda old, new: new,
    "cas": lambda old, new: torch.where(old == 1, new, old),
}


@triton.jit
def _update(pointers: tl.tensor, values: tl.tensor, mask: tl.tensor, OP: tl.constexpr) -> tl.tensor:
    if OP == "umin" or OP == "umax":
        unsigned: tl.constexpr = tl.uint32 if values.dtype == tl.int32 else tl.uint64
        pointers, values = pointers.to(tl.pointer_type(unsigned, 3)), values.to(unsigned)
    if OP == "add":
        return tl.atomic_add(pointers, values, mask)
    elif OP == "and":
        return tl.atomic_and(pointers, values, mask)
    elif OP == "or":
        return tl.atomic_or(pointers, values, mask)
    elif OP == "xor":
        return tl.atomic_xor(pointers, values, mask)
    elif OP == "min" or OP == "umin":
        return tl.atomic_min(pointers, values, mask)
    elif OP == "max" or OP == "umax":
        return tl.atomic_max(pointers, values, mask)
    elif OP == "xchg":
        return tl.atomic_xchg(pointers, values, mask)
    else:
        # It takes no mask, so masked-off elements expect a value that is never there.
        return tl.atomic_cas(pointers, tl.where(mask, 1, 77).to(values.dtype), values)


@triton.jit
def _each(x: tl.tensor, keys: tl.tensor, y: tl.tensor, counts: tl.tensor, OPS: tl.constexpr) -> None:
    i = tl.arange(0, 256)
    start, operands, mask = tl.load(x + i), tl.load(x + 256 + i), i % 5 != 0
    buffer = tle.gpu.alloc([256], start.dtype)
    for n in tl.static_range(len(OPS)):
        buffer.store(start)
        tl.store(
            y + n * 512 + i, _update(tle.gpu.local_ptr(buffer), operands, mask, tl.constexpr(OPS[n])), mask
        )
        tl.store(y + n * 512 + 256 + i, buffer.load())
    if OPS[0] == "add":
        bins = tle.gpu.alloc([16], start.dtype, init_value=0)
        tl.atomic_add(tle.gpu.local_ptr(bins, (tl.load(keys + i),)), operands, sem="relaxed")
        tl.store(counts + tl.arange(0, 16), bins.load())


def _check(device: torch.device, dtype: torch.dtype, *ops: str) -> None:
    """Each op with its old values, and then adds of which many meet in one address, or in one word."""
    x, keys = integers(-3, 4, 2, 256, dtype=dtype), integers(0, 16, 256)
    if dtype == torch.int64:
        x[1] *= 2**32 + 1
    y, counts = output(device, len(ops), 2, 256, dtype=dtype), output(device, 16, dtype=dtype)
    _each[(1,)](x.to(device), keys.to(device), y, counts, ops)
    mask = torch.arange(256) % 5 != 0
    for op, (olds, ends) in zip(ops, y.cpu(), strict=True):
        expect(f"what {op} returned", olds[mask], x[0, mask])
        expect(f"what {op} left", ends, torch.where(mask, _MEANING[op](*x), x[0]))
    if ops[0] == "add":
        expect("contended adds", counts, torch.zeros(16).double().index_add(0, keys, x[1].double()))


def int32(device: torch.device) -> None:
    """Every atomic works on 32-bit integers."""
    _check(device, torch.int32, *_MEANING)


def int64(device: torch.device) -> None:
    """Every atomic works on 64-bit integers."""
    _check(device, torch.int64, *_MEANING)


def float32(device: torch.device) -> None:
    """Every atomic that takes floats works on float32."""
    _check(device, torch.float32, "add", "min", "max", "xchg", "cas")


def float64(device: torch.device) -> None:
    """Add and compare-and-swap work on float64."""
    with needing("float64", load_float64_kernel):
        _check(device, torch.float64, "add", "cas")


def float16(device: torch.device) -> None:
    """Add and compare-and-swap work on float16, and leave the other half of the word alone."""
    _check(device, torch.float16, "add", "cas")


def bfloat16(device: torch.device) -> None:
    """Add and compare-and-swap work on bfloat16, which some compilers hold as an integer."""
    _check(device, torch.bfloat16, "add", "cas")


def int16(device: torch.device) -> None:
    """Compare-and-swap works on 16-bit integers."""
    _check(device, torch.int16, "cas")


@triton.jit
def _copies(y: tl.tensor) -> None:
    i = tl.arange(0, 8)
    cells = tle.gpu.alloc([8], tl.int32, init_value=i)
    olds = tl.atomic_add(tle.gpu.local_ptr(cells), 10)
    last = tl.atomic_add(tle.gpu.local_ptr(cells, (7,)), 100)
    at = i[:, None] * 128 + tl.arange(0, 128)[None, :]
    tl.store(y + at, (olds + 1000 * last + 100_000 * cells.load())[:, None])


def once_per_element(device: torch.device) -> None:
    """An element that many threads hold is updated once, and all of them see its old value."""
    y, i = output(device, 8, 128), torch.arange(8)
    _copies[(1,)](y, num_warps=8)
    expect("the old and new values", y, (i + 17_000 + 100_000 * (i + 10 + 100 * (i == 7)))[:, None])


CHECKS = [int32, int64, float32, float64, float16, bfloat16, int16, once_per_element]
