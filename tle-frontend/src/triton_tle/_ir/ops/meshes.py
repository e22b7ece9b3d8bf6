"""Clusters and cooperative grids: a peer's shared memory, and barriers between programs."""

from __future__ import annotations

from xdsl.irdl import operand_def, result_def

from triton_tle._ir.effects import Effect, Trait
from triton_tle._ir.ops.tle import Ints, TleOp, define, optional, require, required
from triton_tle._ir.types import I32, Type, type_of


class MeshOp(TleOp):
    """Only a kernel with one of these gets their passes."""


@define()
class ClusterOp(MeshOp):
    """Asks for a launch in clusters of this shape. It does nothing."""

    name = "tle.cluster"

    shape = required(Ints)
    #: 1 if a grid barrier overrules the request.
    optional = required(int)


@define(traits=TleOp.TRAITS | Trait.ERASABLE)
class PeerDistanceOp(MeshOp):
    """The bytes from an address in this program's shared memory to the same place in that of `rank`."""

    name = "tle.peer_distance"

    rank = operand_def(Type)
    result = result_def(Type)

    def verify_(self) -> None:
        require(self.rank.type == self.result.type == I32, "the rank and the distance must each be one i32")


@define(forwards=(0,))
class RemoteOp(MeshOp):
    """`pointer`, moved by a `PeerDistanceOp`. It keeps its buffer, and its offset within that."""

    name = "tle.remote"

    pointer = operand_def(Type)
    distance = operand_def(Type)
    result = result_def(Type)

    def verify_(self) -> None:
        require(type_of(self.pointer).pointee, "the first operand must be a pointer")


class CellsOp(MeshOp):
    """It may use the cells in which barriers count when the hardware's own barrier will not do."""

    #: Their buffer.
    cells = optional(int)

    def touched_buffers(self) -> Ints:
        return () if self.cells is None else (self.cells,)


@define()
class StartMeshOp(CellsOp):
    """At the kernel's entry: stops a launch that lacks its cluster or its grid, and sets up the cells."""

    name = "tle.start_mesh"

    cluster = required(int)
    grid = required(int)
    #: For each cell, how many arrivals end a phase.
    arrivals = required(Ints)


# Other programs may write global memory once it has run, so copies in flight must treat it as a write.
@define(Effect.SYNCHRONISES | Effect.WRITES_GLOBAL)
class MeshBarrierOp(CellsOp):
    """Waits for the other programs of the cluster or of the grid, and then sees their writes."""

    name = "tle.mesh_barrier"

    grid = required(int)
    #: The ranks that meet. Without them, all do.
    members = optional(Ints)
    #: "entry" or "exit", for one that the compiler added.
    reason = optional(str)
    #: Set if it needs to order only what each program did in its own shared memory, which is faster.
    local = optional(int)
    #: Which of the `cells` it counts in.
    cell = optional(int)
    #: Which of the partitions that meet here runs it, and how many they are.
    party = optional(Ints)
    #: Set if the kernel has descriptors, whose copies take another path to memory than the threads' own.
    fenced = optional(int)

    @property
    def orders_shared_memory(self) -> bool:
        return True
