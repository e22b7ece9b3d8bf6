"""Keeps a program running while peers may reach it, and says how each barrier between programs counts."""

from __future__ import annotations

from collections import defaultdict

from xdsl.ir import Operation

from triton_tle._analysis.peers import Exposure, exposure
from triton_tle._ir import source
from triton_tle._ir.builder import Builder, replace
from triton_tle._ir.module import Module, ancestors, find, location
from triton_tle._ir.ops import ttg
from triton_tle._ir.ops.meshes import MeshBarrierOp, StartMeshOp
from triton_tle._ir.ops.shared import AllocOp, BarrierOp
from triton_tle._ir.ops.signals import CELL_BYTES
from triton_tle._ir.types import type_
from triton_tle._passes.context import Context
from triton_tle._passes.placement.buffers import unused_ids


def guard_cluster(module: Module, context: Context) -> None:
    """A peer's memory exists only from its start to its end, so a barrier must stand on each side."""
    if context.launch is None:
        return
    cluster, grid = context.launch
    exposed = exposure(module) if cluster > 1 else Exposure(early=False, late=False, passes=True)
    for end in module.kernel.returns if exposed.late else ():
        Builder(end, location(module.kernel)).tle(MeshBarrierOp, [], [], grid=0, reason="exit")
    groups = _groups(module, context)
    # The hardware's barrier takes every thread of the cluster, even those of workers that are idle.
    partitioned = bool(find(module.root, ttg.WarpSpecialize))
    counted = [ops for ops in groups if not ops[0].grid and (partitioned or ops[0].members)]
    entry = Builder(context.scopes.kernel.entry, location(module.kernel))
    cells = _allocate_cells(module, entry, counted, cluster) if counted else None
    arrivals = [len(op["members"]) * op["party"][1] for op, *_ in counted]
    entry.tle(StartMeshOp, [], [], cluster=cluster, grid=int(grid), arrivals=arrivals, cells=cells)
    if exposed.early or counted:
        entry.tle(MeshBarrierOp, [], [], grid=0, reason="entry")
    for op in find(module.root, MeshBarrierOp) if cluster == 1 else ():
        if not op.grid and op.cells is None:  # The launch has no cluster, and so not the hardware's barrier.
            Builder(op).tle(BarrierOp, [], [])
            replace(op)
    context.metadata["tle_mesh_barriers"] = [
        _describe(module, op, cluster) for op in find(module.root, MeshBarrierOp)
    ]


def _describe(module: Module, op: MeshBarrierOp, cluster: int) -> dict[str, object]:
    members = [] if op.grid else list(op.members or range(cluster))
    kind = "grid" if op.grid else "cluster" if len(members) == cluster else "members"
    at = str(source.position(module, op))
    return {"kind": kind, "members": members, "reason": op.reason or "", "location": at}


def _groups(module: Module, context: Context) -> list[list[MeshBarrierOp]]:
    """The calls that meet each other. In a `warp_specialize`, every partition that has one takes part."""
    groups: dict[object, list[MeshBarrierOp]] = defaultdict(list)
    for op in find(module.root, MeshBarrierOp):
        groups[_around(op), op.grid, op.members, op.reason].append(op)
    for ops in groups.values():
        scopes = [context.scopes.of(op) if _around(op) else None for op in ops]
        parties = list(dict.fromkeys(scopes))
        for op, scope in zip(ops, scopes, strict=True):
            op.party = parties.index(scope), len(parties)
    return list(groups.values())


def _around(op: Operation) -> Operation | None:
    return next((outer for outer in ancestors(op) if isinstance(outer, ttg.WarpSpecialize)), None)


def _allocate_cells(module: Module, entry: Builder, groups: list[list[MeshBarrierOp]], cluster: int) -> int:
    number = next(unused_ids(module))
    values = {"size": CELL_BYTES * len(groups), "alignment": CELL_BYTES, "label": "mesh barriers"}
    entry.tle(AllocOp, [], [type_("i8").pointers()], id=number, sync="manual", remote=1, **values)
    for index, ops in enumerate(groups):
        for op in ops:
            op.cells, op.cell, op.members = number, index, op.members or tuple(range(cluster))
    return number
