"""Builtins on shared memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from triton_tle._errors import check
from triton_tle._semantic import copy as copying
from triton_tle._semantic import views
from triton_tle._semantic.checks import check_flag, describe
from triton_tle._semantic.shared_memory import ask_for_async
from triton_tle._triton.builtins import DType, Kernel, Tensor, builtin
from triton_tle.language.gpu import _layouts as layouts
from triton_tle.language.gpu._alloc import Storage, allocate
from triton_tle.language.gpu._barriers import opened
from triton_tle.language.gpu._buffer import buffered_tensor
from triton_tle.language.gpu._layouts import smem
from triton_tle.language.gpu._tensor_memory import addressed


@builtin
def alloc(
    kernel: Kernel,
    shape: Sequence[int],
    dtype: DType,
    layout: layouts.layout | None = None,
    scope: layouts.scope = smem,
    init_value: Tensor | None = None,
    alias: buffered_tensor | None = None,
    alias_offset_bytes: int = 0,
    nv_mma_shared_layout: bool = True,
    alignment_bytes: int | None = None,
    sync: str = "auto",
) -> buffered_tensor:
    """Return a buffer in the program's shared or tensor memory, undefined unless `init_value` fills it.

    Either of the last two sizes that is a multiple of 16 is rounded up to a power of two, unless
    `nv_mma_shared_layout=False`. With `alias`, return a view of that buffer's bytes from
    `alias_offset_bytes` on. With `sync="manual"`, the kernel orders the buffer's accesses itself, with
    `tl.debug_barrier()`.
    """
    options = Storage(init_value, alias, alias_offset_bytes, alignment_bytes, sync)
    return allocate(kernel, shape, dtype, layout, scope, nv_mma_shared_layout, options)


@builtin
def local_ptr(
    kernel: Kernel,
    buffer: buffered_tensor,
    indices: Sequence[Any] | None = None,
    shape: Sequence[int] | None = None,
) -> Tensor:
    """Return pointers for `tl.load`, `tl.store` and the atomics: to the whole buffer, or at `indices`.

    There is one index a dimension. They broadcast against each other and to `shape`, and are unchecked.
    """
    check(isinstance(buffer, buffered_tensor), f"local_ptr needs a buffer from alloc, got {describe(buffer)}")
    return views.user_pointers(kernel, addressed(buffer, "local_ptr"), indices, shape)


@builtin
def copy(
    kernel: Kernel,
    src: Any,
    dst: Any,
    shape: Sequence[int],
    offsets: Sequence[Any] | None = None,
    barrier: Any = None,
    mask: Tensor | None = None,
    other: Tensor | float | None = None,
    is_async: bool = False,
    eviction_policy: str = "",
) -> None:
    """Copy a whole buffer from or to a tensor of pointers, or the block of a descriptor at `offsets`.

    Masked-off elements become `other` (default 0) on the way in, and are skipped on the way out. Values are
    cast as by `tl.store`. The compiler makes a copy asynchronous where it can; with `is_async`, it warns
    where it cannot. Pointers cover a size that is no power of two with the next one.
    With `barrier`, a copy from a descriptor returns at once, and arrives there when its bytes have landed.
    """
    inbound = isinstance(dst, buffered_tensor)
    check(
        inbound != isinstance(src, buffered_tensor),
        f"exactly one side of a copy must be a buffer, got {describe(src)} and {describe(dst)}",
    )
    check_flag("is_async", is_async)
    buffer, far = (dst, src) if inbound else (src, dst)
    view, arrival = addressed(buffer, "copy"), None if barrier is None else opened(barrier, "copy")
    if is_async and inbound:
        ask_for_async(kernel)
    copying.copy(kernel, view, far, inbound, shape, offsets, mask, other, eviction_policy, arrival)
