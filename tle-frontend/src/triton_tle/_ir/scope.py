"""Execution scopes: which warps run an op, and what they can see.

The kernel is one scope. Each function that is not inlined is another, which runs on its caller's warps. Each
partition of a warp-specialised region is another, with warps of its own. Passes ask an op's scope, and never
the module, for its warps, thread ids, barrier and entry.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Protocol, cast

from xdsl.ir import Operation, Region, SSAValue

from triton_tle._ir.attributes import WARPS_ATTRIBUTE
from triton_tle._ir.builder import Builder
from triton_tle._ir.module import Module, ancestors, find, locate, location
from triton_tle._ir.ops import tt, ttg
from triton_tle._ir.ops.base import Op
from triton_tle._ir.threads import ThreadBuilder
from triton_tle._ir.types import Encoding, tensor, type_of


class Spelling(Protocol):
    """How the installed Triton writes what differs between its releases."""

    def barrier(self) -> tuple[str, str]:
        """The name and the properties of its barrier. Inside a partition, that binds only the partition."""

    def captures_on_partitions(self) -> bool:
        """Whether a partition's captures are operands of `ttg.Partitions`, and not of the op around it."""


class Scopes:
    """Those of one module, whose kernel is launched with `warps` warps of `lanes` threads."""

    def __init__(self, module: Module, warps: int, lanes: int, spelling: Spelling) -> None:
        self.module, self.warps, self.lanes, self.spelling = module, warps, lanes, spelling
        self._known: dict[Operation | Region, Scope] = {}
        self.kernel = self._at(module.kernel.regions[0])

    def _at(self, region: Region) -> Scope:
        return self._known.get(region) or self._known.setdefault(region, Scope(self, region))

    def of(self, op: Operation) -> Scope:
        region = cast(Region, op.parent_region())
        while not isinstance(region.parent, (tt.Function, ttg.Partitions)):
            region = cast(Region, region.parent_region())
        return self._at(region)


class Scope:
    """A region that is isolated from above, with all in it but the scopes that it encloses."""

    def __init__(self, scopes: Scopes, region: Region) -> None:
        self._scopes, self.region = scopes, region
        self._owner = cast(tt.Function | ttg.Partitions, region.parent)
        self._captures: dict[SSAValue, SSAValue] = {}

    @property
    def entry(self) -> Op:
        """What is inserted before this op is visible throughout the scope."""
        return cast(Op, self.region.blocks[0].first_op)

    @property
    def exits(self) -> list[Op]:
        """The terminators by which its warps leave it."""
        ends = (cast(Op, block.last_op) for block in self.region.blocks)
        return [end for end in ends if not end.successors]

    def outermost(self, op: Op) -> Op:
        """`op`, or the loop or branch around it that lies directly in the scope."""
        return next(outer for outer in (op, *ancestors(op)) if outer.parent_region() is self.region)

    @cached_property
    def _calls(self) -> list[tt.Call]:
        if not isinstance(self._owner, tt.Function) or self is self._scopes.kernel:
            return []
        return [call for call in find(self._scopes.module.root, tt.Call) if call.callee == self._owner.symbol]

    @cached_property
    def _leader(self) -> Scope:
        """The kernel or partition whose warps run this scope."""
        return self._scopes.of(self._calls[0])._leader if self._calls else self

    @property
    def lanes(self) -> int:
        return self._scopes.lanes

    @property
    def warps(self) -> int:
        if isinstance(self._owner, tt.Function) and (stated := self._owner.integers(WARPS_ATTRIBUTE)):
            return stated[0]  # A worker, before it has become a partition.
        owner = self._leader._owner
        return owner.warps(self._leader.region) if isinstance(owner, ttg.Partitions) else self._scopes.warps

    @property
    def threads(self) -> int:
        return self.warps * self.lanes

    def barrier(self, build: Builder) -> None:
        """Make the scope's threads wait for each other, and see each other's shared-memory writes."""
        name, properties = self._scopes.spelling.barrier()
        build.opaque(name, [], [], properties)

    def thread_id(self, build: ThreadBuilder, in_program: Callable[[], SSAValue]) -> SSAValue:
        """The thread's index among those of the scope. `in_program` builds its index in the program."""
        if not isinstance(self._leader._owner, ttg.Partitions):
            return in_program()
        # Triton decides later where a partition's warps start, and subtracts that when it lowers a range.
        one_each = Encoding("blocked").where(
            sizePerThread=[1], threadsPerWarp=[self.lanes], warpsPerCTA=[self.warps], order=[0]
        )
        indices = build.range(tensor((self.threads,), "i32", str(one_each)))
        return build.field(build.opened(indices, ["i32"]), 0, "i32")

    def capture(self, value: SSAValue) -> SSAValue:
        """A scalar from the kernel's entry, as this scope sees it. It gains an argument for it if need be."""
        if self is self._scopes.kernel:
            return value
        if value not in self._captures:
            if isinstance(self._owner, ttg.Partitions):
                self._capture_in_partitions(self._owner, value)
            else:
                self._captures[value] = self._owner.add_argument(type_of(value))
                for call in self._calls:
                    call.operands = [*call.operands, self._scopes.of(call).capture(value)]
            locate(self._captures[value], location(self._owner))
        return self._captures[value]

    def _capture_in_partitions(self, owner: ttg.Partitions, value: SSAValue) -> None:
        """All partitions of one op have the same arguments."""
        taker = owner if self._scopes.spelling.captures_on_partitions() else owner.outer
        taker.operands = [*taker.operands, self._scopes.of(owner).capture(value)]
        for region in owner.regions:
            entry = region.blocks[0]
            self._scopes._at(region)._captures[value] = entry.insert_arg(type_of(value), len(entry.args))
