"""Explains a conflict in shared memory by what its threads had last done at pipes and barriers."""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from ._llvm.builder import Use
from ._names import Names, quote
from ._runtime import NONE, Event

Deed = IntEnum("Deed", "ARRIVAL WAIT STALE_WAIT", start=0)  # as in `history.h`


class _Access(NamedTuple):
    site: int
    writes: bool
    #: Its warp's last event at each mbarrier, the latest first.
    events: Sequence[Event]


def misuses(names: Names) -> list[str]:
    """The lines that a report of a race, or of an uninitialised read, ends with."""
    fault = names.fault
    sides = (fault.site, fault.use, fault.events), (fault.other_site, fault.other_use, fault.other_events)
    accesses = [
        _Access(site, use in (Use.WRITE, Use.ATOMIC_WRITE), events)
        for site, use, events in sides
        if site != NONE
    ]
    lines = []
    for pipe, field, stage in _slots(names):
        slot = f"stage {stage} of field '{field}' of pipe '{names.source.pipes[pipe]['name']}'"
        for access in accesses:
            lines += _misuse(names, access, pipe, stage, slot)
    return lines + stale_waits(names)


def _slots(names: Names) -> Iterator[tuple[int, str, int]]:
    """Each pipe that has the byte in a field, with that field and the stage."""
    if (buffer := names.buffer(names.fault.address)) is None:
        return
    byte = names.fault.address - names.fault.arena - buffer.offset
    for number, pipe in enumerate(names.source.pipes):
        for field, indices in pipe["fields"].items():
            if any(names.source.buffers[index] is buffer for index in indices):
                yield number, field, byte * pipe["capacity"] // buffer.size


def _misuse(names: Names, access: _Access, pipe: int, stage: int, slot: str) -> list[str]:
    """Nothing, if the access was made while its warp held the stage."""
    engine = names.sites[access.site].engine
    done = ("written" if access.writes else "read") + (engine and f" by a {engine}")
    for event in access.events:
        signal, index = names.signal(event.offset) or ({}, 0)
        if (signal.get("pipe"), index) != (pipe, stage) or signal["role"] == "drained":
            continue
        if event.deed != Deed.ARRIVAL:
            return []
        call, again = ("commit", "acquire") if signal["role"] == "full" else ("release", "wait")
        lead = f"{slot} is {done} after its {call}"
        if engine and not access.writes:
            lead = f"{slot} may still be {done} after its {call}"
        elif not names.source.pipes[pipe]["one_shot"]:
            lead += f", and before the next {again}"
        return quote(f"{lead}; the {call} is at", names.sites[event.site])
    if access.writes and names.source.pipes[pipe]["one_shot"]:
        return []
    return [f"  {slot} is {done} before its {'acquire' if access.writes else 'wait'}"]


def stale_waits(names: Names) -> list[str]:
    """A hint for each of the two threads whose last wait saw no new completion."""
    lines = []
    for events in names.fault.events, names.fault.other_events:
        wait = next((event for event in events if event.deed != Deed.ARRIVAL), None)
        if wait is None or wait.deed != Deed.STALE_WAIT:
            continue
        signal, _ = names.signal(wait.offset) or ({}, 0)
        # The first round at a READY barrier, or of a pipe's writer, is meant to pass.
        if wait.completions or not signal.get("ready"):
            lead = f"the phase may be wrong: a wait for {names.mbarrier(wait.offset)} passed on a stale phase"
            lines += quote(f"{lead}, at", names.sites[wait.site])
    return lines
