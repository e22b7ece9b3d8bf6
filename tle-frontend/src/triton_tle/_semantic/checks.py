"""Checks that several builtins share. Triton adds the user's line to what they raise."""

from __future__ import annotations

from typing import Any, TypeGuard

import triton.language as tl

from triton_tle._errors import check
from triton_tle._shapes import Shape
from triton_tle._triton import why_too_old_for_partitions
from triton_tle._triton.builtins import Tensor
from triton_tle._triton.values import Reference


def describe(value: object) -> str:
    if isinstance(value, tl.tensor):
        kind = f"tensor of shape {list(shape_of(value))}" if shape_of(value) else "run-time scalar"
        return f"a {kind} and dtype {value.dtype}"
    if isinstance(value, tuple):
        return f"[{', '.join(map(describe, value))}]"
    return f"{value!r}, whose values buffer.load() reads" if isinstance(value, Reference) else repr(value)


def is_int(value: object) -> TypeGuard[int]:
    return isinstance(value, int) and not isinstance(value, bool)


def is_index(value: object) -> bool:
    """A Python int, or a tensor of integers."""
    return is_int(value) or (
        isinstance(value, tl.tensor) and value.dtype.is_int() and not value.dtype.is_bool()
    )


def shape_of(value: Tensor) -> Shape:
    return tuple(map(int, value.type.shape)) if isinstance(value, tl.tensor) and value.type.is_block() else ()


def broadcasts(shape: Shape, to: Shape) -> bool:
    return len(shape) <= len(to) and all(
        size in (1, full) for size, full in zip(shape[::-1], to[::-1], strict=False)
    )


def static_shape(what: str, shape: Any, error: type[Exception] = ValueError) -> Shape:
    """`error` is for sizes of the right type and the wrong value."""
    check(
        isinstance(shape, tuple) and all(map(is_int, shape)),
        f"{what} must be a list of compile-time integers, got {describe(shape)}; "
        "annotate sizes as tl.constexpr",
    )
    check(shape and min(shape) > 0, f"{what} must have one or more positive sizes, got {list(shape)}", error)
    return tuple(shape)


def check_positive(what: str, number: object, most: int) -> None:
    check(
        is_int(number) and 0 < number <= most,
        f"{what} must be a compile-time integer from 1 to {most}, got {describe(number)}",
    )


def check_scalar_index(what: str, value: object) -> None:
    check(is_index(value) and not shape_of(value), f"{what} must be an integer scalar, got {describe(value)}")


def check_release(builtin: str) -> None:
    """For the builtins of partitions, barriers, pipes and `wgmma`."""
    if reason := why_too_old_for_partitions():
        raise ValueError(f"{builtin} is unavailable: {reason}")


def dimension(what: str, dim: Any, rank: int) -> int:
    check(
        is_int(dim) and -rank <= dim < rank,
        f"{what} must be a compile-time integer from {-rank} to {rank - 1}, got {describe(dim)}",
    )
    return int(dim % rank)


def check_flag(what: str, flag: object) -> None:
    check(isinstance(flag, int), f"{what} must be a compile-time bool, got {describe(flag)}")
