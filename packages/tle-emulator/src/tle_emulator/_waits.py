"""Puts into words the faults of barriers: deadlocks, wrong phases, and wrong counts."""

from collections.abc import Iterator

from ._llvm.builder import Meeting, Site
from ._llvm.debug import Position
from ._names import Names, quote
from ._runtime import NONE, Phase, Wait


def miscount(names: Names) -> str:
    """The first line for a fault at an mbarrier."""
    fault, phase = names.fault, names.fault.phase
    assert phase is not None
    who, barrier, number = names.thread(fault.thread), names.mbarrier(phase.offset), phase.completions
    other = "" if fault.other_thread == NONE else names.thread(fault.other_thread, fault.other_program)
    arrived, needed = names.arrivals(phase)
    match fault.kind:
        case "phase_overtaken":
            return (
                f"wrong phase: {who} could fall two completions behind at {barrier}: nothing makes {other} "
                f"wait for it before ending phase {number}"
            )
        case "phase_ambiguous":
            return (
                f"wrong phase: {who} waits for {barrier}, which has completed {_times(number)}, the last "
                f"through {other}. Nothing keeps the waiter within one completion of the barrier, so it may "
                "pass on a stale phase, or fall two completions behind"
            )
        case "early_arrival":
            return (
                f"too many arrivals: {who} arrives at {barrier}, maybe before the end of phase {number}, "
                f"which already has all its arrivals ({needed}). {_advice(names, phase)}"
            )
        case "excess_arrival":
            return (
                f"too many arrivals: {who} arrives at {barrier} with more than is missing from phase "
                f"{number}, which has {arrived} of {needed}"
            )
        case "stray_copy":
            return (
                f"wrong phase: {who} starts a copy that may or may not count towards phase {number} of "
                f"{barrier}, as the phase may end first. {_stray_copy(names, phase)}"
            )
    return _bytes(names, phase)


def named_arrival(names: Names) -> str:
    who, barrier = names.thread(names.fault.thread), names.named_barrier(names.fault.address)
    return f"too many arrivals: {who} arrives at {barrier}, maybe before it has filled from the last time"


def deadlock(names: Names) -> tuple[str, list[str]]:
    """A first line if there is a better one than the scheduler's, and where everyone waits."""
    others = [*_each_meeting(names), *_returned(names)]
    if not any(wait.meets for wait in names.waits):
        headline, lines = _within_program(names)
        return headline, (lines or quote("at", names.sites[names.fault.site])) + others
    if names.fault.kind == "timeout":
        return "", others
    return "divergent barrier: programs wait at a barrier that others never reach", others


def _each_meeting(names: Names) -> Iterator[str]:
    """Which programs wait at which barrier between programs."""
    sites: dict[tuple[str, Position], Site] = {}
    programs: dict[tuple[str, Position], set[int]] = {}
    for wait in names.fault.waits:
        if wait.meets and not _is_returning(names, wait):
            site = names.sites[wait.site]
            name = "distributed_barrier" if site.meeting or wait.phase else "barrier.cluster"
            key = f"the grid's {name}" if site.meeting == Meeting.GRID else f"a {name}", site.position
            sites[key] = site
            programs.setdefault(key, set()).add(wait.program)
    for key, numbers in programs.items():
        verb = "waits" if len(numbers) == 1 else "wait"
        yield from quote(f"{names.programs(*sorted(numbers))}: {verb} in {key[0]} at", sites[key])


def _returned(names: Names) -> list[str]:
    """The programs of the cluster, or of the grid if that is to meet, which will reach no further barrier."""
    fault, size, waits = names.fault, names.source.cluster_size, names.fault.waits
    first = fault.program - fault.program % size
    of_grid = any(names.sites[wait.site].meeting == Meeting.GRID for wait in waits)
    expected = set(range(fault.started) if of_grid else range(first, first + size))
    ended = expected - {wait.program for wait in waits}
    returned = ended | expected & {wait.program for wait in waits if _is_returning(names, wait)}
    return [f"  {names.programs(*sorted(returned))}: returned"] if returned else []


def _is_returning(names: Names, wait: Wait) -> bool:
    return wait.meets and names.source.meeting_at(names.sites[wait.site]) == Meeting.EXIT


def _within_program(names: Names) -> tuple[str, list[str]]:
    waits = names.waits
    if not (names.source.partitions or any(wait.phase for wait in waits)):
        return "", []
    lines = list(_each_group(names))
    for wait in waits:
        if wait.phase and wait.phase.arrived == wait.phase.needed:
            return _bytes(names, wait.phase), lines
    if names.fault.kind == "blocked":
        return "deadlock: every warp waits, and none can end another's wait", lines
    return "", lines


def _each_group(names: Names) -> Iterator[str]:
    groups: dict[tuple[str, str, int], list[int]] = {}
    for wait in names.waits:
        partition, awaited = names.partition(wait.thread), _awaited(names, wait)
        if partition or awaited:  # The rest only pad the partitions to whole groups of warps.
            groups.setdefault((partition, awaited, wait.site), []).append(wait.thread // names.lanes)
    for (partition, awaited, site), warps in groups.items():
        who = f"warp{'s' * (len(warps) > 1)} {', '.join(map(str, warps))}"
        who = f"{partition} ({who})" if partition else who
        yield from quote(f"{who}: {awaited} at", names.sites[site]) if awaited else [f"  {who}: finished"]


def _awaited(names: Names, wait: Wait) -> str:
    """Empty for a partition that has returned, and waits only for the others to."""
    if phase := wait.phase:
        arrived, needed = names.arrivals(phase)
        return (
            f"waits for phase {phase.completions} of {names.mbarrier(phase.offset)}, which has {arrived} of "
            f"{needed} arrivals,"
        )
    if wait.barrier == NONE:
        return "loops"
    if not wait.needed_threads:
        return "" if names.source.partitions else "waits for the whole program"
    return (
        f"waits for {names.named_barrier(wait.barrier)}, which has {wait.arrived_threads} of "
        f"{wait.needed_threads} threads,"
    )


def _bytes(names: Names, phase: Phase) -> str:
    return (
        f"wrong byte count: phase {phase.completions} of {names.mbarrier(phase.offset)} cannot end, since it "
        f"expects {phase.promised_bytes} bytes and {phase.landed_bytes} have landed"
    )


def _advice(names: Names, phase: Phase) -> str:
    signal, _ = names.signal(phase.offset) or ({}, 0)
    return {
        "full": "Each commit needs an acquire before it",
        "empty": "Each release needs a wait before it",
    }.get(signal.get("role", ""), "Either the barrier's count is too small, or a wait is missing")


def _stray_copy(names: Names, phase: Phase) -> str:
    signal, _ = names.signal(phase.offset) or ({}, 0)
    if signal.get("pipe") is None:
        return _advice(names, phase)
    source, written = names.source, names.source.buffers_at(names.sites[names.fault.site])
    fields = source.pipes[signal["pipe"]]["fields"]
    named = [repr(name) for name in fields if any(source.buffers[i] in written for i in fields[name])]
    return f"Field {' or '.join(named or fields)} is written after its commit, or before its acquire"


def _times(number: int) -> str:
    return "once" if number == 1 else f"{number} times"
