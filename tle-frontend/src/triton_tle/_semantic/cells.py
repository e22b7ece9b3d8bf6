"""The ops on the cells of barriers and pipes: markers when compiling, a model when interpreting.

A cell is eight bytes of shared memory that hold one barrier. It counts arrivals, and when it has all that it
expects, its phase completes and the next begins. The first phase has parity 0.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import triton.language as tl

from triton_tle._semantic import shared_memory
from triton_tle._semantic.checks import is_int
from triton_tle._shapes import BUFFER_ALIGNMENT
from triton_tle._triton.builtins import DType, Kernel, Tensor, bytes_of

if TYPE_CHECKING:
    from triton_tle._interpreter.cells import Cells


def _reference() -> Cells:
    """Imported late, because that hooks into Triton's interpreter."""
    from triton_tle._interpreter.cells import REFERENCE

    return REFERENCE


def alloc(kernel: Kernel, count: int, dtype: DType = tl.int64) -> Tensor:
    """A pointer to the first of `count` elements, around whose accesses the compiler puts no barriers."""
    return shared_memory.alloc(kernel, dtype, count * bytes_of(dtype), BUFFER_ALIGNMENT, "manual", "")


def parity(kernel: Kernel, number: Any, flipped: bool) -> Tensor:
    """The low bit of an integer, or its opposite, as an int32 scalar."""
    if is_int(number):
        return kernel.tensor(number & 1 ^ flipped)
    bit = kernel.both(kernel.tl.cast(number, tl.int32), kernel.tensor(1))
    return kernel.xor(bit, kernel.tensor(1)) if flipped else bit


def init(kernel: Kernel, first: Tensor, count: int, arrivals: int, role: str, *, ready: bool = False) -> None:
    if kernel.interpreted:
        _reference().init(first, count, arrivals, role)
    else:
        kernel.marker(
            "tle.init_barriers", [first], [], count=count, arrivals=arrivals, role=role, ready=int(ready)
        )


def wait(
    kernel: Kernel,
    cell: Tensor,
    parity: Tensor,
    call: str,
    *,
    slot: int | None = None,
    end: str | None = None,
) -> None:
    """Block while the cell's current phase has `parity`. `call` is the builtin that the kernel used."""
    if kernel.interpreted:
        _reference().wait(cell, parity, call, end)
    else:
        kernel.marker("tle.wait", [cell, parity], [], call=call, slot=slot, end=end)


def arrive(
    kernel: Kernel, cell: Tensor, count: int, call: str, *, slot: int | None = None, end: str | None = None
) -> None:
    if kernel.interpreted:
        _reference().arrive(cell, count, call, end)
    else:
        kernel.marker("tle.arrive", [cell], [], count=count, call=call, slot=slot, end=end)


def named_barrier(kernel: Kernel, cell: Tensor, waits: bool, threads: int, slot: int) -> None:
    if kernel.interpreted:
        _reference().named_barrier(cell, waits)
    else:
        kernel.marker("tle.named_barrier", [cell], [], waits=int(waits), threads=threads, slot=slot)


def declare_pipe(
    kernel: Kernel,
    first: Tensor,
    flags: Tensor,
    fields: dict[str, Tensor],
    title: str,
    capacity: int,
    readers: Sequence[str],
    one_shot: bool,
) -> None:
    if kernel.interpreted:
        _reference().declare_pipe(first, title, capacity, one_shot)
        return
    names = {"title": title, "readers": ",".join(readers), "fields": ",".join(fields)}
    operands = [first, flags, *fields.values()]
    kernel.marker("tle.pipe", operands, [], capacity=capacity, one_shot=int(one_shot), **names)


def held(kernel: Kernel, base: Tensor, first: Tensor, stage: Any, end: str) -> Tensor:
    """`base`, as the pointer to a stage that `end` of the pipe at `first` holds. The writer's end is ""."""
    if kernel.interpreted:
        return _reference().held(base, first, kernel.tensor(stage), end)
    full = kernel.add(first, stage)
    return kernel.marker("tle.held", [base, full], [base.type], side="reader" if end else "writer")[0]


def meet(kernel: Kernel, cell: Tensor) -> None:
    """Block until every partition that uses the cell's pipe is here."""
    if kernel.interpreted:
        _reference().meet(cell)
    else:
        kernel.marker("tle.meet", [cell], [])
