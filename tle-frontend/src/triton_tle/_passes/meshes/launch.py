"""Decides from a kernel's meshes whether it is launched in clusters, or as a cooperative grid."""

from __future__ import annotations

import math
from typing import cast

from triton_tle._errors import MissingFeatureError
from triton_tle._interface import Meshes
from triton_tle._ir import source
from triton_tle._ir.builder import replace
from triton_tle._ir.module import Module, constant, find, walk
from triton_tle._ir.ops.meshes import ClusterOp, MeshBarrierOp, MeshOp, PeerDistanceOp
from triton_tle._ir.types import type_of
from triton_tle._passes.context import Context, Launch


def plan_launch(module: Module, context: Context) -> None:
    ops = find(module.root, MeshOp)
    if not ops:
        return
    barriers = [op for op in ops if isinstance(op, MeshBarrierOp)]
    grid = next((op for op in barriers if op.grid), None)
    in_cluster = [op for op in ops if not (op["grid"] or (grid and op["optional"]))]
    requests = [op for op in in_cluster if isinstance(op, ClusterOp)]
    size = _cluster_size(module, context, requests, in_cluster)
    if grid and size > 1:
        rule = f"a grid barrier cannot be used in a clustered kernel ({source.position(module, requests[0])})"
        raise source.error(module, grid, f"{rule}; use the cluster's barrier, or two launches")
    for op in ops:
        if isinstance(op, ClusterOp):
            replace(op)
        elif isinstance(op, PeerDistanceOp):
            _check_rank(module, op, size if requests else None)
    fenced = any(type_of(value).is_tensor_descriptor for op in walk(module.root) for value in op.operands)
    for barrier in barriers if fenced else ():
        barrier.fenced = 1
    context.launch = Launch(size, grid is not None)
    context.metadata["tle_mesh"] = context.launch._asdict()


def _cluster_size(module: Module, context: Context, requests: list[ClusterOp], ops: list[MeshOp]) -> int:
    sizes, target = cast(Meshes, context.limits.meshes).cluster_sizes, context.vendor.target
    if ops and not sizes:
        rule = (
            f"clusters need compute capability 9.0 or later, and this kernel is compiled for "
            f"{target.backend}:{target.arch}; use global memory, and a barrier on a mesh of blocks"
        )
        raise MissingFeatureError(source.error(module, ops[0], rule).message)
    for op in requests:
        if op.shape != (first := requests[0]).shape:
            rule = (
                f"a kernel has one shape of cluster: {list(first.shape)} at {source.position(module, first)}"
            )
            raise source.error(module, op, f"{rule}, but {list(op.shape)} here")
        if math.prod(op.shape) not in sizes:
            rule = f"this mesh asks for a cluster of {math.prod(op.shape)} programs"
            advice = 'Axes with "cluster" in their names form it or, without any, those with "block"'
            raise source.error(module, op, f"{rule}, and the GPU has the sizes {list(sizes)}. {advice}")
    return math.prod(requests[0].shape) if requests else 1


def _check_rank(module: Module, op: PeerDistanceOp, size: int | None) -> None:
    rank = constant(op.rank)
    if size is None and rank != 0:
        raise source.error(module, op, "nothing gives this kernel a cluster; pass scope=mesh to tle.remote")
    if size and rank is not None and not 0 <= rank < size:
        raise source.error(module, op, f"shard_id must be from 0 to {size - 1} in this cluster, got {rank}")
