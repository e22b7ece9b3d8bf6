"""How to take away, in NVIDIA's LLVM IR, each thing that orders the programs of a cluster or a grid."""

from __future__ import annotations

import re

#: The hardware's barrier: the kernel's own, and the compiler's at the entry and before a return.
CLUSTER, ENTRY, EXIT = "cluster", "entry", "exit"
#: The parts of a barrier that counts in an mbarrier, as those of sub-meshes and of partitions do.
OWN_ARRIVAL, PEER_ARRIVAL, MEMBERS_WAIT = "own-arrival", "peer-arrival", "members-wait"
GRID = "grid"
#: A barrier of one program or partition, on either side of the thread that meets the others for it.
AROUND = "around"
ATOMIC_SCOPE = "atomic-scope"
MESHES = (CLUSTER, ENTRY, EXIT, OWN_ARRIVAL, PEER_ARRIVAL, MEMBERS_WAIT, GRID, AROUND, ATOMIC_SCOPE)

#: The workers' share of the entry's barrier, which has no source location.
WORKERS_ARRIVAL = re.compile(r"(?m)^  call .*barrier\.cluster\.arrive\.relaxed.*%tle\.works.*\n")
_CLUSTER_ATOMIC = re.compile(r"\b((?:atom|red)\.\w+)\.cluster\.")


def _giving(call: str, type_: str, number: int) -> str:
    return f"{call.partition(' = ')[0]} = add {type_} {number}, 0\n"


def without(call: str, kind: str) -> tuple[str, str] | None:
    """For a call within a barrier between programs: the piece that it belongs to, and what replaces it."""
    if "barrier.cluster.wait" in call and kind == CLUSTER:
        # The program's own threads still meet, so that only the order between programs is lost.
        return kind, re.sub(r"barrier\.cluster\.wait[^\"]*", "bar.sync 0;", call)
    if "barrier.cluster" in call:
        return kind, ""
    if "mbarrier.arrive" in call:
        return (PEER_ARRIVAL, "") if "shared::cluster" in call else (OWN_ARRIVAL, _giving(call, "i64", 0))
    if "mbarrier.try_wait" in call:
        return MEMBERS_WAIT, ""
    # The grid's barrier ends when the top bit of the polled counter differs from what the arrival saw.
    if "atom.add" in call:
        return GRID, _giving(call, "i32", 0)
    if "tle.grid" in call:
        return GRID, _giving(call, "i32", -1)
    return None


def narrowed(call: str) -> str:
    """An atomic of the cluster's scope gets that of one program. Any other call stays as it is."""
    return _CLUSTER_ATOMIC.sub(r"\1.cta.", call)
