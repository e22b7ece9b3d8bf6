"""`wgmma`: the product is computed at once, and withheld until a wait has covered it."""

from __future__ import annotations

import threading
from collections import deque

import numpy as np

from triton_tle._triton import interpreter
from triton_tle._triton.builtins import DType, Tensor
from triton_tle._triton.interpreter import Array, Withheld, array


class _Partition(threading.local):
    """Each partition runs on a thread of its own."""

    def __init__(self) -> None:
        #: The products that are running, oldest first.
        self.running: deque[Withheld] = deque()


_PARTITION = _Partition()


def start(a: Tensor, b: Tensor, acc: Tensor | None, dtype: DType) -> Tensor:
    with np.errstate(over="ignore", invalid="ignore"):
        sums = _values(a) @ _values(b)
        if acc is not None:
            sums += acc.handle.result if isinstance(acc.handle, Withheld) else array(acc)
        result = (sums.astype(np.int64) if dtype.is_int() else sums).astype(interpreter.numpy_type(dtype))
    product = interpreter.tensor(result, dtype)
    product.handle = Withheld(
        result,
        dtype,
        f"the result of the wgmma at {interpreter.kernel_line(source=False)} is used before a wgmma_wait has "
        "covered it; until acc = tle.gpu.wgmma_wait(0, acc), it can only be the acc of another wgmma",
    )
    _PARTITION.running.append(product.handle)
    return product


def wait(pendings: int) -> None:
    while len(_PARTITION.running) > pendings:
        _PARTITION.running.popleft().refusal = None


def _values(factor: Tensor) -> Array:
    """As float64, which holds any sum of int8 products exactly. NumPy keeps bfloat16 and float8 as bits."""
    data = array(factor)
    if factor.dtype.is_bf16():
        data = (data.astype(np.uint32) << 16).view(np.float32)
    elif factor.dtype.is_fp8():
        data = _float8_values(factor.dtype)[data.view(np.uint8)]
    return data.astype(np.float64)


def _float8_values(dtype: DType) -> Array:
    """The value of each of the 256 patterns of bits."""
    width = dtype.fp_mantissa_width
    exponent, fraction = np.divmod(np.arange(128), 1 << width)
    sizes = ((exponent > 0) + fraction / (1 << width)) * 2.0 ** (
        np.maximum(exponent, 1) - dtype.exponent_bias
    )
    if dtype.is_fp8e5():
        sizes[-4:] = np.inf, np.nan, np.nan, np.nan
    elif dtype.is_fp8e4nv():
        sizes[-1] = np.nan
    values = np.concatenate([sizes, -sizes])
    if dtype.is_fp8e4b8() or dtype.is_fp8e5b16():
        values[128] = np.nan
    return values
