"""The TLE language. `docs/language.md` is its reference."""

from typing import TYPE_CHECKING

from triton_tle import _setup
from triton_tle.language import _availability, _dynamo, _meshes, _pipe, distributed, gpu
from triton_tle.language._collectives import histogram, rank, select, sort, sort_key, topk
from triton_tle.language._core import cumsum, exclusive_cumsum, extract_tile, insert_tile, load, range
from triton_tle.language._pipe import pipe_reader, pipe_slot, pipe_value, pipe_wait_result, pipe_writer
from triton_tle.language.distributed import (
    B,
    P,
    S,
    ShardedTensor,
    ShardingSpec,
    distributed_barrier,
    distributed_dot,
    make_sharded_tensor,
    remote,
    reshard,
    shard_id,
    sharding,
)

__all__ = [
    "B",
    "P",
    "S",
    "ShardedTensor",
    "ShardingSpec",
    "cumsum",
    "distributed",
    "distributed_barrier",
    "distributed_dot",
    "exclusive_cumsum",
    "extract_tile",
    "gpu",
    "histogram",
    "insert_tile",
    "load",
    "make_sharded_tensor",
    "pipe_reader",
    "pipe_slot",
    "pipe_value",
    "pipe_wait_result",
    "pipe_writer",
    "range",
    "rank",
    "remote",
    "reshard",
    "select",
    "shard_id",
    "sharding",
    "sort",
    "sort_key",
    "topk",
]

if TYPE_CHECKING:
    from triton_tle._semantic.device_mesh import device_mesh as device_mesh
    from triton_tle.language._pipe import pipe as pipe
else:
    __getattr__ = _availability.serve(__name__, {"pipe": _pipe.pipe, "device_mesh": _meshes.device_mesh})

_setup.install()
_setup.name_for_inductor(
    __name__, *(f"{__name__}.{name}" for name in ("distributed", "gpu", "gpu.core", "gpu.types"))
)
_dynamo.install()
_availability.warn_of_mistakes()
