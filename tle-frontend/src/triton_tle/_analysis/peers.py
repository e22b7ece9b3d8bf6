"""Which values may lead into a peer's shared memory, and whether barriers enclose the accesses to it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache, reduce
from typing import NamedTuple, cast

from xdsl.ir import Block, Operation, Region, SSAValue

from triton_tle._analysis.flow import Flow, only_forwards, reach
from triton_tle._ir.module import Module, find, uses
from triton_tle._ir.ops import arith, tt
from triton_tle._ir.ops.base import Op
from triton_tle._ir.ops.meshes import MeshBarrierOp, RemoteOp
from triton_tle._ir.ops.shared import AccessOp
from triton_tle._ir.regions import Regions


def remote_values(module: Module, flow: Flow) -> set[SSAValue]:
    """All that is computed from a remote address. Even its distance from a local one can lead back to it."""

    def step(value: SSAValue) -> Iterator[SSAValue]:
        yield from flow.targets.get(value, ())
        for op, _ in uses(value):
            if not isinstance(op, (tt.PointerAccess, arith.Compare)) and not only_forwards(op):
                yield from op.results

    return {value for op in find(module.root, RemoteOp) for value in reach(op.result, step)}


class Exposure(NamedTuple):
    """Of a stretch of code, with regard to the barriers of the whole cluster."""

    #: Whether a remote access may come before the first, and after the last.
    early: bool
    late: bool
    #: Whether some path meets none.
    passes: bool

    def then(self, other: Exposure) -> Exposure:
        early, late = self.early or (self.passes and other.early), other.late or (other.passes and self.late)
        return Exposure(early, late, self.passes and other.passes)


_NOTHING = Exposure(early=False, late=False, passes=True)


def _either(paths: Iterable[Exposure]) -> Exposure:
    return Exposure(*map(any, zip(*paths, strict=True)))


def exposure(module: Module) -> Exposure:
    functions = module.functions

    @cache
    def of_region(region: Region) -> Exposure:
        """Triton's only jumps are early returns, which go forwards."""
        arrivals: dict[Block, list[Exposure]] = {block: [] for block in region.blocks}
        exits: list[Exposure] = []
        for block in region.blocks:
            start = _either(arrivals[block] or [_NOTHING])
            end = reduce(Exposure.then, (of_op(cast(Op, op)) for op in block.ops), start)
            for paths in [arrivals[each] for each in cast(Operation, block.last_op).successors] or [exits]:
                paths.append(end)
        return _either(exits or [_NOTHING])

    def of_op(op: Op) -> Exposure:
        if isinstance(op, AccessOp) and op.remote:
            return Exposure(early=True, late=True, passes=True)
        if isinstance(op, MeshBarrierOp):
            return _NOTHING._replace(passes=op.members is not None)
        if isinstance(op, tt.Call):
            return of_region(functions[op.callee].regions[0])
        inner = list(map(of_region, op.regions))
        if op.REGIONS is Regions.BRANCHING:
            return _either(inner)
        if op.REGIONS is Regions.SEQUENTIAL:
            return reduce(Exposure.then, inner, _NOTHING)
        if op.REGIONS is Regions.CONCURRENT:  # A barrier in one partition says nothing of the others.
            reaches = any(access.remote for access in find(op, AccessOp))
            return Exposure(reaches, reaches, passes=True)
        return _either([*inner, _NOTHING])  # A loop may stop after any of its regions, or never start.

    return of_region(module.kernel.regions[0])
