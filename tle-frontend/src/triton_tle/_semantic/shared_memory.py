"""The ops on shared memory that Triton cannot express: markers when compiling, NumPy when interpreting."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from triton_tle._semantic.checks import shape_of
from triton_tle._shapes import Shape
from triton_tle._triton.builtins import DType, Kernel, Tensor
from triton_tle._triton.pointers import LocalPointer

if TYPE_CHECKING:
    from triton_tle._interpreter.shared_memory import SharedMemory


def _reference() -> SharedMemory:
    """Imported late, because that hooks into Triton's interpreter."""
    from triton_tle._interpreter.shared_memory import REFERENCE

    return REFERENCE


def alloc(kernel: Kernel, dtype: DType, size: int, alignment: int, sync: str, rounding: str) -> Tensor:
    if kernel.interpreted:
        return _reference().alloc(dtype, size, alignment)
    values = {"size": size, "alignment": alignment, "sync": sync, "rounding": rounding or None}
    return kernel.marker("tle.alloc", [], [LocalPointer(dtype)], label="buffer", **values)[0]


def indexed(kernel: Kernel, pointers: Tensor, indices: Sequence[Tensor], shape: Shape) -> Tensor:
    """`pointers`, which were made from `indices` into a view of `shape`. The interpreter checks those."""
    return _reference().indexed(pointers, indices, shape) if kernel.interpreted else pointers


def viewed(kernel: Kernel, pointer: Tensor, start: Tensor, last: int) -> Tensor:
    """`pointer`, which is the base of a view whose `start` must be from 0 to `last`."""
    return _reference().viewed(pointer, start, last) if kernel.interpreted else pointer


def rounded(kernel: Kernel, pointers: Tensor, rounding: str) -> Tensor:
    """`pointers`, on which arithmetic deserves a warning because of their buffer's `rounding`."""
    if kernel.interpreted:
        return _reference().rounded(pointers, rounding)
    return kernel.marker("tle.rounded", [pointers], [pointers.type], rounding=rounding)[0]


def ask_for_async(kernel: Kernel) -> None:
    """Have the compiler warn if what this builtin moves stays synchronous."""
    if not kernel.interpreted:
        kernel.marker("tle.ask_async", [], [])


def staged(kernel: Kernel, value: Tensor) -> Tensor:
    """`value`, with a request to keep it in shared memory if it is a tensor of numbers."""
    if kernel.interpreted or not shape_of(value) or value.dtype.is_ptr():
        return value
    return kernel.marker("tle.stage", [value], [value.type])[0]
