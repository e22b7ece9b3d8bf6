"""What a mesh means for a launch: its cluster, a peer's memory, and barriers between programs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import triton.language as tl

from triton_tle import _vendors
from triton_tle._errors import check
from triton_tle._semantic.checks import describe, is_index, is_int, shape_of
from triton_tle._semantic.device_mesh import device_mesh
from triton_tle._shapes import Shape, row_major
from triton_tle._triton import RELEASE
from triton_tle._triton.builtins import Kernel, Tensor
from triton_tle._triton.pointers import LocalPointer, RemotePointer

if TYPE_CHECKING:
    from triton_tle._interface import Target
    from triton_tle._interpreter.meshes import Meshes


class _BeyondCluster(NotImplementedError, ValueError):
    """FlagTree raises either of these for a barrier that spans clusters, depending on the mesh."""


def _reference() -> Meshes:
    """Imported late, because that hooks into Triton's interpreter."""
    from triton_tle._interpreter.meshes import REFERENCE

    return REFERENCE


def why_absent(target: Target | None) -> str | None:
    """Why kernels for `target` cannot use meshes. `None` stands for the interpreter."""
    if RELEASE < (3, 6):
        return "device meshes need Triton 3.6 or later"
    if target is None or ((vendor := _vendors.find(target)) and vendor.limits.meshes):
        return None
    return f"TLE has no device meshes or clusters on {target.backend}:{target.arch}"


def check_target(kernel: Kernel, builtin: str) -> None:
    if reason := why_absent(kernel.target):
        raise NotImplementedError(
            f"tle.{builtin} is unsupported: {reason}. "
            "Exchange data between programs through global memory, in separate launches."
        )


def _check_mesh(what: str, mesh: object) -> None:
    check(
        isinstance(mesh, device_mesh),
        f"{what} must be a tle.device_mesh, passed as a tl.constexpr, got {describe(mesh)}",
        TypeError,
    )


def _is_of_blocks(names: Sequence[str]) -> bool:
    return any("block" in name for name in names) and not any("cluster" in name for name in names)


def _cluster_axes(mesh: device_mesh) -> dict[str, int]:
    axes = dict(zip(mesh.launch_dim_names, mesh.launch_shape, strict=True))
    named = ({name: size for name, size in axes.items() if word in name} for word in ("cluster", "block"))
    return next(filter(None, named), axes)


def _ask_for_cluster(kernel: Kernel, mesh: device_mesh, optional: bool = False) -> int:
    """Return its size. An `optional` cluster gives way to a grid barrier."""
    shape = tuple(size for size in _cluster_axes(mesh).values() if size > 1) or (1,)
    if kernel.interpreted:
        _reference().ask_for_cluster(shape, optional)
    else:
        kernel.marker("tle.cluster", [], [], shape=shape, optional=int(optional))
    return math.prod(shape)


def whole_cluster(kernel: Kernel, builtin: str, mesh: Any) -> int:
    """The size of the cluster, all of whose programs call `builtin` together."""
    check_target(kernel, builtin)
    _check_mesh("mesh", mesh)
    check(
        not _is_of_blocks(mesh.launch_dim_names)
        and _members(mesh, size := _ask_for_cluster(kernel, mesh)) is None,
        f"mesh must be a whole cluster, got the axes {list(mesh.dim_names)} of shape {list(mesh.shape)}",
    )
    return size


def shard_id(kernel: Kernel, mesh: Any, axis: Any) -> Tensor:
    _check_mesh("mesh", mesh)
    names, shape = mesh.launch_dim_names, mesh.launch_shape
    if isinstance(axis, str):
        check(axis in names, f"the mesh has no axis {axis!r}; its axes are {list(names)}")
        axis = names.index(axis)
    check(is_int(axis), f"axis must be a name or a compile-time index, got {describe(axis)}", TypeError)
    check(-len(shape) <= axis < len(shape), f"the mesh has {len(shape)} axes, got axis {axis}", IndexError)
    _ask_for_cluster(kernel, mesh, optional=_is_of_blocks(names))
    within, _ = kernel.divide(kernel.tl.cast(kernel.tl.program_id(0), tl.uint32), row_major(shape)[axis])
    return kernel.tl.cast(kernel.divide(within, shape[axis])[1], tl.int32)


