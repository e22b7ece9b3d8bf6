"""A peer's addresses and the barriers between programs, thread by thread."""

from __future__ import annotations

from functools import reduce
from typing import cast

from xdsl.ir import SSAValue

from triton_tle._codegen.emitter import Thread
from triton_tle._codegen.registry import lowers
from triton_tle._interface import Emitter, MeshLowering
from triton_tle._ir.ops.meshes import MeshBarrierOp, PeerDistanceOp, StartMeshOp
from triton_tle._ir.ops.signals import CELL_BYTES
from triton_tle._ir.types import I32


def meshes(thread: Thread) -> MeshLowering:
    return cast(MeshLowering, thread.vendor.meshes)


def _cell(thread: Thread, buffer: int | None, index: int) -> SSAValue:
    return thread.arith("addi", thread.address_of_buffer(cast(int, buffer)), index * CELL_BYTES)


@lowers(StartMeshOp)
def _start(thread: Thread, op: StartMeshOp) -> list[SSAValue]:
    meshes(thread).check_launch(thread, op.cluster, bool(op.grid))
    for index, arrivals in enumerate(op.arrivals):
        first = thread.compare("eq", thread.id, 0)
        meshes(thread).initialise(thread, _cell(thread, op.cells, index), arrivals, first)
    return []


@lowers(PeerDistanceOp)
def _distance(thread: Thread, op: PeerDistanceOp) -> list[SSAValue]:
    own = thread.scope.capture(thread.context.arena)
    return [thread.arith("subi", meshes(thread).in_peer(thread, own, op.rank), own)]


@lowers(MeshBarrierOp)
def _barrier(thread: Thread, op: MeshBarrierOp) -> list[SSAValue]:
    if op.fenced:
        meshes(thread).order_descriptors(thread, before=True)
    if op.grid or op.cells is not None:
        # One thread acts for its scope, and the scope's own barriers extend that to the others.
        thread.barrier()
        (_meet_grid if op.grid else _meet_members)(thread, op)
        if op.reason != "exit":  # The program lives as long as any of its threads.
            thread.barrier()
    elif op.local:
        meshes(thread).meet_locally(thread)
    else:
        meshes(thread).meet_cluster(thread, op.reason)
    if op.fenced:
        meshes(thread).order_descriptors(thread, before=False)
    return []


def _meet_grid(thread: Thread, op: MeshBarrierOp) -> None:
    def combined(query: str, name: str, start: int) -> SSAValue:
        axes = (thread.value(query, [], I32, f"axis = {axis} : i32") for axis in range(3))
        return reduce(lambda left, right: thread.arith(name, left, right), axes, thread.constant(start))

    party, parties = op["party"]
    arrivals = combined("tt.get_num_programs", "muli", parties)
    is_first = thread.compare("eq", combined("tt.get_program_id", "ori", party), 0)

    def meet(emit: Emitter) -> list[SSAValue]:
        meshes(thread).meet_grid(emit, arrivals, is_first)
        return []

    thread.when(thread.compare("eq", thread.id, 0), meet)


def _meet_members(thread: Thread, op: MeshBarrierOp) -> None:
    """Each member has a cell of its own. Lane `n` of the first warp arrives at that of rank `n`."""
    members = thread.constant(sum(1 << rank for rank in op["members"]))
    own, lane = meshes(thread).rank(thread), thread.lane()

    def is_member(rank: SSAValue) -> SSAValue:
        return thread.convert(thread.arith("shrui", members, rank), "i1")

    cell, leader = _cell(thread, op.cells, op["cell"]), thread.compare("eq", lane, 0)
    tells = thread.arith("andi", is_member(lane), thread.compare("ne", lane, own))
    peer = meshes(thread).in_peer(thread, cell, thread.select(tells, lane, own))

    def meet(emit: Emitter) -> list[SSAValue]:
        meshes(thread).meet_members(emit, cell, leader, peer, tells)
        return []

    thread.when(thread.both(thread.compare("ult", thread.id, thread.scope.lanes), is_member(own)), meet)
