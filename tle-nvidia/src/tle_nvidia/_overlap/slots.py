"""What the parts of this pass know about each staged buffer."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import cast

from xdsl.ir import Operation, SSAValue

from tle_nvidia._overlap import copies
from tle_nvidia._overlap.scoreboards import Barriers, Dots, Groups
from triton_tle import ir

_HARMLESS = ("tt.load", "ttg.memdesc_index", "ttg.memdesc_trans", "tt.get_program_id")


@dataclass
class Slots:
    """A staged buffer, and whichever scoreboards it needs."""

    buffer: ir.Tile
    sources: dict[Operation, copies.FromPointers | copies.FromDescriptor] = field(default_factory=dict)
    inbound: Groups | None = None
    barriers: Barriers | None = None
    outbound: Groups | None = None
    dots: Dots | None = None

    @property
    def fillers(self) -> list[Groups | Barriers]:
        return [board for board in (self.inbound, self.barriers) if board]

    @property
    def boards(self) -> list[Groups | Barriers | Dots]:
        return [*self.fillers, *(board for board in (self.outbound, self.dots) if board)]


def slot_of(view: SSAValue) -> SSAValue:
    return cast(Operation, view.owner).operands[1]


def is_harmless(op: Operation) -> bool:
    """Whether an access to a slot, or a wait, may move past `op`."""
    return not op.regions and (ir.is_pure(op) or op.name in _HARMLESS)
