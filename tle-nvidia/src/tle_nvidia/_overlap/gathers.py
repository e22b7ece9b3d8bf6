"""Gives each thread that gathers wide rows into a tile many pieces of few rows.

Triton lays its warps along the rows, so each thread has one piece of many, and needs an index, an address
and a mask for each. Rows at a fixed pitch need none of that, and are faster as Triton has them.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from tle_nvidia._overlap.layouts import may_change, users_of
from triton_tle import ir

_ALONG_ROWS = re.compile(
    r"(#ttg\.blocked<\{sizePerThread = \[1, (\d+)\], )"
    r"threadsPerWarp = \[(\d+), (\d+)\], warpsPerCTA = \[(\d+), (\d+)\](, order = \[1, 0\].*)"
)
#: A warp still takes whole cache lines.
_LINE_BYTES = 128
#: Up to this many rows a thread, there is nothing to gain.
_FEW_ROWS = 4


def share_addresses(module: ir.Module, tiles: Sequence[ir.Tile]) -> None:
    ops = ir.walk(module.root)
    for tile in tiles:
        for store in tile.writes:
            type_, load = ir.type_of(store.operands[0]), ir.producer(store.operands[0], "tt.load")
            match = _ALONG_ROWS.fullmatch(module.aliases.get(type_.encoding, ""))
            if match is None or load is None:
                continue
            vector, lanes_down, lanes_across, warps_down, warps_across = map(int, match.groups()[1:-1])
            lanes, warps, rows = lanes_down * lanes_across, warps_down * warps_across, type_.shape[0]
            across = max(_LINE_BYTES // (vector * tile.type.bytes), lanes * warps // rows)
            if (
                across < lanes_across
                and rows > _FEW_ROWS * lanes_down * warps_down
                and _uses_indices(load.operands[0])
                and may_change(type_.encoding, users_of(ops, type_.encoding))
            ):
                spread = f"threadsPerWarp = [{lanes // across}, {across}], warpsPerCTA = [{warps}, 1]"
                module.aliases[type_.encoding] = f"{match[1]}{spread}{match[7]}"


def _uses_indices(pointers: SSAValue) -> bool:
    """Whether a tensor from memory goes into them. What a loop carries counts as what it starts with."""
    pending, seen = [pointers], set[SSAValue]()
    while pending:
        value = pending.pop()
        if value in seen or not ir.type_of(value).shape:
            continue
        seen.add(value)
        owner = value.owner
        if isinstance(owner, Operation):
            if owner.name in ("tt.load", "ttg.local_load", "tle.load"):
                return True
            pending += owner.operands
        elif (loop := owner.parent_op()) and loop.name == "scf.for":
            pending.append(loop.operands[2 + owner.args.index(value)])
    return False
