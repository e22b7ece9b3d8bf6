"""Runs a program's partitions concurrently, and in the same order every time.

Each partition has a thread, and exactly one has the turn. It passes the turn to the next that can run when it
blocks or ends, and after each atomic or volatile load, because it may be polling for another's write.
"""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from triton_tle._triton import interpreter
from triton_tle._triton.builtins import Kernel, Tensor

Condition = Callable[[], bool]

#: After this many reads in a row that find nothing new, the kernel is taken to be polling for ever.
_MOST_REPEATED_READS = 10_000


class _Stopped(BaseException):
    """Unwinds a partition after another has failed. Triton's interpreter would wrap an `Exception`."""


@dataclass
class _Wait:
    until: Condition
    #: Where the partition waits and for what, in words.
    text: str
    #: Ends the wait instead of `until` if the program would otherwise be deadlocked.
    last_resort: Condition | None = None


@dataclass(eq=False)
class Partition:
    name: str
    warps: int
    run: Callable[[], Any] = lambda: None
    #: The run-time values that it was given.
    arguments: Sequence[Tensor] = ()
    done: bool = False
    wait: _Wait | None = None
    polls_at: str = ""
    turn: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(0))

    @property
    def can_run(self) -> bool:
        return not self.done and (self.wait is None or self.wait.until())

    @property
    def state(self) -> str:
        if self.done:
            return "has returned"
        return self.wait.text if self.wait else f"polls memory at {self.polls_at or 'an unknown line'}"


class Scheduler:
    def __init__(self) -> None:
        #: Those of the running `warp_specialize`, of which the first is the default. Empty outside one.
        self.partitions: Sequence[Partition] = ()
        self._current = 0
        self._error: BaseException | None = None
        #: What has been read since the last write or arrival, and how many reads since then were not new.
        self._reads: set[int] = set()
        self._repeats = 0
        interpreter.watch_memory(lambda: self.forked, self._read, self.progress)

    @property
    def forked(self) -> bool:
        return bool(self.partitions)

    @property
    def current(self) -> Partition:
        if self.forked:
            return self.partitions[self._current]
        return Partition("the kernel", interpreter.launch_warps())

    def label(self, partition: Partition) -> str:
        """Several partitions may run one function, so their names alone do not tell them apart."""
        index = self.partitions.index(partition)
        return f"worker {index} ({partition.name})" if index else f"the default partition ({partition.name})"

    def fork(self, partitions: Sequence[Partition]) -> Any:
        """Run them to their ends, the first on this thread, and return its result."""
        default, *workers = partitions
        threads = [
            threading.Thread(target=contextvars.copy_context().run, args=(self._work, worker), daemon=True)
            for worker in workers
        ]
        self.partitions, self._current, self._error = partitions, 0, None
        self.progress()
        depth, Kernel.depth = Kernel.depth, 0
        try:
            for thread in threads:
                thread.start()
            result = default.run()
            self._block(_Wait(lambda: all(worker.done for worker in workers), "has returned"))
            return result
        except _Stopped:
            error = self._error
        finally:
            self._stop(workers, threads)
            self.partitions, self._error, Kernel.depth = (), None, depth
        assert error is not None
        raise error

    def block(self, until: Condition, what: str, last_resort: Condition | None = None) -> None:
        """Return once `until` holds. `what` completes "waits for" in the report of a deadlock."""
        if until():
            return
        text = f"waits at {interpreter.kernel_line()} for {what}"
        if not self.forked:
            raise ValueError(
                f"deadlock: the kernel {text}, and has no other partition that could end the wait"
            )
        self._block(_Wait(until, text, last_resort))

    def progress(self) -> None:
        """Something has changed that a polling partition may be waiting for."""
        self._reads.clear()
        self._repeats = 0

    def _block(self, wait: _Wait) -> None:
        me = self.current
        me.wait = wait
        self._pause(me)
        me.wait = None

    def _read(self, fingerprint: int, polls: bool) -> None:
        me, key = self.current, hash((self._current, fingerprint))
        self._repeats = self._repeats + 1 if key in self._reads else 0
        self._reads.add(key)
        if self._repeats > _MOST_REPEATED_READS // 2:  # Finding the line is slow, so only near the limit.
            me.polls_at = interpreter.kernel_line()
        if self._repeats > _MOST_REPEATED_READS:
            if not self._use_last_resort():
                advice = "" if polls else ". Poll with an atomic or a volatile load, which see others' writes"
                self._error = ValueError(self._deadlock() + advice)
                self._pause(me)
            self.progress()
        if polls:
            self._pause(me)

    def _pause(self, me: Partition) -> None:
        depth = Kernel.depth
        if not (self._error and me is self.partitions[0]):
            self._pass_turn()
            me.turn.acquire()
        Kernel.depth = depth
        if self._error:
            raise _Stopped

    def _pass_turn(self) -> None:
        """After a failure it goes to the default partition, whose thread stops the others."""
        following = None if self._error else self._next()
        if following is None and not self._error and self._use_last_resort():
            following = self._next()
        if following is None:
            self._error = self._error or ValueError(self._deadlock())
        self._current = following or 0
        self.current.turn.release()

    def _next(self) -> int | None:
        count = len(self.partitions)
        order = ((self._current + step) % count for step in range(1, count + 1))
        return next((index for index in order if self.partitions[index].can_run), None)

    def _use_last_resort(self) -> bool:
        for partition in self.partitions:
            if (wait := partition.wait) and wait.last_resort and wait.last_resort():
                wait.until = lambda: True
                return True
        return False

    def _deadlock(self) -> str:
        return "deadlock: " + "; ".join(f"{self.label(each)} {each.state}" for each in self.partitions)

    def _work(self, me: Partition) -> None:
        me.turn.acquire()
        try:
            if not self._error:
                Kernel.depth = 0
                me.run()
        except _Stopped:
            return
        except BaseException as error:
            self._error = self._error or error
        me.done = True
        self._pass_turn()

    def _stop(self, workers: Sequence[Partition], threads: Sequence[threading.Thread]) -> None:
        """Unwind, one at a time, the workers that have not ended."""
        self._error = self._error or _Stopped()
        for worker, thread in zip(workers, threads, strict=True):
            if thread.is_alive():
                worker.turn.release()
                thread.join()


SCHEDULER = Scheduler()
