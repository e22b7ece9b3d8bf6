"""Matrix products that read their factors from shared memory, and run while the partition goes on."""

from __future__ import annotations

from typing import Any

from triton_tle._errors import check
from triton_tle._semantic import wgmma as products
from triton_tle._semantic.checks import describe, shape_of
from triton_tle._semantic.wgmma import DEFAULT_DTYPE, Factor
from triton_tle._triton.builtins import DType, Kernel, Tensor, builtin
from triton_tle.language.gpu._buffer import buffered_tensor
from triton_tle.language.gpu._layouts import nv_mma_shared_layout
from triton_tle.language.gpu._tensor_memory import addressed


def _factor(name: str, value: Any, transposed: bool) -> Factor:
    if name == "a" and shape_of(value):
        return Factor(name, value, transposed)
    kinds = "a buffer or a tensor" if name == "a" else "a buffer"
    check(isinstance(value, buffered_tensor), f"{name} must be {kinds}, got {describe(value)}")
    view = addressed(value, "wgmma")
    check(
        isinstance(value.type.layout, nv_mma_shared_layout),
        f"{name} must have an nv_mma_shared_layout, got {type(value.type.layout).__name__}; "
        "allocate it with layout=None and nv_mma_shared_layout=True",
    )
    return Factor(name, view, transposed)


@builtin
def wgmma(
    kernel: Kernel,
    a: buffered_tensor | Tensor,
    b: buffered_tensor,
    acc: Tensor | None = None,
    input_precision: str | None = None,
    max_num_imprecise_acc: int | None = None,
    out_dtype: DType = DEFAULT_DTYPE,
    trans_a: bool = False,
    trans_b: bool = False,
) -> Tensor:
    """Start `a @ b + acc`. Until `wgmma_wait` covers the result, it can only be another `wgmma`'s `acc`.

    After transposing, M is a multiple of 64, N of 8, and K at least 16, or 32 for 8-bit factors. The result
    is int32 for int8, float32 for bfloat16 and float32, and otherwise `out_dtype`. The precisions are
    those of `tl.dot`.
    """
    factors = _factor("a", a, trans_a), _factor("b", b, trans_b)
    return products.start(kernel, *factors, acc, input_precision, max_num_imprecise_acc, out_dtype)


@builtin
def wgmma_wait(kernel: Kernel, pendings: int | Tensor, acc: Tensor | None = None) -> Tensor:
    """Wait until only the partition's newest `pendings` calls of `wgmma` may be running, and return `acc`.

    `wgmma_wait(acc)` waits for all.
    """
    return products.wait(kernel, pendings, acc)
