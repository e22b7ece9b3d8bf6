"""The TLE language. `docs/language.md` is its reference."""

from typing import TYPE_CHECKING

from triton_tle import _setup
from triton_tle.language import _availability, _meshes, _pipe, gpu
from triton_tle.language._core import cumsum, exclusive_cumsum, extract_tile, insert_tile, load, range
from triton_tle.language._meshes import distributed_barrier, remote, shard_id
from triton_tle.language._pipe import pipe_reader, pipe_slot, pipe_value, pipe_wait_result, pipe_writer

__all__ = [
    "cumsum",
    "distributed_barrier",
    "exclusive_cumsum",
    "extract_tile",
    "gpu",
    "insert_tile",
    "load",
    "pipe_reader",
    "pipe_slot",
    "pipe_value",
    "pipe_wait_result",
    "pipe_writer",
    "range",
    "remote",
    "shard_id",
]

if TYPE_CHECKING:
    from triton_tle.language._pipe import pipe as pipe
else:
    __getattr__ = _availability.serve(__name__, {"pipe": _pipe.pipe, "device_mesh": _meshes.device_mesh})

_setup.install()
_setup.name_for_inductor(__name__, *(f"{__name__}.{name}" for name in ("gpu", "gpu.core", "gpu.types")))
