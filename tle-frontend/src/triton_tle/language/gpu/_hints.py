"""Builtins that tune a kernel, and never change its results."""

from __future__ import annotations

from typing import Any

from triton_tle._errors import check
from triton_tle._semantic.checks import describe, is_int, shape_of
from triton_tle._semantic.shared_memory import staged
from triton_tle._triton.builtins import Kernel, Tensor, builtin
from triton_tle._triton.values import Range
from triton_tle.language.gpu._encodings import distributed_encoding
from triton_tle.language.gpu._layouts import scope, smem, tmem

#: FlagTree's limit.
_MOST_PENDING = 7


@builtin
def memory_space(kernel: Kernel, input: Tensor, space: str | scope) -> Tensor:
    """Return `input`. `space` is a hint about where to keep it, which never changes the result."""
    spaces = ("shared_memory", "register", "tensor_memory")
    check(
        isinstance(space, scope) or (isinstance(space, str) and space in spaces),
        f"space must be one of {spaces}, got {describe(space)}",
    )
    return staged(kernel, input) if space in ("shared_memory", smem) else input


# FlagTree's manual uses this name both for the function and for a namespace of the scopes.
storage_kind = memory_space
vars(storage_kind).update(smem=smem, tmem=tmem)


class pipeline(Range):
    """`tl.range`, for a loop that stages its data."""

    def __init__(
        self,
        arg1: Any,
        arg2: Any = None,
        step: Any = None,
        num_stages: int | None = None,
        loop_unroll_factor: int | None = None,
    ) -> None:
        super().__init__(arg1, arg2, step, num_stages, loop_unroll_factor)


@builtin
def set_layout(kernel: Kernel, value: Tensor, layout: distributed_encoding) -> Tensor:
    """Return `value`. FlagTree gives it `layout`; here Triton chooses every layout."""
    check(
        isinstance(layout, distributed_encoding),
        f"layout must be a distributed encoding, such as a BlockEncoding, got {describe(layout)}",
    )
    check(
        len(shape_of(value)) == layout.rank > 0,
        f"a layout of rank {layout.rank} needs a tensor of that rank, got {describe(value)}",
    )
    return value


@builtin
def async_commit_group(kernel: Kernel) -> None:
    """Nothing is needed: the compiler commits each copy."""


@builtin
def async_wait_group(kernel: Kernel, max_pending: int = 0) -> None:
    """Nothing is needed: each access to a buffer waits for the copies that it depends on."""
    check(
        is_int(max_pending) and 0 <= max_pending <= _MOST_PENDING,
        f"max_pending must be in [0, {_MOST_PENDING}] and known at compile time, got {describe(max_pending)}",
    )
