"""Runs partitions concurrently, and the programs that may wait for each other, in the same order every time.

Each has a thread, and exactly one has the turn. It passes the turn to the next that can run when it blocks or
ends, and after each atomic or volatile load, because it may be polling for another's write.
"""

from __future__ import annotations

import contextvars
import itertools
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from triton_tle._interpreter import programs
from triton_tle._interpreter.programs import Program
from triton_tle._triton import interpreter, sites
from triton_tle._triton.builtins import Kernel, Tensor

Condition = Callable[[], bool]

#: After this many reads in a row that find nothing new, the kernel is taken to be polling for ever.
_MOST_REPEATED_READS = 10_000
#: The limit grows by this many for each thread, so that a large grid has several turns each.
_REPEATS_PER_THREAD = 4
_MOST_PROGRAMS_NAMED = 16
_INTERRUPT_SECONDS = 0.1


class _Stopped(BaseException):
    """Unwinds a partition after another has failed. Triton's interpreter would wrap an `Exception`."""


@dataclass
class _Wait:
    until: Condition
    #: Where the partition waits and for what, in words.
    text: str
    #: Ends the wait instead of `until` if the program would otherwise be deadlocked.
    last_resort: Condition | None = None
    between_programs: bool = False


@dataclass(eq=False)
class _Thread:
    woken: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(0))
    #: Whether it must unwind when it next has the turn.
    stopped: bool = False


@dataclass(eq=False)
class Partition:
    """Outside a `warp_specialize`, a whole program counts as one."""

    name: str
    warps: int
    run: Callable[[], Any] = lambda: None
    #: The run-time values that it was given.
    arguments: Sequence[Tensor] = ()
    program: Program = field(default_factory=programs.current)
    #: All those of its `warp_specialize`, and the site of that call if programs are run together.
    siblings: Sequence[Partition] = ()
    site: Hashable = None
    done: bool = False
    wait: _Wait | None = None
    polls_at: str = ""
    thread: _Thread = field(default_factory=_Thread)

    @property
    def can_run(self) -> bool:
        return not self.done and (self.wait is None or self.wait.until())

    @property
    def state(self) -> str:
        if self.done:
            return "has returned"
        return self.wait.text if self.wait else f"polls memory at {self.polls_at or 'an unknown line'}"


@dataclass
class _Team:
    """Partitions or programs that started together. The first runs on the thread that started them."""

    members: Sequence[Partition]
    #: What that thread raises once it has stopped the others.
    error: BaseException | None = None


