"""*Marks* are a uint32 for each *word* of adjacent places, with a bit for each place that is wanted."""

from __future__ import annotations

import triton
import triton.language as tl

from triton_tle._triton.builtins import Kernel, Tensor, builtin
from triton_tle.language._methods.keys import wrapping_sub


@builtin
def population(kernel: Kernel, marks: Tensor) -> Tensor:
    """How many each word has, as an int32."""
    return kernel.marker("tle.population", [marks], [tl.block_type(tl.int32, marks.type.shape)])[0]


@triton.jit
def bits_below(size: tl.tensor) -> tl.tensor:
    """The marks of so many first places. `size` may be negative, or above 32."""
    return ((1 << tl.minimum(tl.maximum(size, 0), 32).to(tl.int64)) - 1).to(tl.uint32)


@triton.jit
def first_marks(marks: tl.tensor, most: tl.tensor, WORD: tl.constexpr) -> tl.tensor:
    """The lowest `most` of each word, by a binary search for the last bit to keep."""
    size = tl.zeros_like(marks)
    for level in tl.static_range(1, WORD.bit_length()):
        fits = population(marks & (1 << size + (WORD >> level)) - 1) < most
        size += tl.where(fits, WORD >> level, 0).to(tl.uint32)
    return tl.where(most > 0, marks & wrapping_sub(2 << size, 1), 0)
