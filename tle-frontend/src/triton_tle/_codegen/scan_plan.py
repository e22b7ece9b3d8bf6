"""Cuts the axis of a scan into levels: runs of index bits that lie in registers, in lanes or in warps."""

from __future__ import annotations

from typing import Literal, NamedTuple

from triton_tle._ir.layout import Layout
from triton_tle._shapes import BUFFER_ALIGNMENT


class Level(NamedTuple):
    kind: Literal["registers", "lanes", "warps"]
    #: The bits of the register's number, or of the thread's index, lowest part of the axis first.
    bits: tuple[int, ...]
    #: The bits of the thread's index that still tell apart the sums which this level yields.
    others: tuple[int, ...]
    #: For warps, the bytes of scratch memory through which they exchange their sums.
    scratch: range


def plan_scan(layout: Layout, axis: int, element_bytes: int) -> list[Level]:
    runs: list[tuple[Literal["registers", "lanes", "warps"], list[int]]] = []
    for power in range(layout.shape[axis].bit_length() - 1):
        basis = layout.step(axis, 1 << power)
        kind: Literal["registers", "lanes", "warps"]
        kind = "registers" if basis in layout.registers else "lanes" if basis in layout.lanes else "warps"
        bit = (layout.registers if kind == "registers" else layout.threads).index(basis)
        # A shuffle moves values by a fixed distance, so a level's lanes must be evenly spaced.
        if runs and runs[-1][0] == kind and (kind != "lanes" or bit == runs[-1][1][-1] + 1):
            runs[-1][1].append(bit)
        else:
            runs.append((kind, [bit]))

    levels, end = [], 0
    sums = len(layout.distinct_registers)
    others = [bit for bit, basis in enumerate(layout.threads) if any(basis)]
    for kind, bits in runs:
        size = sums * element_bytes << len(others) if kind == "warps" else 0
        if kind == "registers":
            sums >>= len(bits)
        else:
            others = [bit for bit in others if bit not in bits]
        levels.append(Level(kind, tuple(bits), tuple(others), range(end, end + size)))
        end += -(-size // BUFFER_ALIGNMENT) * BUFFER_ALIGNMENT
    return levels
