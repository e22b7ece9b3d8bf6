"""Meshes and shardings. FlagTree keeps them in a module of this name, and `tle` has them all too."""

from typing import TYPE_CHECKING

from triton_tle.language import _availability, _meshes
from triton_tle.language._meshes import distributed_barrier, remote, shard_id
from triton_tle.language._sharding import (
    B,
    P,
    S,
    ShardedTensor,
    ShardingSpec,
    distributed_dot,
    make_sharded_tensor,
    reshard,
    sharding,
)

__all__ = [
    "B",
    "P",
    "S",
    "ShardedTensor",
    "ShardingSpec",
    "distributed_barrier",
    "distributed_dot",
    "make_sharded_tensor",
    "remote",
    "reshard",
    "shard_id",
    "sharding",
]

if TYPE_CHECKING:
    from triton_tle._semantic.device_mesh import device_mesh as device_mesh
else:
    __getattr__ = _availability.serve(__name__, {"device_mesh": _meshes.device_mesh})
