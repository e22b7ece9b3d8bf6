"""What a report calls the threads, bytes, barriers and lines of a kernel."""

import linecache
from collections.abc import Iterable, Sequence

from ._llvm.builder import Site
from ._runtime import NONE, Fault, Phase
from ._source import CELL_BYTES, Buffer, Entry, Source

_MAX_PROGRAMS = 16


def quote(lead: str, site: Site) -> list[str]:
    lines = []
    for file, line, _ in site.position, *site.merged:
        code = linecache.getline(file, line).strip()
        lines += [f"  {lead} {file}:{line}", *([f"    {code}"] if code else [])]
        lead = "or, since the compiler may have merged them, at"
    return lines


class Names:
    def __init__(self, fault: Fault, source: Source, sites: Sequence[Site], lanes: int) -> None:
        self.fault = fault
        self.source = source
        self.sites = sites
        self.lanes = lanes
        #: Those of the faulting program's warps.
        self.waits = [wait for wait in fault.waits if wait.program == fault.program]
        self._regions = self._regions_around([fault.site, fault.other_site, *(w.site for w in self.waits)])

    def _regions_around(self, sites: Iterable[int]) -> Sequence[Entry]:
        """The calls of `warp_specialize` that may have been running."""
        frames = {str(frame) for site in sites if site != NONE for frame in self.sites[site].frames}
        around = [region for region in self.source.partitions if region["location"] in frames]
        return around or self.source.partitions

    def partition(self, thread: int) -> str:
        """Empty where there are no partitions, and for a warp that only pads them."""
        names = dict.fromkeys(
            repr(partition["name"])
            for region in self._regions
            for partition in region["partitions"]
            if 0 <= thread // self.lanes - partition["first_warp"] < partition["warps"]
        )
        return f"partition {' or '.join(names)}" if names else ""

    def thread(self, number: int, program: int | None = None) -> str:
        """In a cluster, its program is named too. That is the faulting one unless another is given."""
        partition = self.partition(number)
        name = f"thread {number} (warp {number // self.lanes}{partition and f', {partition}'})"
        return name + self._in_cluster("of", self.fault.program if program is None else program)

    def _in_cluster(self, preposition: str, program: int) -> str:
        return f" {preposition} {self.programs(program)}" if self.source.cluster_size > 1 else ""

    def coordinates(self, program: int) -> tuple[int, int, int]:
        x, y, _ = self.fault.grid
        return program % x, program // x % y, program // x // y

    def programs(self, *numbers: int) -> str:
        """By `program_id(0)`, or by all three coordinates if the grid has more than one axis."""
        flat = self.fault.grid[1:] == [1, 1]
        names = [str(number if flat else self.coordinates(number)) for number in numbers[:_MAX_PROGRAMS]]
        rest = f" and {len(numbers) - len(names)} more" if len(numbers) > len(names) else ""
        return f"program{'s' * (len(numbers) > 1)} {', '.join(names)}{rest}"

    def signal(self, offset: int) -> tuple[Entry, int] | None:
        """TLE's array of mbarriers that has one at this offset of shared memory, and its index there."""
        found = [
            (signal, index)
            for signal in self.source.signals
            if 0 <= (index := (offset - self.fault.arena - signal["offset"]) // CELL_BYTES) < signal["count"]
        ]
        origin = {str(frame) for frame in self.sites[self.fault.origins.get(offset, 0)].frames}
        return max(found, key=lambda each: each[0]["location"] in origin, default=None)

    def mbarrier(self, offset: int) -> str:
        if (found := self.signal(offset)) is None:
            return f"the mbarrier at byte {offset} of shared memory"
        signal, index = found
        if signal["pipe"] is None:
            return f"barrier '{signal['name']}'{f'[{index}]' if signal['count'] > 1 else ''}"
        stage = "" if signal["role"] == "drained" else f"stage {index} of "
        return f"the '{signal['role']}' barrier of {stage}pipe '{self.source.pipes[signal['pipe']]['name']}'"

    def arrivals(self, phase: Phase) -> tuple[str, str]:
        """How many a phase has and needs, in whole arrivals, of which each warp of TLE's adds a share."""
        found = self.signal(phase.offset)
        unit = phase.needed / found[0]["arrivals"] if found else 1
        return f"{phase.arrived / unit:g}", f"{phase.needed / unit:g}"

    def named_barrier(self, number: int) -> str:
        names = dict.fromkeys(
            repr(each["name"]) for each in self.source.named_barriers if each["id"] == number
        )
        return f"barrier {' or '.join(names)}" if names else f"hardware barrier {number}"

    def buffer(self, address: int) -> Buffer | None:
        """The buffer that the faulting accesses meant. One that went out of bounds is given the nearest."""
        fault = self.fault
        relative = _signed(address) - fault.arena
        buffers = self.source.buffers_at(self.sites[fault.site])
        if fault.kind != "shared_bounds":
            others = self.source.buffers_at(self.sites[fault.other_site]) if fault.other_site != NONE else []
            buffers = [b for b in buffers + others if 0 <= relative - b.offset < b.size]
        if not buffers or fault.arena == NONE:
            return None
        return min(buffers, key=lambda b: max(b.offset - relative, relative - b.offset - b.size))

    def shared(self, address: int) -> str:
        owner = self._in_cluster("in", self.fault.owner)
        if (buffer := self.buffer(address)) is None:
            return f"byte {_signed(address)} of shared memory ({self.source.shared_bytes} bytes){owner}"
        byte = _signed(address) - self.fault.arena - buffer.offset
        size = f"{buffer.size} bytes{', swizzled' if buffer.swizzle else ''}"
        return f"byte {byte} of buffer '{buffer.name}' ({size}, allocated at {buffer.location}){owner}"


def _signed(address: int) -> int:
    return (address + 2**31) % 2**32 - 2**31
