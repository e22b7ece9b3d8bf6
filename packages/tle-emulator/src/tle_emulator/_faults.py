"""Puts the runtime's faults into words."""

import linecache
from collections.abc import Sequence

from ._arguments import Region
from ._caches import caches_of
from ._errors import DeviceAssertionError, EmulatorError, SanitizerError, UnsupportedError
from ._llvm.builder import Site
from ._runtime import ENGINE, NONE, TAG_SHIFT, Fault
from ._session import Session
from ._source import Source

_VERBS = ("reads", "writes", "atomically accesses", "atomically accesses")
_PAST_VERBS = ("read", "wrote", "atomically accessed", "atomically accessed")


def explain(
    fault: Fault, source: Source, sites: Sequence[Site], regions: Sequence[Region], session: Session
) -> EmulatorError:
    def thread(number: int) -> str:
        return f"thread {number} (warp {number // session.target.lanes})"

    who, verb = thread(fault.thread), _VERBS[fault.use]
    text = fault.text.decode(errors="replace").strip()
    error: type[EmulatorError] = SanitizerError
    match fault.kind:
        case "race":
            if fault.other_thread == ENGINE:
                other = "while an asynchronous copy may still be writing it"
            elif fault.other_thread > ENGINE:
                other = "while a tensor core may still be reading it"
            else:
                earlier = f"{thread(fault.other_thread)} {_PAST_VERBS[fault.other_use]}"
                other = f"which {earlier}, with no barrier between"
            message = f"shared-memory race: {who} {verb} {_shared(fault, source, sites)}, {other}"
        case "uninitialised":
            place = _shared(fault, source, sites)
            message = f"read of uninitialised shared memory: {who} {verb} {place}, which nothing has written"
        case "shared_bounds":
            message = (
                f"access out of bounds: {who} {verb} {fault.size} bytes at {_shared(fault, source, sites)}"
            )
        case "shared_choice":
            message = (
                f"access out of bounds: {who} {verb} {_shared(fault, source, sites)}, but in the same access "
                f"{thread(fault.other_thread)} {verb} {_shared(fault, source, sites, fault.other_address)}"
            )
        case "global_bounds":
            message = f"access out of bounds: {who} {verb} {fault.size} bytes at {_global(fault, regions)}"
        case "shared_alignment" | "global_alignment":
            place = (
                _shared(fault, source, sites) if fault.kind == "shared_alignment" else _global(fault, regions)
            )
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
            return _cached_poll(fault, who, source, sites, regions, session)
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
    lines = [message, _program(fault, source, session)]
    lines += _quote("at", sites[fault.site])
    if fault.other_site != NONE:
        lines += _quote("the other at", sites[fault.other_site])
    return error("\n".join(lines))


def _program(fault: Fault, source: Source, session: Session) -> str:
    return f"  in program {tuple(fault.program)} of {source.name} on {session.target.name}"


def _cached_poll(
    fault: Fault, who: str, source: Source, sites: Sequence[Site], regions: Sequence[Region], session: Session
) -> SanitizerError:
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
        _program(fault, source, session),
        *_quote("at", site._replace(position=position)),
        *_quote("the write at", sites[fault.other_site]),
    ]
    return SanitizerError("\n".join(lines))


def _quote(lead: str, site: Site) -> list[str]:
    lines = []
    for file, line, _ in site.position, *site.merged:
        code = linecache.getline(file, line).strip()
        lines += [f"  {lead} {file}:{line}", *([f"    {code}"] if code else [])]
        lead = "or, since the compiler may have merged them, at"
    return lines


def _shared(fault: Fault, source: Source, sites: Sequence[Site], address: int | None = None) -> str:
    offset = ((fault.address if address is None else address) + 2**31) % 2**32 - 2**31
    relative = offset - fault.arena
    buffers = source.buffers_at(sites[fault.site])
    if fault.kind != "shared_bounds":
        others = source.buffers_at(sites[fault.other_site]) if fault.other_site != NONE else []
        buffers = [b for b in buffers + others if 0 <= relative - b.offset < b.size]
    if not buffers or fault.arena == NONE:
        return f"byte {offset} of shared memory ({source.shared_bytes} bytes)"
    name, start, size, location, _ = min(
        buffers, key=lambda b: max(b.offset - relative, relative - b.offset - b.size)
    )
    return f"byte {relative - start} of buffer '{name}' ({size} bytes, allocated at {location})"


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
