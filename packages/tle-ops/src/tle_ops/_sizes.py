"""Arithmetic on sizes and strides, on the host."""

from __future__ import annotations

import functools
import itertools


def ceil_power(number: int) -> int:
    return 1 << max(number - 1, 0).bit_length()


def floor_power(number: int) -> int:
    return 1 << max(number.bit_length() - 1, 0)


def ceil_div(number: int, divisor: int) -> int:
    return (number + divisor - 1) // divisor


def vector_of(itemsize: int) -> int:
    """The elements that a thread loads at once."""
    return min(16 // itemsize, 8)


@functools.lru_cache(maxsize=1024)
def span(shape: tuple[int, ...], strides: tuple[int, ...]) -> int:
    """The elements from a tensor's first to its last, with the gaps. It must not be empty."""
    return 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))


def merged_stride(shape: tuple[int, ...], strides: tuple[int, ...]) -> int | None:
    """The stride of these dimensions taken as one, or `None` if they do not merge."""
    dims = [(size, stride) for size, stride in zip(shape, strides, strict=True) if size > 1]
    if any(major != size * minor for (_, major), (size, minor) in itertools.pairwise(dims)):
        return None
    return dims[-1][1] if dims else 0
