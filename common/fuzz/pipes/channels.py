"""The ways to hand the stages of a ring from one partition to others, as lines of a program.

Nothing here is random, so a program and its serial form make the same choices.
"""

from __future__ import annotations

from dataclasses import dataclass

from fuzz.scope import Buffer
from fuzz.values import bytes_of

#: No partition's loop has more steps.
MOST_STEPS = 8
#: The end of a channel that is not one of its readers' numbers.
WRITER = -1


@dataclass
class Channel:
    """The serial form of any channel. Its subclasses add what orders partitions that run together."""

    name: str
    capacity: int
    #: Each has the name of its ring and the shape of one stage.
    fields: list[Buffer]
    #: The number of the partition that writes, and the fields that each of the others takes.
    writer: int
    readers: dict[int, list[Buffer]]
    #: Of the writer and the readers together.
    threads: int
    #: For a field whose ring is half of a wider one: that view.
    halves: dict[str, str]
    #: Whether it has only one step, before the partitions' loops.
    once: bool = False
    #: Whether it outlives its partitions, so that its steps count on in their next `turn`.
    persistent: bool = False
    closes: bool = False
    drains: bool = False
    #: Whether a copy that takes a barrier fills the first field.
    counts_bytes: bool = False

    @property
    def stages(self) -> int:
        return MOST_STEPS

    def declare(self) -> list[str]:
        return [f"{field.name} = {self._ring(field)}" for field in self.fields]

    def _ring(self, field: Buffer) -> str:
        return f"tle.gpu.alloc({[self.stages, *field.shape]}, tl.{field.dtype})"

    def arguments(self, end: int) -> dict[str, str]:
        """The parameters of a partition that has this end, with what it is passed."""
        return {field.name: field.name for field in self.readers.get(end, self.fields)}

    def slot(self, end: int, field: Buffer, step: str) -> str:
        return f"{field.name}.slot({step})"

    def take(self, end: int, step: str) -> list[str]:
        """Wait until the step's stage belongs to this end."""
        return []

    def give(self, end: int, step: str) -> list[str]:
        return []

    def copy_options(self, step: str) -> str:
        return ""

    def finish(self) -> list[str]:
        """What the writer does after its last step."""
        return []

    def is_closed(self, end: int, step: str) -> str:
        """Of the step that was taken last."""
        return f"({step} == steps)"

    def drain(self, end: int) -> list[str]:
        return []

    def storage(self, end: int, field: Buffer) -> str:
        """A stage to reuse after `drain`. Here the readers may still be to come, so it is a new one."""
        return f"tle.gpu.alloc({list(field.shape)}, tl.{field.dtype})"


class _Ring(Channel):
    @property
    def stages(self) -> int:
        return self.capacity

    def _ring(self, field: Buffer) -> str:
        return self.halves.get(field.name) or super()._ring(field)

    def _count(self, step: str) -> str:
        return f"(turn * (steps + {int(self.closes)}) + {step})" if self.persistent else step


class Pipe(_Ring):
    def _end(self, end: int) -> str:
        return f"{self.name}_{'writer' if end == WRITER else 'reader'}"

    def declare(self) -> list[str]:
        options = [f"capacity={self.capacity}", f"name={self.name!r}"] + ["one_shot=True"] * self.once
        if len(self.readers) > 1:
            options.append(f"readers={[f'r{reader}' for reader in self.readers]}")
        options += [f"{field.name}={field.name}" for field in self.fields]
        return [*super().declare(), f"{self.name} = tle.pipe({', '.join(options)})"]

    def arguments(self, end: int) -> dict[str, str]:
        if end == WRITER:
            return {self._end(end): f"{self.name}.writer()"}
        options = [f"'r{end}'"] * (len(self.readers) > 1)
        if self.readers[end] != self.fields:
            options.append(f"fields={[field.name for field in self.readers[end]]}")
        return {self._end(end): f"{self.name}.reader({', '.join(options)})"}

    def slot(self, end: int, field: Buffer, step: str) -> str:
        return f"{self._end(end)}_got{'.slot' * (end != WRITER)}.{field.name}"

    def take(self, end: int, step: str) -> list[str]:
        call = "acquire" if end == WRITER else "wait"
        return [f"{self._end(end)}_got = {self._end(end)}.{call}({self._count(step)})"]

    def give(self, end: int, step: str) -> list[str]:
        return [f"{self._end(end)}.{'commit' if end == WRITER else 'release'}({self._count(step)})"]

    def finish(self) -> list[str]:
        return [f"{self._end(WRITER)}.close({self._count('steps')})"] * self.closes

    def is_closed(self, end: int, step: str) -> str:
        return f"{self._end(end)}_got.is_closed"

    def drain(self, end: int) -> list[str]:
        return [f"{self._end(end)}.pipe.wait_drained()"]

    def storage(self, end: int, field: Buffer) -> str:
        return f"{self._end(end)}.fields[{field.name!r}].slot({self.capacity - 1})"


