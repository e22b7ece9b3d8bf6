"""*Marks* are a uint32 for each *word* of adjacent places, with a bit for each place that is wanted."""

from __future__ import annotations

import triton
import triton.language as tl

from triton_tle._triton.builtins import Kernel, Tensor, builtin
from triton_tle.language._methods.keys import floor_log2, wrapping_sub

#: The bits of each word that `list_many` takes in one turn.
_BITS = tl.constexpr(8)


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


@triton.jit
def list_few(targets: tl.tensor, marks: tl.tensor, starts: tl.tensor, most: tl.tensor) -> None:
    """Store each word's marked places from its target on. None has over `most`, which sets the time."""
    # A turn takes the lowest mark and the highest, whose steps do not wait for each other.
    front, back = targets, targets + population(marks) - 1
    for _ in range(0, most, 2):
        lowest = marks & ~wrapping_sub(marks, 1)
        highest = floor_log2(marks & ~(marks >> 1))
        tl.store(front, starts + floor_log2(lowest), mask=marks != 0)
        tl.store(back, starts + highest, mask=marks != lowest)
        marks &= ~lowest & ~(1 << (highest & 31).to(tl.uint32))
        front, back = front + 1, back - 1


@triton.jit
def list_many(targets: tl.tensor, marks: tl.tensor, starts: tl.tensor, WORD: tl.constexpr) -> None:
    """`list_few` in a time that does not depend on the marks.

    The targets of full words lie in one bank, so each takes its bits in another order than its neighbours.
    """
    skews = (tl.arange(0, marks.shape[0]) % WORD ^ 31)[None, :] ^ tl.arange(0, _BITS)[:, None]
    for first in range(0, WORD, _BITS):
        above = skews ^ first
        reached = marks[None, :] << above.to(tl.uint32)
        tl.store(
            (targets - 1)[None, :] + population(reached),
            (starts + 31)[None, :] - above,
            mask=reached.to(tl.int32, bitcast=True) < 0,
        )
