"""`cumsum`: the choice of result type, and of the type that the sum is taken in."""

from __future__ import annotations

from collections.abc import Sequence

import triton.language as tl

from triton_tle._errors import check
from triton_tle._semantic.checks import check_flag, describe, dimension, shape_of
from triton_tle._triton.builtins import DType, Kernel, Tensor


def widened(dtype: DType) -> DType:
    if dtype.is_int() and dtype.int_bitwidth < 32:
        return tl.int32 if dtype.is_int_signed() else tl.uint32
    return tl.float32 if dtype.is_bf16() or dtype.is_fp8() else dtype


def cumsum(
    kernel: Kernel, input: object, axis: object, reverse: object, dtype: object
) -> tuple[Tensor, Tensor]:
    check(isinstance(input, (tl.tensor, int, float)), f"cumsum needs a tensor, got {describe(input)}")
    input = kernel.tensor(input)
    check(not input.dtype.is_ptr(), f"cumsum needs integers or floats, got {describe(input)}")
    check_flag("reverse", reverse)
    axis = dimension("axis", axis, max(len(shape_of(input)), 1))
    dtype = widened(input.dtype) if dtype is None else dtype
    check(
        isinstance(dtype, tl.dtype) and (dtype.is_int() or dtype.is_floating()) and not dtype.is_bool(),
        f"dtype must be an integer or float type of 8 bits or more, got {describe(dtype)}",
    )
    input = kernel.tl.cast(input, dtype)
    if not shape_of(input):
        return kernel.tl.cast(kernel.tl.full([], 0, widened(dtype)), dtype), input
    exclusive, total = _scan(kernel, kernel.tl.cast(input, widened(dtype)), axis, bool(reverse))
    return kernel.tl.cast(exclusive, dtype), kernel.tl.cast(total, dtype)


def _scan(kernel: Kernel, input: Tensor, axis: int, reverse: bool) -> Sequence[Tensor]:
    if kernel.interpreted:
        from triton_tle._interpreter import registers

        return registers.cumsum(input, axis, reverse)
    rest = [size for dim, size in enumerate(shape_of(input)) if dim != axis]
    types = [input.type, tl.block_type(input.dtype, rest) if rest else input.dtype]
    return kernel.marker("tle.cumsum", [input], types, axis=axis, reverse=int(reverse))
