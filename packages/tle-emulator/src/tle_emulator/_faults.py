"""Puts the runtime's faults into words."""

from collections.abc import Sequence

from . import _pipes, _waits
from ._arguments import Region
from ._caches import caches_of
from ._errors import DeviceAssertionError, EmulatorError, SanitizerError, UnsupportedError
from ._llvm.builder import Site, Use
from ._names import Names, quote
from ._runtime import MAX_THREADS, NONE, TAG_SHIFT, Fault
from ._session import Session
from ._source import Source

_VERBS = ("reads", "writes", "atomically accesses", "atomically accesses")
_PAST_VERBS = ("read", "wrote", "atomically accessed", "atomically accessed")


def explain(
    fault: Fault, source: Source, sites: Sequence[Site], regions: Sequence[Region], session: Session
) -> EmulatorError:
    names = Names(fault, source, sites, session.target.lanes)
    thread, shared = names.thread, names.shared(fault.address)
    who, verb = _actor(names, fault.thread, fault.site), _VERBS[fault.use]
    text = fault.text.decode(errors="replace").strip()
    error: type[EmulatorError] = SanitizerError
    places = quote("at", sites[fault.site])
    if fault.other_site != NONE:
        places += quote("the other at", sites[fault.other_site])
    match fault.kind:
        case "race":
            message = f"shared-memory race: {who} {verb} {shared}, {_other_access(names)}"
            places += _pipes.misuses(names)
        case "global_race":
            message = _global_race(names, regions)
        case "uninitialised":
            message = f"read of uninitialised shared memory: {who} {verb} {shared}, which nothing has written"
            places += _pipes.misuses(names)
        case "unfenced":
            writer = _other_actor(names)
            message = (
                f"missing proxy fence: {who} {verb} {shared}, which {writer} wrote, "
                "with no fence.proxy.async between"
            )
        case "abandoned":
            message = f"shared-memory race: the program ends while {who} may still be reading {shared}"
        case "not_started":
            message = (
                f"access to a program that may not have started: {who} {verb} {shared}, "
                "with no barrier of the whole cluster before"
            )
        case "ended" | "may_have_ended":
            state = "has ended" if fault.kind == "ended" else "no barrier keeps from ending first"
            message = f"access to a program that may have ended: {who} {verb} {shared}, which {state}"
        case "rank":
            message = (
                f"access out of bounds: {who} {verb} the shared memory of rank {text}, "
                f"but the last rank of the cluster is {source.cluster_size - 1}"
            )
        case "cluster_arrival":
            message = f"too many arrivals: {who} arrives twice in one phase of the cluster's barrier"
        case "early_result":
            message = f"result used before its wait: {who} needs the sums of a wgmma that may be running"
        case _ if fault.phase:
            message = _waits.miscount(names)
            places += _pipes.stale_waits(names)
        case "named_arrival":
            message = _waits.named_arrival(names)
        case "shared_bounds":
            message = f"access out of bounds: {who} {verb} {fault.size} bytes at {shared}"
        case "shared_choice":
            message = (
                f"access out of bounds: {who} {verb} {shared}, but in the same access "
                f"{thread(fault.other_thread)} {verb} {names.shared(fault.other_address)}"
            )
        case "global_bounds":
            message = f"access out of bounds: {who} {verb} {fault.size} bytes at {_global(fault, regions)}"
        case "shared_alignment" | "global_alignment":
            place = shared if fault.kind == "shared_alignment" else _global(fault, regions)
            message = f"misaligned access: {who} {verb} {place}, which is not aligned to {fault.size} bytes"
        case "descriptor_alignment":
            message = (
                f"misaligned access: {who} copies a block of the tensor at {_global(fault, regions)}, "
                "but its base, strides and innermost offset are not all multiples of 16 bytes"
            )
        case "divergent":
            other = "has exited" if fault.other_site == NONE else "waits elsewhere"
            message = f"divergent barrier: {who} waits for {thread(fault.other_thread)}, which {other}"
        case "deadlock":
            message = (
                f"deadlock: {who} waits in a loop, and no thread of any program can change what it reads"
            )
        case "cached_poll":
            return _cached_poll(names, who, regions, session)
        case "blocked":
            message = f"deadlock: {who} waits at a barrier that too few threads can reach"
        case "crowded":
            message = f"deadlock: {who} waits in a loop, as do all the programs that can be resident at once"
        case "timeout":
            message = (
                f"deadlock: {who} is still looping after {session.timeout:g} seconds; "
                "if the program is merely long, raise the timeout of `emulate`"
            )
        case "assertion":
            prefix = "device assertion failed"
            error, message = DeviceAssertionError, f"{prefix} in {who}: {text.removeprefix(prefix + ': ')}"
        case "tensor_memory":
            message = text
        case "illegal":
            message = f"illegal operand: in {who}, {text}"
        case "trap":
            error, message = DeviceAssertionError, f"{who} trapped"
        case _:
            error, message = UnsupportedError, f"the emulator does not model {text}"
    if fault.waits:
        headline, places = _waits.deadlock(names)
        message = headline or message
    return error("\n".join([message, _program(names, session), *places]))


