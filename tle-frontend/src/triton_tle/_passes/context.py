"""What every pass is given besides the module."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol, cast

from triton_tle._interface import Backend, Limits
from triton_tle._ir import source
from triton_tle._ir.effects import Effect
from triton_tle._ir.layout import Layouts
from triton_tle._ir.module import Module
from triton_tle._ir.ops import scf
from triton_tle._ir.ops.base import Op
from triton_tle._ir.ops.shared import AllocOp
from triton_tle._ir.reasons import Reason
from triton_tle._ir.scope import Scopes, Spelling
from triton_tle._ir.staged_buffer import StagedBuffer
from triton_tle._shapes import BUFFER_ALIGNMENT, Shape


class Triton(Spelling, Protocol):
    """What the passes ask of the installed Triton."""

    def spell_out(self, preamble: Iterable[str], attributes: str, tensors: Mapping[str, Shape]) -> list[str]:
        """For each tensor type and its shape, a type with the same layout as a blocked or linear one."""

    def repeats_registers(self, attributes: str) -> bool:
        """Whether a thread holds several copies of an element when its layout repeats it."""


class Pipe(NamedTuple):
    name: str
    capacity: int
    readers: list[str]
    one_shot: bool
    #: The buffers that each field may lie in, and the one that says which stages are closed.
    fields: dict[str, tuple[int, ...]]
    flags: int
    position: source.Position


class Launch(NamedTuple):
    #: The programs in a cluster, and whether all of the grid must run at once.
    cluster: int
    grid: bool


@dataclass
class Context:
    """One kernel's compile. The fields after `why_in_order` are what passes leave for later ones."""

    vendor: Backend
    warps: int
    triton: Triton
    #: Triton stores it with the kernel, and tools read it.
    metadata: dict[str, object] = field(default_factory=dict)
    #: Triton's option `maxnreg`.
    most_registers: int | None = None
    #: Set for a second attempt, in which no loop with a `tle` op is pipelined.
    why_in_order: Reason | None = None

    #: Those of the module that the passes are working on.
    scopes: Scopes = field(init=False)
    #: Where the kernel asked for asynchronous copies or for stages.
    requests: set[source.Position] = field(default_factory=set)
    #: Whether it calls `sort` or one of its kin.
    has_collectives: bool = False
    #: Whether some loop has a `tle` op or a call.
    has_ordered_loops: bool = False
    #: Those that only read buffers, and are left to Triton's pipeliner.
    reading_loops: list[scf.For] = field(default_factory=list)
    #: Refuses a module that Triton gives back with its pins copied, dropped or moved.
    check_pin_order: Callable[[Module], None] = field(init=False)
    #: For a kernel that uses meshes.
    launch: Launch | None = None
    #: By the buffer of their barriers.
    pipes: dict[int, Pipe] = field(default_factory=dict)
    staged: list[StagedBuffer] = field(default_factory=list)
    layouts: Layouts = field(init=False)
    #: The buffers of the arena, largest first.
    placed: list[AllocOp] = field(default_factory=list)
    #: The functions of the device library that the lowered kernel calls, each with a position that does.
    calls: dict[str, str] = field(default_factory=dict)

    def enter(self, module: Module) -> None:
        self.scopes = Scopes(module, self.warps, self.vendor.target.warp_size, self.triton)

    @cached_property
    def limits(self) -> Limits:
        return self.vendor.limits

    @property
    def vector_bytes(self) -> int:
        return min(self.limits.vector_bytes, BUFFER_ALIGNMENT)

    @cached_property
    def _vendor_effects(self) -> Mapping[str, Effect]:
        return self.vendor.effects

    def effects(self, op: Op) -> Effect:
        """As the op declares them or, for one of the vendor's, as the vendor does."""
        return self._vendor_effects.get(op.name, op.effects)

    def warn(self, at: source.Position, message: str) -> None:
        """The warnings are part of the metadata, so a kernel from Triton's cache gives them too."""
        warnings = cast(list[object], self.metadata.setdefault("tle_warnings", []))
        warnings.append({"file": at.file, "line": at.line, "message": message})

    def note_slow(self, what: str, at: source.Position, reason: Reason, asked: bool | None = None) -> None:
        """Tell `tle explain` of a slow path. Also warn if stages were `asked` for, by default at `at`."""
        notes = cast(list[object], self.metadata.setdefault("tle_slow_paths", []))
        if (note := {"what": what, **reason._asdict(), "location": str(at)}) not in notes:
            notes.append(note)
            if at in self.requests if asked is None else asked:
                self.warn(at, f"{what}: {reason.why}; {reason.advice}")

    def note_engine(self, what: str, at: source.Position, declined: str = "") -> None:
        """Say that an engine does an op, or why it does not."""
        notes = cast(list[object], self.metadata.setdefault("tle_engines", []))
        if (note := {"what": what, "location": str(at), "declined": declined}) not in notes:
            notes.append(note)


Pass = Callable[[Module, Context], None]
