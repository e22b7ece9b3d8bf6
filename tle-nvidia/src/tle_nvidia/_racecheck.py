"""Lets compute-sanitizer's racecheck see the barrier at which Triton starts and joins partitions.

That tool reports a race on `st; barrier.sync 1` against `barrier.sync 1; ld` whenever the writer has passed
more hardware barriers than the reader, as a partition does that has barriers of its own. It does follow an
`mbarrier`. So every thread also arrives at one before the barrier, and finds its phase over afterwards.
"""

from __future__ import annotations

import re
from typing import Any

from triton_tle.plugin import Stage

_CELL_BYTES = 8
_BARRIER = re.compile(r"\bbarrier\.sync\s+1;")
#: Up to the end of the kernel's declarations.
_PROLOGUE = re.compile(r"^\.visible \.entry (?s:.*?)^\{\n(?:\s*\.(?:reg|local) .*\n)+", re.MULTILINE)
_SET_UP = """{{ .reg .b32 thread; .reg .pred first; mov.u32 thread, %tid.x; setp.eq.u32 first, thread, 0;
@first mbarrier.init.shared.b64 [global_smem+{cell}], {threads}; barrier.sync 1; }}
"""
_DOUBLED = """{{ .reg .b64 phase; .reg .pred done; mbarrier.arrive.shared.b64 phase, [global_smem+{cell}];
barrier.sync 1;
again: mbarrier.test_wait.shared.b64 done, [global_smem+{cell}], phase; @!done bra again; }}"""


def doubling_barriers(stock: Stage, room: int, lanes: int) -> Stage:
    """Around the `ptx` stage. A kernel that fills all the `room` of shared memory stays as it is."""

    def to_ptx(text: Any, metadata: dict[str, Any]) -> Any:
        ptx = stock(text, metadata)
        if not metadata.get("tle_partitions") or not (prologue := _PROLOGUE.search(ptx)):
            return ptx
        cell = metadata["shared"] + -metadata["shared"] % _CELL_BYTES
        if cell + _CELL_BYTES > room:
            return ptx
        metadata["shared"] = cell + _CELL_BYTES
        set_up = _SET_UP.format(cell=cell, threads=metadata["num_warps"] * lanes)
        return (
            ptx[: prologue.end()] + set_up + _BARRIER.sub(_DOUBLED.format(cell=cell), ptx[prologue.end() :])
        )

    return to_ptx
