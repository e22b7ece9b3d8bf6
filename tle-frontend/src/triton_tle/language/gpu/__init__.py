"""Buffers in shared and tensor memory, and pointers into the former."""

from triton_tle.language.gpu import types
from triton_tle.language.gpu._core import alloc, copy, local_ptr, memory_space, pipeline, storage_kind
from triton_tle.language.gpu._tensor_memory import dealloc
from triton_tle.language.gpu.types import (
    buffered_tensor,
    buffered_tensor_type,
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
    "alloc",
    "buffered_tensor",
    "buffered_tensor_type",
    "copy",
    "dealloc",
    "layout",
    "local_ptr",
    "memory_space",
    "nv_mma_shared_layout",
    "pipeline",
    "scope",
    "shared_layout",
    "smem",
    "storage_kind",
    "swizzled_shared_layout",
    "tensor_memory_layout",
    "tmem",
    "types",
]
