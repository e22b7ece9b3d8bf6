"""What the emulator is told of a compiled kernel: its IR, and the buffers that TLE placed."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ._llvm.builder import Site


class Buffer(NamedTuple):
    name: str
    offset: int
    size: int
    location: str
    sync: str = "manual"


class Source(NamedTuple):
    name: str
    ir: str
    warps: int
    shared_bytes: int
    buffers: Sequence[Buffer]
    accesses: Mapping[str, Sequence[int]]
    library: str  # lines under this directory are reported at their callers
    ttgir: str = ""

    def choices_at(self, site: Site) -> list[list[Buffer]]:
        """The buffers of each access that `site` stands for."""
        if not site.frames or str(site.frames[0]) not in self.accesses:
            return []
        positions = site.frames[0], *site.merged
        choices = dict.fromkeys(tuple(self.accesses.get(str(position), ())) for position in positions)
        return [[self.buffers[index] for index in choice] for choice in choices if choice]

    def buffers_at(self, site: Site) -> list[Buffer]:
        return [buffer for choice in self.choices_at(site) for buffer in choice]
