"""The cells of barriers and pipes: counts of arrivals and of completed phases, found by their addresses."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from triton_tle._errors import check
from triton_tle._interpreter import programs
from triton_tle._interpreter.scheduler import SCHEDULER, Partition
from triton_tle._interpreter.shared_memory import REFERENCE as MEMORY
from triton_tle._triton import interpreter
from triton_tle._triton.builtins import Tensor
from triton_tle._triton.interpreter import array

_CELL_BYTES, _LANES = 8, 32


@dataclass
class _Pipe:
    address: int
    title: str
    capacity: int
    one_shot: bool
    #: The partition that last used each end, and the loan under which an end holds a stage.
    owners: dict[str, Partition] = field(default_factory=dict)
    loans: dict[tuple[str, int], int] = field(default_factory=dict)
    #: How often each partition that has used the pipe has called `wait_drained`.
    meetings: Counter[Partition] = field(default_factory=Counter)
    #: Those that were given the pipe, but that a `wait_drained` took for no users of it.
    bystanders: set[Partition] = field(default_factory=set)


@dataclass
class _Cell:
    #: In words, for errors.
    name: str
    #: Its place among the barriers of its allocation, or the stage of its pipe.
    index: int
    expected: int
    pipe: _Pipe | None
    arrived: int = 0
    completions: int = 0
    #: Whether it is a named barrier; None until its first use.
    named: bool | None = None


def _address(pointer: Tensor) -> int:
    return int(array(pointer).item())


@dataclass
class _Declared:
    """By the programs of one cluster."""

    cells: dict[int, _Cell] = field(default_factory=dict)
    pipes: dict[int, _Pipe] = field(default_factory=dict)


class Cells:
    @property
    def _cells(self) -> dict[int, _Cell]:
        return programs.state(_Declared).cells

    @property
    def _pipes(self) -> dict[int, _Pipe]:
        return programs.state(_Declared).pipes

    def declare_pipe(self, first: Tensor, title: str, capacity: int, one_shot: bool) -> None:
        where = f"pipe '{title}' from {interpreter.kernel_line(source=False)}"
        self._pipes.pop(_address(first), None)  # In a loop it may be there already, and must come last.
        self._pipes[_address(first)] = _Pipe(_address(first), where, capacity, one_shot)

    def init(self, first: Tensor, count: int, arrivals: int, role: str) -> None:
        """A pipe's cells are initialised right after it is declared."""
        pipe = None if role == "barrier" else next(reversed(self._pipes.values()))
        origin = pipe.title if pipe else f"the barriers from {interpreter.kernel_line(source=False)}"
        for index in range(count):
            name = f"{'stage' if pipe else 'barrier'} {index} of {origin}"
            self._cells[_address(first) + index * _CELL_BYTES] = _Cell(name, index, arrivals, pipe)

    def wait(self, pointer: Tensor, parity: Tensor, call: str, end: str | None) -> None:
        cell, blocked = self._open(pointer, named=False, end=end), int(array(parity).item())
        what = {"wait": "the commit of", "barrier_wait": "a phase of"}.get(call, "the release of")
        SCHEDULER.block(lambda: cell.completions % 2 != blocked, f"{what} {cell.name}")

    def arrive(self, pointer: Tensor, count: int, call: str, end: str | None) -> None:
        cell = self._open(pointer, named=False, end=end)
        if (pipe := cell.pipe) and end is not None:
            check(
                not (pipe.one_shot and cell.completions),
                f"{cell.name} was committed already, and a one_shot stage is committed once; "
                "use another stage, or drop one_shot",
            )
            if (loan := pipe.loans.pop((end, cell.index), None)) is not None:
                MEMORY.end_loan(
                    loan,
                    f"this access goes through a slot after its {call}: {cell.name} was given up at "
                    f"{interpreter.kernel_line(source=False)}; move the {call} after the access",
                )
        self._count(cell, count, "arrivals")

    def named_barrier(self, pointer: Tensor, waits: bool) -> None:
        cell = self._open(pointer, named=True)
        phase = cell.completions
        self._count(cell, SCHEDULER.current.warps * _LANES, "threads")
        if waits:
            SCHEDULER.block(lambda: cell.completions > phase, f"{cell.expected} threads to reach {cell.name}")

    def held(self, base: Tensor, first: Tensor, stage: Tensor, end: str) -> Tensor:
        pipe, key = self._pipes[_address(first)], (end, int(array(stage).item()))
        self._use(pipe, end)
        if key not in pipe.loans:
            pipe.loans[key] = MEMORY.new_loan()
        return MEMORY.lent(base, pipe.loans[key])

    def meet(self, pointer: Tensor) -> None:
        """Compiled code knows which partitions use a pipe. Here, one that was given it may yet do so."""
        pipe, me = self._cells[_address(pointer)].pipe, SCHEDULER.current
        assert pipe is not None
        if not SCHEDULER.forked:
            return
        self._use(pipe, None)
        pipe.meetings[me] += 1
        meetings, number = pipe.meetings, pipe.meetings[me]
        given = [
            each
            for each in SCHEDULER.partitions
            if any(value.dtype.is_ptr() and pipe.address in array(value) for value in each.arguments)
        ]

        def users_are_here() -> bool:
            return all(meetings[each] >= number for each in given if each in meetings)

        def undecided() -> list[Partition]:
            return [each for each in given if not (each in meetings or each in pipe.bystanders or each.done)]

        def go_without_the_undecided() -> bool:
            if users_are_here():
                pipe.bystanders.update(undecided())
            return users_are_here()

        SCHEDULER.block(
            lambda: users_are_here() and not undecided(),
            f"every partition that uses {pipe.title} to call wait_drained",
            go_without_the_undecided,
        )

    def _open(self, pointer: Tensor, named: bool, end: str | None = None) -> _Cell:
        address = _address(pointer)
        if address not in self._cells:
            nearest = min(self._cells, key=lambda known: abs(known - address))
            index = self._cells[nearest].index + (address - nearest) // _CELL_BYTES
            raise ValueError(
                f"out of bounds: index {index} is outside its array, in which the nearest is "
                f"{self._cells[nearest].name}; correct the index"
            )
        cell = self._cells[address]
        check(
            cell.named in (None, named),
            f"{cell.name} is used both with and without phaseIdx, as an mbarrier and as a named barrier; "
            "allocate a barrier for each",
        )
        cell.named = named
        if cell.pipe:
            self._use(cell.pipe, end)
        return cell

    def _use(self, pipe: _Pipe, end: str | None) -> None:
        if not SCHEDULER.forked:
            return
        me = SCHEDULER.current
        pipe.meetings.setdefault(me, 0)
        check(
            me not in pipe.bystanders,
            f"deadlock: {SCHEDULER.label(me)} uses {pipe.title}, so wait_drained waits for it, but it got "
            "here only after that wait; call wait_drained in every partition that uses the pipe",
        )
        if end is None:
            return
        owner, pipe.owners[end] = pipe.owners.get(end, me), me
        if owner is not me and owner in SCHEDULER.partitions:
            role = {"": "the writer", "reader": "the reader"}.get(end, f"reader '{end}'")
            raise ValueError(
                f"{role} of {pipe.title} is used by {SCHEDULER.label(owner)} and by {SCHEDULER.label(me)}, "
                "but an end belongs to one partition; give each partition a reader, or a pipe, of its own"
            )

    def _count(self, cell: _Cell, count: int, unit: str) -> None:
        check(
            cell.arrived + count <= cell.expected,
            f"more arrivals than a phase expects: {cell.name} expects {cell.expected} {unit} and has "
            f"{cell.arrived}, but {count} more arrive; correct its arrive_count",
        )
        cell.arrived += count
        if cell.arrived == cell.expected:
            cell.arrived, cell.completions = 0, cell.completions + 1
        SCHEDULER.progress()


REFERENCE = Cells()
