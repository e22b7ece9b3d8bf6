"""The builtins of `tle.gpu`."""

from typing import TYPE_CHECKING

from triton_tle.language import _availability
from triton_tle.language._core import range
from triton_tle.language.gpu import _concurrent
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

if TYPE_CHECKING:
    from triton_tle.language.gpu._concurrent import *  # noqa: F403
else:
    __getattr__ = _availability.serve(__name__, _concurrent.BUILTINS)
