"""A row has a *head* up to the first aligned vector, a *body* of whole vectors, and a *tail*."""

from __future__ import annotations

from typing import NamedTuple

import triton
import triton.language as tl


class Row(NamedTuple):
    pointer: tl.tensor
    stride: tl.tensor
    #: Numbers of elements, in the type of an index. *Offsets* count from the body's start.
    head: tl.tensor
    body: tl.tensor
    length: tl.tensor


@triton.jit
def row_at(
    pointer: tl.tensor, length: tl.tensor, stride: tl.tensor, PLAN: tl.constexpr, ORDER: tl.constexpr
) -> Row:
    past = (pointer.to(tl.int64).to(tl.uint32) // (ORDER.width // 8) % PLAN.vector).to(length.dtype)
    head = tl.minimum(-past & (PLAN.vector - 1), length)
    return Row(pointer, stride, head, (length - head) & -PLAN.vector, length)


@triton.jit
def body_from(row: Row, offset: tl.tensor, PLAN: tl.constexpr, ORDER: tl.constexpr) -> tl.tensor:
    """A pointer to the vector at `offset`."""
    pointer = row.pointer + (row.head + offset) * row.stride
    if PLAN.vector > 1:
        pointer = tl.multiple_of(pointer, PLAN.vector * ORDER.width // 8)
    return pointer
