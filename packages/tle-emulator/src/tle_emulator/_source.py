"""What the emulator is told of a compiled kernel: its IR, and TLE's buffers, partitions and barriers."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ._llvm.builder import Meeting, Site

#: One entry of a list in the kernel's metadata, such as `tle_pipes`.
Entry = Mapping[str, Any]
#: The size of an mbarrier.
CELL_BYTES = 8


class Buffer(NamedTuple):
    name: str
    offset: int
    size: int
    location: str
    sync: str = "manual"
    swizzle: Entry | None = None


class Source(NamedTuple):
    name: str
    ir: str
    warps: int
    shared_bytes: int
    buffers: Sequence[Buffer]
    accesses: Mapping[str, Sequence[int]]
    library: tuple[str, ...]  # lines under these directories are reported at their callers
    ttgir: str = ""
    partitions: Sequence[Entry] = ()
    signals: Sequence[Entry] = ()
    named_barriers: Sequence[Entry] = ()
    pipes: Sequence[Entry] = ()
    cluster_size: int = 1
    cooperative: bool = False
    mesh_barriers: Sequence[Entry] = ()
    has_mesh: bool = False

    def mesh_cells(self) -> tuple[int, int]:
        """The offset and size of the mbarriers at which programs meet."""
        return next(((b.offset, b.size) for b in self.buffers if b.name == "mesh barriers"), (0, 0))

    def meeting_at(self, site: Site) -> Meeting:
        """The mbarrier form of the barrier before a return has no comment, and is told by its position."""
        exits = {barrier["location"] for barrier in self.mesh_barriers if barrier["reason"] == "exit"}
        return site.meeting or (Meeting.EXIT if exits and str(site.position) in exits else Meeting.NONE)

    def choices_at(self, site: Site) -> list[list[Buffer]]:
        """The buffers of each access that `site` stands for."""
        if not site.frames or str(site.frames[0]) not in self.accesses:
            return []
        positions = site.frames[0], *site.merged
        choices = dict.fromkeys(tuple(self.accesses.get(str(position), ())) for position in positions)
        return [[self.buffers[index] for index in choice] for choice in choices if choice]

    def buffers_at(self, site: Site) -> list[Buffer]:
        return [buffer for choice in self.choices_at(site) for buffer in choice]

    def companions(self) -> list[int]:
        """For each warp, a bit for each that is ever in a partition with it. Empty without partitions."""
        masks = [0] * self.warps if self.partitions else []
        for each in (partition for region in self.partitions for partition in region["partitions"]):
            for warp in range(each["first_warp"], each["first_warp"] + each["warps"]):
                masks[warp] |= (1 << each["warps"]) - 1 << each["first_warp"]
        return masks

    def warp_groups(self) -> list[int]:
        """A number for each warp, equal for those that are never parted. Empty without partitions."""
        firsts = {each["first_warp"] for region in self.partitions for each in region["partitions"]}
        return [sum(first <= warp for first in firsts) for warp in range(self.warps)] if firsts else []
