"""Clusters and cooperative grids in PTX: distributed shared memory, and three kinds of barrier."""

from __future__ import annotations

from collections.abc import Callable

from tle_nvidia._assembly import instruction
from triton_tle.plugin import Emitter, Lowering, MeshLowering, Value

_EQUAL, _UNEQUAL, _LESS = (f"predicate = {number} : i64" for number in range(3))
#: CUDA's own `grid.sync()` counts in the second word of a workspace that the driver gives each launch.
_COUNTER_OFFSET = 4
_TOP_BIT = -(1 << 31)


def _register(emit: Emitter, name: str) -> Value:
    return instruction(emit, f"mov.u32 $0, %{name}", other=[emit.constant(0)])[0]


def _workspace(emit: Emitter) -> Value:
    """Its `i64` address, which is null unless the launch is cooperative."""
    return emit.regroup([_register(emit, "envreg2"), _register(emit, "envreg1")], "i64")[0]


class Clusters(MeshLowering):
    def __init__(self, accesses: Callable[[str, str], Lowering]) -> None:
        """`accesses` takes PTX's state space, and the scope of atomics."""
        self._accesses = accesses

    def check_launch(self, emit: Emitter, cluster: int, grid: bool) -> None:
        # An assertion could say why, but its call makes ptxas serialise `wgmma` and ignore `setmaxnreg`.
        if grid:
            operands = [_workspace(emit), emit.constant(0, "i64")]
            instruction(emit, "trap", emit.op("arith.cmpi", operands, "i1", _EQUAL))
        elif cluster > 1:
            operands = [_register(emit, "cluster_nctarank"), emit.constant(cluster)]
            instruction(emit, "trap", emit.op("arith.cmpi", operands, "i1", _UNEQUAL))

    def rank(self, emit: Emitter) -> Value:
        return _register(emit, "cluster_ctarank")

    def in_peer(self, emit: Emitter, address: Value, rank: Value) -> Value:
        return instruction(emit, "mapa.shared::cluster.u32 $0, $1, $2", None, [address, rank], [address])[0]

    def accesses(self, remote: bool) -> Lowering:
        return self._accesses("shared::cluster" if remote else "shared", "cluster")

    def meet_cluster(self, emit: Emitter, reason: str | None) -> None:
        # The emulator tells the barrier before a return from the kernel's own by its comment.
        comment = "tle.exit" if reason == "exit" else "tle"
        for step in ("arrive", "wait"):
            emit.asm(f"barrier.cluster.{step}.aligned; // {comment}", "~{memory}", [])

    def meet_locally(self, emit: Emitter) -> None:
        # An arrival that releases all memory waits for a round trip to the L2 cache.
        emit.asm("fence.release.sync_restrict::shared::cta.cluster;", "~{memory}", [])
        for step in ("arrive.relaxed", "wait"):
            emit.asm(f"barrier.cluster.{step}.aligned; // tle", "~{memory}", [])

    def initialise(self, emit: Emitter, cell: Value, arrivals: int, mask: Value) -> None:
        instruction(emit, f"mbarrier.init.shared.b64 [$0], {arrivals}", mask, [cell])
        instruction(emit, "fence.mbarrier_init.release.cluster", mask)

    def meet_members(self, emit: Emitter, cell: Value, leader: Value, peer: Value, tells: Value) -> None:
        """No peer passes before the leader's own arrival, so that falls in the phase that it waits for."""
        # Only its own program waits at this cell, which spares the slow fence of a wider scope.
        (phase,) = instruction(
            emit, "mbarrier.arrive.shared.b64 $0, [$1]", leader, [cell], [emit.constant(0, "i64")]
        )
        instruction(emit, "bar.warp.sync 0xffffffff")
        instruction(emit, "mbarrier.arrive.release.cluster.shared::cluster.b64 _, [$0]", tells, [peer])
        test = "mbarrier.try_wait.acquire.cluster.shared.b64 done, [$0], $1"
        loop = f"{{ .reg .pred done; again: {test}; @!done bra again; }}"
        emit.when(leader, lambda emit: emit.asm(loop, "r,l", [cell, phase]))

    def meet_grid(self, emit: Emitter, arrivals: Value, is_first: Value) -> None:
        """The arrivals add up to the counter's top bit, which flips. So it never has to be reset."""
        counter = emit.op("arith.addi", [_workspace(emit), emit.constant(_COUNTER_OFFSET, "i64")], "i64")
        rest = emit.op("arith.subi", [emit.constant(_TOP_BIT + 1), arrivals], "i32")
        share = emit.op("arith.select", [is_first, rest, emit.constant(1)], "i32")
        (old,) = instruction(
            emit, "atom.add.release.gpu.global.u32 $0, [$1], $2", None, [counter, share], [share]
        )

        def poll(emit: Emitter, _: Value) -> tuple[Value, Value]:
            (now,) = emit.asm("ld.acquire.gpu.global.u32 $0, [$1]; // tle.grid", "=r,l", [counter], ["i32"])
            changed = emit.op("arith.xori", [now, old], "i32")
            return now, emit.op("arith.cmpi", [changed, emit.constant(0)], "i1", _LESS)

        emit.repeat(old, poll)

    def order_descriptors(self, emit: Emitter, before: bool) -> None:
        if before:  # Triton waits only until a TMA store has read shared memory.
            instruction(emit, "cp.async.bulk.wait_group 0")
        instruction(emit, "fence.proxy.async")
