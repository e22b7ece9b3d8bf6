"""Builtins between programs. They exist on every GPU, since FlagGems resolves them when it is imported."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from triton_tle._errors import check
from triton_tle._semantic import meshes
from triton_tle._semantic.device_mesh import device_mesh
from triton_tle._semantic.views import View
from triton_tle._triton.builtins import Kernel, Tensor, builtin
from triton_tle.language.gpu._buffer import buffered_tensor
from triton_tle.language.gpu._tensor_memory import addressed


@builtin
def shard_id(kernel: Kernel, mesh: device_mesh, axis: str | int) -> Tensor:
    """Return this program's coordinate along an axis of the launch mesh, and launch it in a cluster."""
    meshes.check_target(kernel, "shard_id")
    return meshes.shard_id(kernel, mesh, axis)


@builtin
def remote(kernel: Kernel, tensor: Any, shard_id: Any, scope: device_mesh | None = None) -> Any:
    """Return a buffer, or local pointers, as they lie in the cluster's program whose rank is `shard_id`.

    With `scope`, that may be a tuple of coordinates. Only `distributed_barrier` orders programs.
    """
    meshes.check_target(kernel, "remote")
    rank = meshes.peer(kernel, shard_id, scope)
    if not isinstance(tensor, buffered_tensor):
        return meshes.remote(kernel, tensor, rank)
    view = addressed(tensor, "remote")
    check(not view.geometry.remote, "remote cannot be applied twice; pass the program's own buffer")
    return tensor._with(View(meshes.remote(kernel, view.base, rank), replace(view.geometry, remote=True)))


@builtin
def distributed_barrier(kernel: Kernel, mesh: device_mesh | None = None) -> None:
    """Wait for the other programs of the cluster, and see what they wrote to shared and global memory.

    A sub-mesh joins only its members. A mesh of blocks joins the whole grid, in a cooperative launch.
    """
    meshes.check_target(kernel, "distributed_barrier")
    meshes.barrier(kernel, mesh)
