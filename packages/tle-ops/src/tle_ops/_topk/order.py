"""What the kernels need to know of the order of `tle.sort`, besides `tle.sort_key`."""

from __future__ import annotations

import triton
import triton.language as tl

from tle_ops._arguments import FLOATS, SIGNED, UNSIGNED

DTYPES = (*FLOATS, *SIGNED, *UNSIGNED)


@triton.jit
def last_value(like: tl.tensor, LARGEST: tl.constexpr) -> tl.tensor:
    """The value that comes last, in the type that the pointer `like` leads to."""
    DTYPE: tl.constexpr = like.dtype.element_ty
    if DTYPE.is_floating():
        return tl.full([], float("-inf" if LARGEST else "nan"), tl.float32).to(DTYPE)
    else:
        return tl.full([], DTYPE.get_int_min_value() if LARGEST else DTYPE.get_int_max_value(), DTYPE)
