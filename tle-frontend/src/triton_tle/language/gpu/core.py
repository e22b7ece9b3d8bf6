"""The builtins of `tle.gpu`."""

from triton_tle.language._core import range
from triton_tle.language.gpu._core import alloc, copy, local_ptr
from triton_tle.language.gpu._hints import (
    async_commit_group,
    async_wait_group,
    memory_space,
    pipeline,
    set_layout,
    storage_kind,
)
from triton_tle.language.gpu._tensor_memory import dealloc

__all__ = [
    "alloc",
    "async_commit_group",
    "async_wait_group",
    "copy",
    "dealloc",
    "local_ptr",
    "memory_space",
    "pipeline",
    "range",
    "set_layout",
    "storage_kind",
]
