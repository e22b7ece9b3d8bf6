"""Facts about shapes and alignment that the language and the compiler share."""

from __future__ import annotations

import math

Shape = tuple[int, ...]

#: Every buffer is aligned to this many bytes, so no vector is wider.
BUFFER_ALIGNMENT = 16


def is_power_of_two(number: int) -> bool:
    return number > 0 and number & (number - 1) == 0


def ceil_power(number: int) -> int:
    """The least power of two that is not below it."""
    return 1 << max(number - 1, 0).bit_length()


def row_major(shape: Shape) -> Shape:
    """The strides, in elements."""
    return tuple(math.prod(shape[dim + 1 :]) for dim in range(len(shape)))
