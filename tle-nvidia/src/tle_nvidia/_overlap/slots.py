"""What the parts of this pass know about each staged buffer."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field
from typing import cast

from xdsl.ir import Operation, SSAValue

from tle_nvidia._overlap import copies
from tle_nvidia._overlap.scoreboards import Barriers, Dots, Groups
from triton_tle import ir

_HARMLESS = ("tt.load", "ttg.memdesc_index", "ttg.memdesc_subslice", "ttg.memdesc_trans", "tt.get_program_id")


@dataclass
class Slots:
    """A staged buffer, and whichever scoreboards it needs."""

    buffer: ir.Tile
    sources: dict[Operation, copies.Source] = field(default_factory=dict)
    inbound: Groups | None = None
    barriers: Barriers | None = None
    outbound: Groups | None = None
    dots: Dots | None = None

    @property
    def feeds_engines(self) -> bool:
        """Whether `wgmma` or TMA reads it. They see the threads' writes only after a proxy fence."""
        views = (view.results[0] for view in self.buffer.reads)
        return any(op.name != "ttg.local_load" for view in views for op in ir.readers(view))

    @property
    def fillers(self) -> list[Groups | Barriers]:
        return [board for board in (self.inbound, self.barriers) if board]

    @property
    def boards(self) -> list[Groups | Barriers | Dots]:
        return [*self.fillers, *(board for board in (self.outbound, self.dots) if board)]


#: Neighbouring accesses, each with its buffer.
Run = dict[Operation, Slots]


def slot_of(view: SSAValue) -> SSAValue:
    return cast(Operation, view.owner).operands[1]


def is_harmless(op: Operation) -> bool:
    """Whether an access to a slot, or a wait, may move past `op`."""
    return not op.regions and (ir.is_pure(op) or op.name in _HARMLESS)


def runs(
    ops: list[ir.Op], accesses: Mapping[ir.HostOp, Slots], breaks: Container[Operation]
) -> Iterator[Run]:
    """Groups of neighbouring accesses, to different buffers."""
    run: Run = {}
    for op in ops:
        state = accesses.get(cast(ir.HostOp, op))
        harmless = is_harmless(op) and op not in breaks
        if run and (any(state is other for other in run.values()) or not (state or harmless)):
            yield run
            run = {}
        if state:
            run[op] = state