def _actor(names: Names, thread: int, site: int, program: int | None = None) -> str:
    if thread >= MAX_THREADS:
        return "a tensor core"
    engine, name = names.sites[site].engine, names.thread(thread, program)
    return f"the {engine} of {name}" if engine else name


def _other_actor(names: Names) -> str:
    return _actor(names, names.fault.other_thread, names.fault.other_site, names.fault.other_program)


def _other_access(names: Names) -> str:
    fault = names.fault
    other = _other_actor(names)
    if fault.other_is_copy:
        return f"while an asynchronous copy may still be writing it: {other}"
    if fault.other_thread >= MAX_THREADS or (
        names.sites[fault.other_site].engine and fault.other_use == Use.READ
    ):
        return f"while {other} may still be reading it"
    if fault.program == fault.other_program:
        return f"which {other} {_PAST_VERBS[fault.other_use]}, with no barrier between"
    atomics = {fault.use, fault.other_use} <= {Use.ATOMIC_READ, Use.ATOMIC_WRITE}
    scope = ", and the scope of one of the two atomics is only its own program" if atomics else ""
    return f"which {other} {_PAST_VERBS[fault.other_use]}, with no distributed_barrier between{scope}"


def _global_race(names: Names, regions: Sequence[Region]) -> str:
    fault = names.fault
    who, other = _actor(names, fault.thread, fault.site), _other_actor(names)
    if names.source.cluster_size == 1:  # Otherwise their names have their programs already.
        who += f" of {names.programs(fault.program)}"
        other += f" of {names.programs(fault.other_program)}"
    barrier = "barrier" if fault.program == fault.other_program else "distributed_barrier"
    return (
        f"global-memory race: {who} {_VERBS[fault.use]} {_global(fault, regions)}, which {other} "
        f"{_PAST_VERBS[fault.other_use]}, with no {barrier} between, nor a release and an acquire"
    )


def _program(names: Names, session: Session) -> str:
    program = names.coordinates(names.fault.program)
    return f"  in program {program} of {names.source.name} on {session.target.name}"


def _cached_poll(names: Names, who: str, regions: Sequence[Region], session: Session) -> SanitizerError:
    fault, sites = names.fault, names.sites
    site = sites[fault.site]
    assert site.poll is not None
    poll, position = site.poll
    cause = (
        "The loop does not repeat the load: either it is outside the loop, or the compiler has moved it out."
        if poll.hoisted
        else caches_of(session.target).rule
    )
    lines = [
        f"spin on a cached load: {who} waits in a loop for {_global(fault, regions)}, which another "
        f"program writes, and on a GPU may never see the write. {cause} Poll with "
        'tl.atomic_add(pointer, 0, sem="relaxed"), or with sem="acquire" if other data comes with the flag.',
        _program(names, session),
        *quote("at", site._replace(position=position)),
        *quote("the write at", sites[fault.other_site]),
    ]
    return SanitizerError("\n".join(lines))


def _global(fault: Fault, regions: Sequence[Region]) -> str:
    tag, address = divmod(fault.address, 1 << TAG_SHIFT)
    if 0 < tag <= len(regions):
        regions = [regions[tag - 1]]
    else:
        regions = [region for region in regions if 0 <= address - region.start < region.size]
    if not regions:
        return f"address {fault.address:#x}, outside the tensor arguments"
    name, start, size, shortfall = regions[0]
    return f"byte {address - start} of tensor '{name}' ({size} bytes{shortfall and f', because {shortfall}'})"