class _Barriers(_Ring):
    def arguments(self, end: int) -> dict[str, str]:
        return super().arguments(end) | {name: name for name in (f"{self.name}_full", f"{self.name}_empty")}

    def slot(self, end: int, field: Buffer, step: str) -> str:
        return f"{field.name}.slot({self._count(step)} % {self.capacity})"

    def _awaited(self, end: int) -> str:
        return f"{self.name}_{'empty' if end == WRITER else 'full'}"

    def _signalled(self, end: int) -> str:
        return f"{self.name}_{'full' if end == WRITER else 'empty'}"


class Phases(_Barriers):
    """Two mbarriers for each stage."""

    def declare(self) -> list[str]:
        first, full = self.fields[0], "arrive_count=1"
        if self.counts_bytes:
            size = first.elements * bytes_of(first.dtype)
            full = f"arrive_count={min(len(self.fields), 2)}, expect_bytes={size}"
        empty = f"arrive_count={len(self.readers)}, init=tle.gpu.READY"
        return [
            *super().declare(),
            f"{self.name}_full = tle.gpu.alloc_barriers({self.capacity}, {full})",
            f"{self.name}_empty = tle.gpu.alloc_barriers({self.capacity}, {empty})",
        ]

    def _call(self, call: str, barriers: str, step: str) -> str:
        count = self._count(step)
        return f"tle.gpu.{call}({barriers}[{count} % {self.capacity}], phaseIdx={count} // {self.capacity})"

    def take(self, end: int, step: str) -> list[str]:
        return [self._call("barrier_wait", self._awaited(end), step)]

    def give(self, end: int, step: str) -> list[str]:
        if end == WRITER and self.counts_bytes and len(self.fields) == 1:
            return []
        return [self._call("barrier_arrive", self._signalled(end), step)]

    def copy_options(self, step: str) -> str:
        return f", barrier={self.name}_full[{self._count(step)} % {self.capacity}]"


class Named(_Barriers):
    """Two named barriers for each stage. It has one reader, since several would wait for each other."""

    def _count(self, step: str) -> str:
        return step  # `finish` leaves the barriers as they were at first.

    def declare(self) -> list[str]:
        call = f"tle.gpu.alloc_barriers({self.capacity}, arrive_count={self.threads})"
        return [*super().declare(), f"{self.name}_full = {call}", f"{self.name}_empty = {call}"]

    def _call(self, call: str, barriers: str, step: str, condition: str = "") -> list[str]:
        """The barrier's index must be a constant."""
        return [
            line
            for stage in range(self.capacity)
            for line in (
                f"if ({step} % {self.capacity} == {stage}){condition}:",
                f"    tle.gpu.{call}({barriers}[{stage}])",
            )
        ]

    def take(self, end: int, step: str) -> list[str]:
        condition = f" & ({step} >= {self.capacity})" * (end == WRITER)
        return self._call("barrier_wait", self._awaited(end), step, condition)

    def give(self, end: int, step: str) -> list[str]:
        return self._call("barrier_arrive", self._signalled(end), step)

    def finish(self) -> list[str]:
        return [line for late in range(self.capacity) for line in self.take(WRITER, f"(steps + {late})")]
