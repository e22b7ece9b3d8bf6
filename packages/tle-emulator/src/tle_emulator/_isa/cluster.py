"""Hopper's clusters: their barrier, their fences, and the addresses of another program's shared memory."""

from re import Match

from .._llvm.builder import Builder
from .._llvm.syntax import Call
from . import Intrinsic, Table
from .ptx import Instruction, Statement

ptx: Table[Instruction] = Table()
intrinsics: Table[Intrinsic] = Table()

_BARRIER = r"barrier\.cluster\.(arrive(?:\.release|\.relaxed)?|wait(?:\.acquire)?)(\.aligned)?"
#: Only those that release, at a scope that holds the cluster. One for shared memory alone counts for all.
_RELEASE = r"sc|acq_rel|release(?:\.sync_restrict::shared::cta)?"
_FENCE = rf"fence(?:\.(?:{_RELEASE}))?\.(?:cluster|gpu|sys)|membar\.(?:gl|sys)"


def _barrier(b: Builder, name: Match[str]) -> None:
    site, aligned = b.collective_site(), bool(name[2])
    if name[1].startswith("wait"):
        b.runtime("void", "cluster_wait", site, aligned)
    else:
        b.runtime("void", "cluster_arrive", site, name[1] != "arrive.relaxed", aligned)


@ptx(_BARRIER)
def _barrier_instruction(s: Statement, name: Match[str]) -> None:
    _barrier(s.b, name)


@intrinsics(rf"llvm\.nvvm\.{_BARRIER}")
def _barrier_intrinsic(b: Builder, call: Call, name: Match[str]) -> None:
    _barrier(b, name)


@ptx(_FENCE)
def _fence_instruction(s: Statement, name: Match[str]) -> None:
    s.b.runtime("void", "cluster_fence", s.b.site())


@intrinsics(rf"llvm\.nvvm\.(?:{_FENCE})")
def _fence_intrinsic(b: Builder, call: Call, name: Match[str]) -> None:
    b.runtime("void", "cluster_fence", b.site())


@ptx(r"fence\.mbarrier_init\.release\.cluster")
def _publish_mbarriers(s: Statement, name: Match[str]) -> None:
    s.b.runtime("void", "mbarrier_publish")


@ptx(r"mapa\.shared::cluster\.u(?:32|64)")
def _mapa(s: Statement, name: Match[str]) -> None:
    s.result(s.b.runtime("i32", "map_address", *(s.read(operand, "i32") for operand in s.operands[1:3])))
