"""Whether the bytes of an access stay as they are for a while, so that an engine may do it later."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import cast

from xdsl.ir import Operation

from triton_tle._analysis.known_bits import are_apart
from triton_tle._ir.effects import Effect
from triton_tle._ir.module import Module, ancestors, find, walk
from triton_tle._ir.ops import tt
from triton_tle._ir.ops.base import Op
from triton_tle._ir.ops.engines import BulkLoadOp, WholeBufferOp
from triton_tle._ir.ops.meshes import MeshBarrierOp
from triton_tle._ir.ops.partitions import ForkOp, JoinOp
from triton_tle._ir.ops.shared import AccessOp
from triton_tle._ir.ops.signals import ArriveOp, ArrivingOp, HeldOp
from triton_tle._ir.regions import Regions

Touch = AccessOp | WholeBufferOp

#: The ops behind which any code may run.
_OPAQUE = (tt.Call, ForkOp, JoinOp, MeshBarrierOp)


def overlap(one: Touch, other: Touch) -> bool:
    return not set(one.buffers or ()).isdisjoint(other.buffers or ()) and not are_apart(
        one.known, other.known
    )


def writes(op: Operation) -> bool:
    """Whether it changes a buffer's bytes."""
    return isinstance(op, (AccessOp, BulkLoadOp)) and Effect.WRITES_LOCAL in op.effects


def between(first: Op, last: Op) -> Iterator[Op] | None:
    """All that may run after `first` and before `last`, or `None` unless `last` is within `first`'s block."""
    outer = next((op for op in (last, *ancestors(last)) if op.parent is first.parent), None)
    ops, op = [], cast(Op | None, first.next_op)
    while op is not None and op is not outer:
        ops.append(op)
        op = cast(Op | None, op.next_op)
    if op is None:
        return None
    # A loop around `last` may also run what follows it.
    return (inner for each in (*ops, *[op] * (op is not last)) for inner in (each, *walk(each)))


class Stability:
    def __init__(self, module: Module) -> None:
        self.holds = {op.id: op for op in find(module.root, HeldOp)}
        self.accesses: dict[int, list[AccessOp]] = defaultdict(list)
        for op in find(module.root, AccessOp):
            for buffer in op.buffers:
                self.accesses[buffer].append(op)

    def hold(self, op: Touch, side: str) -> HeldOp | None:
        """The slot that `op` goes through, if that side of one pipe holds it."""
        found = None if op.held is None else self.holds[op.held]
        return found if found and found.side == side and len(found.buffers) == 1 else None

    def disturbs(self, op: Op, read: AccessOp) -> bool:
        """Whether `op` itself may change what `read` gave, or let another partition do so."""
        if isinstance(op, ArrivingOp):
            return not self._is_kept(read, op)
        return isinstance(op, _OPAQUE) or (writes(op) and overlap(cast(Touch, op), read))

    def _is_kept(self, read: AccessOp, signal: ArrivingOp) -> bool:
        """A stage that only its pipe's writer fills stays as it is until its reader releases it."""
        slot = self.hold(read, "reader")
        if slot is None or slot.buffers[0] in signal.buffers:
            return False
        changes = (op for buffer in read.buffers for op in self.accesses[buffer] if writes(op))
        holds = (self.hold(op, "writer") for op in changes if overlap(op, read))
        return all(hold and hold.buffers == slot.buffers for hold in holds)

    def lasts(self, read: AccessOp, until: Op) -> bool:
        ops = between(read, until)
        return ops is not None and not any(self.disturbs(op, read) for op in ops)

    def commit_of(self, write: AccessOp) -> ArriveOp | None:
        """The op that publishes the write's stage, if nothing before it needs the write to have finished."""
        slot = self.hold(write, "writer")
        op: Op | None = write
        while slot and op is not None:
            if op.next_op is None:  # The commit may follow a branch, but a loop would repeat the write.
                op = next(ancestors(op))
                op = op if op.REGIONS is Regions.BRANCHING else None
                continue
            op = cast(Op, op.next_op)
            if isinstance(op, ArriveOp) and op.call == "commit" and op.cell is slot.cell:
                return op
            if any(_needs(inner, write) for inner in (op, *walk(op))):
                break
        return None


def _needs(op: Op, write: AccessOp) -> bool:
    """Whether `op` may depend on `write`, or change the global memory that it has yet to read."""
    if isinstance(op, (*_OPAQUE, ArrivingOp)) and not (isinstance(op, ArriveOp) and op.call == "commit"):
        return True
    touches = isinstance(op, (AccessOp, WholeBufferOp)) and overlap(op, write)
    return touches or Effect.WRITES_GLOBAL in op.effects
