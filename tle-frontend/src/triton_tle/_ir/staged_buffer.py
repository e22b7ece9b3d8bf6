"""A staged buffer once it is one of Triton's descriptors, as `Backend.overlap` receives it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.ir import Operation

from triton_tle._ir.ops.base import OpaqueOp
from triton_tle._ir.reasons import Reason
from triton_tle._ir.scope import Scope
from triton_tle._ir.types import Type


class Pieces(NamedTuple):
    """The most elements of a row that one instruction can copy from a global load's pointers."""

    #: They are adjacent and aligned...
    aligned: int
    #: ...and the mask only ever cuts off their end...
    prefix: int
    #: ...or is the same for them all.
    uniform: int


@dataclass
class StagedBuffer:
    """A buffer of slots. Each access has its own `ttg.memdesc_index`."""

    #: Of one slot.
    type: Type
    slots: int
    allocation: OpaqueOp
    release: OpaqueOp = field(init=False)
    #: Whether the elements of a row stay neighbours, at least 16 bytes at a time.
    row_major: bool = True
    #: The views that are read, by any ops.
    reads: list[OpaqueOp] = field(default_factory=list)
    #: Each `ttg.local_store`. If it stores a load, also how many elements that may move at once.
    writes: dict[OpaqueOp, int] = field(default_factory=dict)
    #: Those of the stores whose values come from global memory, though perhaps through a cast.
    copies: dict[OpaqueOp, Pieces] = field(default_factory=dict)
    #: For the vendor to fill in: each copy that stays synchronous, and each op that waits for copies early.
    declined: dict[Operation, Reason] = field(default_factory=dict)
    #: The scope that all its accesses are in.
    scope: Scope = field(init=False)
