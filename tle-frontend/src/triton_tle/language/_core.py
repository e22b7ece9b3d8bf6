"""Builtins on register tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import triton.language as tl

from triton_tle._semantic import scan, tiles
from triton_tle._semantic.checks import check_flag
from triton_tle._semantic.shared_memory import ask_for_async, staged
from triton_tle._triton.builtins import DType, Kernel, Tensor, builtin
from triton_tle._triton.values import Range


@builtin
def cumsum(
    kernel: Kernel, input: Tensor, axis: int = 0, reverse: bool = False, dtype: DType | None = None
) -> tuple[Tensor, Tensor]:
    """Return `(exclusive, total)`: the sum of the elements before each one, and of all, along `axis`.

    With `reverse`, of the elements after it. Without `dtype`, integers under 32 bits widen to 32,
    and bfloat16 and float8 to float32.
    """
    return scan.cumsum(kernel, input, axis, reverse, dtype)


exclusive_cumsum = cumsum


@builtin
def extract_tile(
    kernel: Kernel,
    x: Tensor,
    index: Any,
    tile_shape: Sequence[int] | int,
    strides: Sequence[int] | int | None = None,
) -> Tensor:
    """Return one tile of `x`. `index` counts tiles: a row-major number, or a coordinate a dimension.

    Tiles start every `strides` elements, by default their own size. A run-time index outside the grid gives
    zeros, and fails an assertion in debug mode.
    """
    return tiles.extract_tile(kernel, x, index, tile_shape, strides)


@builtin
def insert_tile(
    kernel: Kernel, x: Tensor, tile: Tensor, index: Any, strides: Sequence[int] | int | None = None
) -> Tensor:
    """Return `x` with one tile replaced. The rest is as for `extract_tile`; outside the grid, none is."""
    return tiles.insert_tile(kernel, x, tile, index, strides)


tl.tensor.extract_tile = extract_tile
tl.tensor.insert_tile = insert_tile


@builtin
def load(
    kernel: Kernel,
    pointer: Tensor,
    mask: Tensor | None = None,
    other: Tensor | None = None,
    boundary_check: Sequence[int] = (),
    padding_option: str = "",
    cache_modifier: str = "",
    eviction_policy: str = "",
    volatile: bool = False,
    is_async: bool = False,
) -> Tensor:
    """`tl.load`. `is_async` asks for a copy to shared memory that is waited for at the first use."""
    check_flag("is_async", is_async)
    if is_async:
        ask_for_async(kernel)
    value = kernel.load(
        pointer,
        mask,
        other,
        boundary_check=boundary_check,
        padding_option=padding_option,
        cache_modifier=cache_modifier,
        eviction_policy=eviction_policy,
        volatile=volatile,
    )
    return staged(kernel, value) if is_async else value


class range(Range):
    """`tl.range`. `reorder` is a hint that never changes the result."""

    def __init__(self, *args: Any, reorder: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.reorder = reorder
