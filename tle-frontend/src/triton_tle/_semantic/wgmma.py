"""`wgmma`: a matrix product that runs while the partition goes on."""

from __future__ import annotations

from typing import Any, NamedTuple

import triton.language as tl

from triton_tle._errors import check
from triton_tle._semantic import views
from triton_tle._semantic.checks import check_flag, check_release, describe, is_int, shape_of
from triton_tle._semantic.views import View
from triton_tle._shapes import Shape
from triton_tle._triton.builtins import DType, Kernel, Tensor

DEFAULT_DTYPE: DType = tl.float32
_SAME_ON_BOTH_SIDES = (tl.int8, tl.float16, tl.bfloat16, tl.float32)


class Factor(NamedTuple):
    name: str
    source: View | Tensor
    transposed: Any

    @property
    def dtype(self) -> DType:
        return self.source.geometry.dtype if isinstance(self.source, View) else self.source.dtype

    @property
    def shape(self) -> Shape:
        """After transposing."""
        shape = self.source.geometry.shape if isinstance(self.source, View) else shape_of(self.source)
        return shape[::-1] if self.transposed else shape

    def load(self, kernel: Kernel) -> Tensor:
        value = views.load(kernel, self.source) if isinstance(self.source, View) else self.source
        return kernel.tl.trans(value) if self.transposed else value


def start(
    kernel: Kernel, a: Factor, b: Factor, acc: Any, precision: Any, imprecise: Any, out_dtype: Any
) -> Tensor:
    check_release("wgmma")
    dtype, shape = _result_dtype(a.dtype, b.dtype, out_dtype), _result_shape(a, b)
    check(
        acc is None or (shape_of(acc) == shape and acc.dtype == dtype),
        f"acc must be a tensor of shape {list(shape)} and dtype {dtype}, got {describe(acc)}",
    )
    check(
        imprecise is None or (is_int(imprecise) and imprecise >= 0),
        f"max_num_imprecise_acc must be None or a compile-time integer, 0 or more, got {describe(imprecise)}",
    )
    left, right = a.load(kernel), b.load(kernel)
    options = {"input_precision": precision, "max_num_imprecise_acc": imprecise, "out_dtype": dtype}
    if kernel.interpreted:
        from triton_tle._interpreter import wgmma

        kernel.tl.dot(left, right, **options)  # For its checks of the options.
        return wgmma.start(left, right, acc, dtype)
    product = kernel.tl.dot(left, right, acc, **options)
    return kernel.marker("tle.started", [product], [product.type])[0]


def _result_dtype(a: DType, b: DType, asked: Any) -> DType:
    check(
        (a.is_fp8() and b.is_fp8()) or (a == b and a in _SAME_ON_BOTH_SIDES),
        f"a and b must both be float8, or both int8, float16, bfloat16 or float32, got {a} and {b}",
    )
    if a == tl.int8:
        return tl.int32
    check(
        isinstance(asked, tl.dtype) and asked in (tl.float16, tl.float32),
        f"out_dtype must be tl.float32 or tl.float16, got {describe(asked)}; cast the result with .to()",
    )
    return tl.float32 if a in (tl.bfloat16, tl.float32) else asked


def _result_shape(a: Factor, b: Factor) -> Shape:
    for factor in (a, b):
        check_flag(f"trans_{factor.name}", factor.transposed)
        check(
            len(factor.shape) == 2,
            f"{factor.name} must have rank 2, got rank {len(factor.shape)}; take a slot, or reshape it",
        )
    (m, k), (rows, n) = a.shape, b.shape
    found = f"after transposing, a is {list(a.shape)} and b is {list(b.shape)}"
    least = 32 if a.dtype.primitive_bitwidth == 8 else 16
    check(k == rows, f"a's columns must be as many as b's rows, but {found}")
    check(m % 64 == 0, f"M must be a multiple of 64, but {found}")
    check(n % 8 == 0, f"N must be a multiple of 8, but {found}")
    check(k >= least, f"K must be at least {least} for {a.dtype}, but {found}")
    return m, n


def wait(kernel: Kernel, pendings: Any, acc: Any) -> Tensor | None:
    check_release("wgmma_wait")
    if acc is None and shape_of(pendings):
        pendings, acc = 0, pendings
    check(
        is_int(pendings) and pendings >= 0,
        f"pendings must be a compile-time integer, 0 or more, got {describe(pendings)}",
    )
    check(acc is None or shape_of(acc), f"acc must be the tensor that wgmma returned, got {describe(acc)}")
    if kernel.interpreted:
        from triton_tle._interpreter import wgmma

        wgmma.wait(pendings)
        return acc
    if acc is None:
        kernel.marker("tle.wait_dots", [], [], pendings=pendings)
        return None
    return kernel.marker("tle.wait_dots", [acc], [acc.type], pendings=pendings)[0]
