"""Values and buffers with something for each row of a matrix."""

from __future__ import annotations

import triton
import triton.language as tl

from triton_tle.language import gpu


@triton.jit
def per_row(vector: tl.tensor) -> tl.tensor:
    """As a column. For one row it is a scalar, which has no layout for Triton to convert."""
    return tl.max(vector, 0) if vector.shape[0] == 1 else vector[:, None]


@triton.jit
def in_any_row(flags: tl.tensor) -> tl.tensor:
    """Without an axis, Triton would first change the flags' layout."""
    return flags if len(flags.shape) == 0 else tl.max(tl.max(flags.to(tl.int32), 1), 0) > 0


@triton.jit
def columns(matrix: tl.tensor) -> tl.tensor:
    """Each element's index in its row."""
    return tl.broadcast_to(tl.arange(0, matrix.shape[1])[None, :], matrix.shape)


@triton.jit
def cells(buffer: gpu.buffered_tensor, column: tl.tensor) -> tl.tensor:
    """Pointers into each row's own row of the buffer."""
    row = 0 if buffer.shape[0] == 1 else tl.arange(0, buffer.shape[0])[:, None]
    return gpu.local_ptr(buffer, (row, column))


@triton.jit
def afresh(matrix: tl.tensor) -> tl.tensor:
    """Through a buffer. Triton would spread the layout of a reshaped tensor's reduction to all its users."""
    return gpu.alloc(matrix.shape, matrix.dtype, init_value=matrix).load()


@triton.jit
def move(bits: tl.tensor, places: tl.tensor) -> tl.tensor:
    moved = gpu.alloc(bits.shape, bits.dtype)
    tl.store(cells(moved, places), bits)
    return moved.load()
