"""LDS accesses as LLVM's own instructions, and a scan of 64 lanes that moves values with DPP."""

from __future__ import annotations

from triton_tle.plugin import Emitter, Value, VoteLowering
from triton_tle.portable import PortableLowering

#: DPP shifts within rows of this many lanes.
_ROW = 16


class Ballots(VoteLowering):
    def ballot(self, emit: Emitter, vote: Value) -> Value:
        return emit.call("__tle_ballot", [vote], "i64")


class Gcn(PortableLowering):
    scope, votes = "workgroup", Ballots()

    def __init__(self, dpp: bool) -> None:
        self._dpp = dpp

    def scan(self, emit: Emitter, value: Value, spacing: int, count: int, reverse: bool) -> Value:
        width = spacing * count
        # DPP crosses rows only upwards, and only from a row's last lane.
        if not self._dpp or (width > _ROW and (reverse or spacing > 1)):
            return super().scan(emit, value, spacing, count, reverse)
        for power in range((min(width, _ROW) // spacing).bit_length() - 1):
            distance = spacing << power
            moved = self.by_words(emit, f"__tle_row_{'shl' if reverse else 'shr'}_{distance}", value)
            if width < _ROW:
                value = self.add_inside(emit, value, moved, distance if reverse else -distance, width)
            else:  # A lane without a partner gets zero bits, which are a zero of every type.
                value = self.add(emit, moved, value)
        for last in (15, 31):
            if width > last + 1:
                value = self.add(emit, self.by_words(emit, f"__tle_row_bcast_{last}", value), value)
        return value