def barrier(kernel: Kernel, mesh: Any) -> None:
    members, grid = None, False
    if mesh is not None:
        _check_mesh("mesh", mesh)
        if not (grid := _is_of_blocks(mesh.dim_names or mesh.launch_dim_names)):
            members = _members(mesh, _ask_for_cluster(kernel, mesh))
    if kernel.interpreted:
        _reference().barrier(grid, members)
    else:
        kernel.marker("tle.mesh_barrier", [], [], grid=int(grid), members=members)


def _members(mesh: device_mesh, cluster: int) -> Shape | None:
    """The ranks that meet, or `None` for the whole cluster."""
    launch = math.prod(mesh.launch_shape)
    if mesh.size == cluster and (launch == cluster or _cluster_axes(mesh).keys() >= set(mesh.dim_names)):
        return None
    check(
        launch == cluster,
        f"a barrier cannot join parts of a mesh of {launch} members whose cluster has {cluster}; "
        "pass a mesh with only the cluster's axes",
        _BeyondCluster,
    )
    check(
        mesh.dim_names and set(mesh.dim_names) <= set(mesh.launch_dim_names),
        f"a barrier's sub-mesh must keep one or more axes of its launch mesh, got {list(mesh.dim_names)}; "
        "cut it with slices, and do not reshape it",
        NotImplementedError,
    )
    return tuple(sorted(mesh.physical_ids))


def peer(kernel: Kernel, shard: Any, scope: Any) -> Tensor | int:
    """The rank that `remote` was given."""
    if scope is not None:
        _check_mesh("scope", scope)
        size = _ask_for_cluster(kernel, scope)
    if isinstance(shard, tuple):
        shard = _place(shard, scope)
    check(
        is_int(shard) or (is_index(shard) and shard.dtype.int_bitwidth == 32),
        f"shard_id must be an int, an int32 scalar or a tuple of ints, got {describe(shard)}",
        TypeError,
    )
    check(not shape_of(shard), f"shard_id must be a scalar, got {describe(shard)}; reach one peer at a time")
    if is_int(shard):
        check(0 <= shard < 1 << 31, f"shard_id must be a rank in the cluster, from 0 on, got {shard}")
    elif scope is not None:
        inside = kernel.below(kernel.tl.cast(shard, tl.uint32), size)
        kernel.debug_assert(inside, f"shard_id must be from 0 to {size - 1}")
    return shard


def _place(at: tuple[Any, ...], scope: device_mesh | None) -> int:
    check(all(map(is_int, at)), f"coordinates must be compile-time integers, got {describe(at)}", TypeError)
    if scope is None:
        raise ValueError("coordinates as shard_id need their mesh; pass scope=mesh")
    check(
        len(at) == scope.ndim > 0 and all(0 <= i < size for i, size in zip(at, scope.shape, strict=True)),
        f"the coordinates {list(at)} are outside a mesh of shape {list(scope.shape)}",
    )
    place: int = sum(map(int.__mul__, at, row_major(scope.shape)))
    check(
        (rank := scope.physical_ids[place]) == place,
        f"{list(at)} is member {place} of this sub-mesh, but rank {rank} of its cluster; pass the rank",
    )
    return place


def remote(kernel: Kernel, pointers: Tensor, rank: Tensor | int) -> Tensor:
    """The same places in the shared memory of the program with this rank."""
    check(
        isinstance(pointers, tl.tensor) and isinstance(pointers.dtype, LocalPointer),
        f"remote needs a buffer or pointers from tle.gpu.local_ptr, got {describe(pointers)}",
        ValueError if isinstance(pointers, tl.tensor) and pointers.dtype.is_ptr() else TypeError,
    )
    if isinstance(pointers.dtype, RemotePointer):
        check(is_int(rank) and rank == 0, "these pointers are remote already; start from local ones")
        return pointers
    rank = kernel.tl.cast(kernel.tensor(rank), tl.int32)
    if kernel.interpreted:
        return _reference().remote(pointers, rank)
    (distance,) = kernel.marker("tle.peer_distance", [rank], [tl.int32])
    kind, shape = RemotePointer(pointers.dtype.element_ty), list(shape_of(pointers))
    return kernel.marker("tle.remote", [pointers, distance], [tl.block_type(kind, shape) if shape else kind])[
        0
    ]
