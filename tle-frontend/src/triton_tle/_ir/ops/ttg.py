"""Triton's `ttg` dialect: layouts, its own shared memory, barriers and partitions."""

from __future__ import annotations

from typing import cast

from xdsl.ir import Region

from triton_tle._ir.effects import Effect, Trait
from triton_tle._ir.ops import scf
from triton_tle._ir.ops.base import OpaqueOp, declare, view
from triton_tle._ir.regions import Edge, Regions

#: The bit of a barrier's `addrSpace`.
_SHARED_MEMORY = 1

declare("ttg.memdesc_reinterpret ttg.memdesc_reshape ttg.global_scratch_alloc")
declare("ttg.async_commit_group ttg.async_wait ttg.fp4_to_fp ttg.predicate_stage ttg.warp_id")
declare("ttg.async_copy_global_to_local", Effect.READS_GLOBAL | Effect.WRITES_LOCAL | Effect.ASYNCHRONOUS)
declare("*.barrier ttg.local_barrier", Effect.SYNCHRONISES)


class _Value(OpaqueOp):
    EFFECTS = Effect.NONE


@view
class ConvertLayout(_Value):
    name, TRAITS, FORWARDS = "ttg.convert_layout", Trait.PURE | Trait.ELEMENTWISE, (0,)


@view
class LocalAlloc(_Value):
    """A new buffer. With an operand it is a copy of that tensor, by which Triton changes some layouts."""

    name = "ttg.local_alloc"

    @property
    def is_erasable(self) -> bool:
        return bool(self.operands)


@view
class LocalDealloc(_Value):
    name = "ttg.local_dealloc"


@view
class LocalLoad(OpaqueOp):
    name, EFFECTS, TRAITS = "ttg.local_load", Effect.READS_LOCAL | Effect.READS_IN_PLACE, Trait.ERASABLE


@view
class LocalStore(OpaqueOp):
    name, EFFECTS = "ttg.local_store", Effect.WRITES_LOCAL


@view
class MemDescIndex(_Value):
    name = "ttg.memdesc_index"


@view
class MemDescSubslice(_Value):
    name = "ttg.memdesc_subslice"


@view
class MemDescTranspose(_Value):
    name = "ttg.memdesc_trans"


@view
class Barrier(OpaqueOp):
    name, EFFECTS = "ttg.barrier", Effect.SYNCHRONISES

    @property
    def orders_shared_memory(self) -> bool:
        return bool(self.integers("addrSpace")[0] & _SHARED_MEMORY)


@view
class OlderBarrier(OpaqueOp):
    name, EFFECTS, orders_shared_memory = "gpu.barrier", Effect.SYNCHRONISES, True


@view
class WarpYield(scf.Control):
    name = "ttg.warp_yield"


@view
class WarpReturn(scf.Control):
    name = "ttg.warp_return"


@view
class WarpSpecialize(scf.Control):
    """The warps that reach it run its first region. Its second holds the `Partitions` of other warps."""

    name, REGIONS = "ttg.warp_specialize", Regions.CONCURRENT

    def edges(self) -> list[Edge]:
        ends = (block.last_op for block in self.regions[0].blocks)
        return [Edge(end, 0, self.results) for end in ends if isinstance(end, WarpYield)]


@view
class Partitions(scf.Control):
    """Each region has its own warps, and sees no value from outside but its arguments, the *captures*."""

    name, REGIONS = "ttg.warp_specialize.partitions", Regions.CONCURRENT

    @property
    def outer(self) -> WarpSpecialize:
        return cast(WarpSpecialize, self.parent_op())

    def warps(self, region: Region) -> int:
        return self.outer.integers("partitionNumWarps")[self.regions.index(region)]

    def edges(self) -> list[Edge]:
        # The captures are operands of one op or the other, depending on Triton's release.
        return [
            Edge(self if self.operands else self.outer, 0, region.blocks[0].args) for region in self.regions
        ]
