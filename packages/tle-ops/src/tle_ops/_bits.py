"""Bit counting, and arithmetic that wraps, in portable Triton."""

from __future__ import annotations

import triton
import triton.language as tl
from triton.language import core  # Triton 3.5 has `sub` only here.


@triton.jit
def wrapping_sub(left: tl.tensor, right: tl.tensor) -> tl.tensor:
    """In debug mode, a plain difference asserts that it does not overflow."""
    return core.sub(left, right, sanitize_overflow=False)


@triton.jit
def floor_log2(number: tl.tensor) -> tl.tensor:
    """For a power of two or a number below 2^24. Zero gives a negative result."""
    return (number.to(tl.float32).to(tl.int32, bitcast=True) >> 23) - 127


@triton.jit
def bit_length(number: tl.tensor) -> tl.tensor:
    # Without the bit after the leading one, the conversion cannot round up to the next power of two.
    return tl.maximum(floor_log2(number ^ (number & (number >> 1))) + 1, 0)
