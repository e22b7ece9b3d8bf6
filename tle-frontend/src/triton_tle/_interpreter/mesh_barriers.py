"""Barriers between programs.

In a `warp_specialize`, a barrier's *parties* are the partitions that contain a call on its mesh. The compiler
sees them in the code. Here one is known only once it calls, so a barrier that waits for nothing but undecided
partitions completes when nothing else can run. If one of those calls after all, the launch starts again.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from triton_tle._interpreter.scheduler import SCHEDULER
from triton_tle._triton.mentions import mentions


class LateParty(BaseException):
    """A barrier went without a partition that takes part in it. Triton's interpreter wraps an `Exception`."""


@dataclass
class _Barrier:
    arrived: int = 0
    completions: int = 0


class MeshBarriers:
    """Those of one launch. Each is found by its `warp_specialize`, if any, and its mesh."""

    def __init__(self) -> None:
        #: Partitions, by their numbers.
        self._parties: dict[Hashable, set[int]] = defaultdict(set)
        self._undecided: dict[Hashable, set[int]] = {}
        self._barriers: dict[Hashable, _Barrier] = defaultdict(_Barrier)

    def start_again(self) -> None:
        """Forget everything but the parties."""
        self._undecided.clear()
        self._barriers.clear()

    def wait(self, mesh: Hashable, programs: int, what: str) -> None:
        """Block until so many `programs` have called this with `mesh`."""
        me = SCHEDULER.current
        key, number = (me.site, mesh), me.siblings.index(me) if me.siblings else 0
        barrier, parties = self._barriers[key], self._parties[key]
        if key not in self._undecided:
            self._undecided[key] = {
                index
                for index, each in enumerate(me.siblings)
                if index not in parties and "distributed_barrier" in mentions(each.run).names
            }
        undecided, phase = self._undecided[key], barrier.completions
        is_late = number not in parties and phase > 0
        parties.add(number)
        undecided.discard(number)
        if is_late:
            raise LateParty

        def complete() -> bool:
            if barrier.completions > phase or barrier.arrived < programs * len(parties):
                return False
            undecided.clear()
            barrier.arrived, barrier.completions = 0, phase + 1
            return True

        barrier.arrived += 1
        SCHEDULER.progress()
        if not undecided:
            complete()
        SCHEDULER.block(lambda: barrier.completions > phase, what, complete, between_programs=True)