class Scheduler:
    def __init__(self) -> None:
        #: All that take turns, in order. During a `warp_specialize`, its partitions replace their program.
        self._ring: list[Partition] = []
        self._current: Partition | None = None
        self._outermost = _Team(())
        #: What has been read since the last write or arrival, and how many reads since then were not new.
        self._reads: set[int] = set()
        self._repeats = 0
        interpreter.watch_memory(lambda: bool(self._ring), self._read, self.progress)

    @property
    def partitions(self) -> Sequence[Partition]:
        """Those of the running `warp_specialize`, of which the first is the default. Empty outside one."""
        return self._current.siblings if self._current else ()

    @property
    def forked(self) -> bool:
        return bool(self.partitions)

    @property
    def current(self) -> Partition:
        return self._current or Partition("the kernel", interpreter.launch_warps())

    def label(self, partition: Partition) -> str:
        """Several partitions may run one function, so their names alone do not tell them apart."""
        index = partition.siblings.index(partition)
        return f"worker {index} ({partition.name})" if index else f"the default partition ({partition.name})"

    def fork(self, partitions: Sequence[Partition]) -> Any:
        """Run the current program's partitions to their ends, and return the result of the first."""
        site = sites.here() if self._ring else None
        for partition in partitions:
            partition.siblings, partition.site = partitions, site
        return self._run(_Team(partitions))

    def run_together(self, group: Sequence[Program], kernel: Callable[[], object]) -> None:
        warps = interpreter.launch_warps()
        self._run(_Team([Partition("the kernel", warps, kernel, program=program) for program in group]))

    def block(
        self,
        until: Condition,
        what: str,
        last_resort: Condition | None = None,
        between_programs: bool = False,
    ) -> None:
        """Return once `until` holds. `what` completes "waits for" in the report of a deadlock."""
        if until():
            return
        text = f"waits at {interpreter.kernel_line()} for {what}"
        if not (self.forked or between_programs):
            raise ValueError(
                f"deadlock: the kernel {text}, and has no other partition that could end the wait"
            )
        self._block(_Wait(until, text, last_resort, between_programs))

    def progress(self) -> None:
        """Something has changed that a polling partition may be waiting for."""
        self._reads.clear()
        self._repeats = 0

    def _run(self, team: _Team) -> Any:
        first, *others = team.members
        threads = [
            threading.Thread(
                target=contextvars.copy_context().run, args=(self._work, other, team), daemon=True
            )
            for other in others
        ]
        parent, depth = self._current, Kernel.depth
        if parent:
            first.thread = parent.thread
        else:
            self._outermost = team
        try:
            self._replace([parent] if parent else [], team.members)
            self._current = first
            self.progress()
            for thread in threads:
                thread.start()
            result = self._start(first)
            self._block(_Wait(lambda: all(other.done for other in others), "has returned"))
            return result
        except _Stopped:
            if team.error is None:
                raise
            first.thread.stopped = False
        finally:
            try:
                self._stop(others, threads)
            finally:
                self._replace(team.members if parent else self._ring, [parent] if parent else [])
                self._current, Kernel.depth = parent, depth
                if not parent:
                    self._outermost = _Team(())
        raise team.error

    def _replace(self, old: Sequence[Partition], new: Sequence[Partition]) -> None:
        at = self._ring.index(old[0]) if old and old[0] in self._ring else 0
        self._ring[at : at + len(old)] = new

    def _start(self, me: Partition) -> Any:
        programs.switch_to(me.program)
        Kernel.depth = 0
        return sites.run_from((me.site, me.siblings.index(me)) if me.siblings else None, me.run)

    def _work(self, me: Partition, team: _Team) -> None:
        try:
            self._await_turn(me)
            self._start(me)
            me.done = True
            self._pass_turn(me)
        except BaseException as error:
            if not me.thread.stopped:
                team.error = team.error or error
                self._unwind(team)

    def _stop(self, others: Sequence[Partition], threads: Sequence[threading.Thread]) -> None:
        """Unwind, one at a time, those that have not ended."""
        for other, thread in zip(others, threads, strict=True):
            if thread.is_alive():
                other.thread.stopped = True
                self._give_turn(other)
                thread.join()

    def _unwind(self, team: _Team) -> None:
        """Give the turn to the thread that started a team that has failed. It stops the others."""
        team.members[0].thread.stopped = True
        self._give_turn(team.members[0])

    def _block(self, wait: _Wait) -> None:
        me = self.current
        me.wait = wait
        self._pause(me)
        me.wait = None

    def _read(self, fingerprint: int, polls: bool) -> None:
        me = self.current
        key, most = hash((me, fingerprint)), _MOST_REPEATED_READS + _REPEATS_PER_THREAD * len(self._ring)
        self._repeats = self._repeats + 1 if key in self._reads else 0
        self._reads.add(key)
        if self._repeats > most // 2:  # Finding the line is slow, so only near the limit.
            me.polls_at = interpreter.kernel_line()
        if self._repeats > most:
            if not self._use_last_resort():
                advice = "" if polls else ". Poll with an atomic or a volatile load, which see others' writes"
                self._outermost.error = ValueError(self._deadlock() + advice)
                self._pause(me)
            self.progress()
        if polls:
            self._pause(me)

    def _pause(self, me: Partition) -> None:
        depth = Kernel.depth
        try:
            self._pass_turn(me)
            self._await_turn(me)
        except KeyboardInterrupt as interrupt:
            # Python interrupts the main thread, even if another has the turn. That one must give way first.
            self._outermost.error = interrupt
            with interpreter.before_calls("binary_op", lambda *_: self._pause(self.current)):
                self._await_turn(me)
            raise
        finally:
            Kernel.depth = depth

    def _await_turn(self, me: Partition) -> None:
        # A Ctrl-C that comes just before the wait does not end it, so the main thread looks up now and then.
        patience = _INTERRUPT_SECONDS if threading.current_thread() is threading.main_thread() else None
        while self._current is None or self._current.thread is not me.thread:
            me.thread.woken.acquire(timeout=patience)
        programs.switch_to(me.program)
        if me.thread.stopped:
            raise _Stopped

    def _pass_turn(self, me: Partition) -> None:
        outermost = self._outermost
        following = None if outermost.error else self._next(me)
        if following is None and not outermost.error and self._use_last_resort():
            following = self._next(me)
        if following:
            self._give_turn(following)
        else:
            outermost.error = outermost.error or ValueError(self._deadlock())
            self._unwind(outermost)

    def _give_turn(self, partition: Partition) -> None:
        self._current = partition
        partition.thread.woken.release()

    def _next(self, me: Partition) -> Partition | None:
        after = self._ring.index(me) + 1
        order = itertools.chain(self._ring[after:], self._ring[:after])
        return next((partition for partition in order if partition.can_run), None)

    def _use_last_resort(self) -> bool:
        """A barrier between programs goes first, because it can take a wrong guess back."""
        waits = [partition.wait for partition in self._ring if partition.wait]
        for wait in sorted(waits, key=lambda wait: not wait.between_programs):
            if wait.last_resort and wait.last_resort():
                wait.until = lambda: True
                return True
        return False

    def _deadlock(self) -> str:
        if self._outermost.members[0].siblings:
            return "deadlock: " + "; ".join(f"{self.label(each)} {each.state}" for each in self._ring)
        alike: dict[tuple[str, str], list[Program]] = defaultdict(list)
        for each in self._ring:
            alike[f"{self.label(each)} of " if each.siblings else "", each.state].append(each.program)
        return "deadlock: " + "; ".join(
            f"{label}{_named(group)} {state}" for (label, state), group in alike.items()
        )


def _named(group: Sequence[Program]) -> str:
    is_row = interpreter.grid()[1:] == (1, 1)
    names = ", ".join(str(each.index[0] if is_row else each.index) for each in group[:_MOST_PROGRAMS_NAMED])
    if len(group) > _MOST_PROGRAMS_NAMED:
        names += f" and {len(group) - _MOST_PROGRAMS_NAMED} more"
    return f"each of programs {names}" if group[1:] else f"program {names}"


SCHEDULER = Scheduler()
