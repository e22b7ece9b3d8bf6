"""Buffers in shared and tensor memory, pointers into the former, and partitions of a program's warps."""

from typing import TYPE_CHECKING

from triton_tle.language import _availability
from triton_tle.language.gpu import _concurrent, core, types
from triton_tle.language.gpu.core import (
    alloc,
    async_commit_group,
    async_wait_group,
    copy,
    dealloc,
    local_ptr,
    memory_space,
    pipeline,
    range,
    set_layout,
    storage_kind,
)
from triton_tle.language.gpu.types import (
    PENDING,
    READY,
    BlockEncoding,
    DotOperandEncoding,
    MmaEncoding,
    SlicedEncoding,
    barrier,
    buffered_tensor,
    buffered_tensor_type,
    distributed_encoding,
    layout,
    nv_mma_shared_layout,
    scope,
    shared_layout,
    smem,
    swizzled_shared_layout,
    tensor_memory_layout,
    tmem,
)

__all__ = [
    "PENDING",
    "READY",
    "BlockEncoding",
    "DotOperandEncoding",
    "MmaEncoding",
    "SlicedEncoding",
    "alloc",
    "async_commit_group",
    "async_wait_group",
    "barrier",
    "buffered_tensor",
    "buffered_tensor_type",
    "copy",
    "core",
    "dealloc",
    "distributed_encoding",
    "layout",
    "local_ptr",
    "memory_space",
    "nv_mma_shared_layout",
    "pipeline",
    "range",
    "scope",
    "set_layout",
    "shared_layout",
    "smem",
    "storage_kind",
    "swizzled_shared_layout",
    "tensor_memory_layout",
    "tmem",
    "types",
]

if TYPE_CHECKING:
    from triton_tle.language.gpu._concurrent import *  # noqa: F403
else:
    __getattr__ = _availability.serve(__name__, _concurrent.BUILTINS)
