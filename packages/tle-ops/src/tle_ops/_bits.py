"""Bit counting, and arithmetic that wraps, in portable Triton."""

from __future__ import annotations

import triton
import triton.language as tl
from triton.language import core  # Triton 3.5 has `sub` and `mul` only here.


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


@triton.jit
def population(word: tl.tensor) -> tl.tensor:
    """The number of set bits in a uint32. LLVM knows this idiom, and emits one instruction."""
    word -= (word >> 1) & 0x5555_5555
    word = (word & 0x3333_3333) + ((word >> 2) & 0x3333_3333)
    word = (word + (word >> 4)) & 0x0F0F_0F0F
    return (core.mul(word, 0x0101_0101, sanitize_overflow=False) >> 24).to(tl.int32)
