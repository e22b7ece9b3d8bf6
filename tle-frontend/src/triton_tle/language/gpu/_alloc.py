"""Checks the arguments of `alloc`, and makes the buffer that they ask for."""

from __future__ import annotations

from typing import NamedTuple

from triton_tle._errors import check
from triton_tle._semantic import alloc as allocation
from triton_tle._semantic.checks import check_flag, describe
from triton_tle._semantic.views import View
from triton_tle._shapes import Shape
from triton_tle._triton.builtins import DType, Kernel, Tensor
from triton_tle.language.gpu import _layouts as layouts
from triton_tle.language.gpu import _tensor_memory as tensor_memory
from triton_tle.language.gpu._buffer import buffered_tensor, buffered_tensor_type


class Storage(NamedTuple):
    """The arguments that say where a buffer's bytes come from, and what they start as."""

    init_value: Tensor | None
    alias: buffered_tensor | None
    alias_offset_bytes: int
    alignment_bytes: int | None
    sync: str

    @property
    def has_defaults(self) -> bool:
        return self.alignment_bytes is None and self.sync == "auto"


def allocate(
    kernel: Kernel,
    shape: object,
    dtype: DType,
    layout: layouts.layout | None,
    scope: object,
    for_mma: object,
    storage: Storage,
) -> buffered_tensor:
    check(
        isinstance(scope, layouts.scope) and scope in (layouts.smem, layouts.tmem),
        f"scope must be tle.gpu.smem or tle.gpu.tmem, got {describe(scope)}",
    )
    if scope == layouts.smem:
        return _in_shared_memory(kernel, shape, dtype, layout, for_mma, storage)
    check(
        storage.alias is None and storage.alias_offset_bytes == 0 and storage.has_defaults,
        "tensor memory takes no alias, alignment_bytes or sync; drop them, or use scope=tle.gpu.smem",
    )
    return tensor_memory.allocate(kernel, shape, dtype, layout, storage.init_value)


def _in_shared_memory(
    kernel: Kernel,
    sizes: object,
    dtype: DType,
    layout: layouts.layout | None,
    for_mma: object,
    storage: Storage,
) -> buffered_tensor:
    check(
        layout is None or isinstance(layout, layouts.shared_layout),
        f"layout must be None or a shared_layout, got {describe(layout)}",
    )
    check_flag("nv_mma_shared_layout", for_mma)
    for_mma = for_mma if layout is None else isinstance(layout, layouts.nv_mma_shared_layout)
    asked, dtype = allocation.shape_and_dtype(sizes, dtype)
    shape = allocation.rounded_up(asked) if for_mma else asked
    view = _view(kernel, asked, shape, dtype, storage)
    if storage.init_value is not None:
        allocation.initialise(kernel, view, storage.init_value)
    if layout is None and for_mma:
        layout = layouts.nv_mma_shared_layout.make_default(shape, dtype)
    layout = layout or layouts.swizzled_shared_layout.make_default(len(shape))
    return buffered_tensor(view.base, buffered_tensor_type(view.geometry, layout, shape))


def _view(kernel: Kernel, asked: Shape, shape: Shape, dtype: DType, storage: Storage) -> View:
    if storage.alias is None:
        check(storage.alias_offset_bytes == 0, "alias_offset_bytes needs an alias")
        return allocation.allocate(kernel, asked, shape, dtype, storage.alignment_bytes, storage.sync)
    check(
        isinstance(storage.alias, buffered_tensor), f"alias must be a buffer, got {describe(storage.alias)}"
    )
    check(
        storage.init_value is None and storage.has_defaults,
        "an alias takes no init_value, alignment_bytes or sync; give them to a new buffer, not an alias",
    )
    whole = tensor_memory.addressed(storage.alias, "alias")
    return allocation.alias(kernel, asked, shape, dtype, whole, storage.alias_offset_bytes)
