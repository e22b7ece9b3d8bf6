"""Gives each thread that gathers wide rows into a staged buffer many pieces of few rows.

Triton lays its warps along the rows, so each thread has one piece of many, and needs an index, an address
and a mask for each. Rows at a fixed pitch need none of that, and are faster as Triton has them.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from tle_nvidia._ops import effects
from tle_nvidia._overlap.encodings import may_change, users_of
from triton_tle import ir

#: A warp still takes whole cache lines.
_LINE_BYTES = 128
#: Up to this many rows a thread, there is nothing to gain.
_FEW_ROWS = 4


def share_addresses(module: ir.Module, buffers: Sequence[ir.Tile]) -> None:
    ops = ir.walk(module.root)
    for store in (store for buffer in buffers for store in buffer.writes):
        kind, load = ir.type_of(store.operands[0]), ir.producer(store.operands[0], "tt.load")
        alias, encoding = kind.encoding, module.encoding(kind.encoding)
        if load is None or encoding.kind != "blocked" or encoding.integers("order") != [1, 0]:
            continue
        (held_rows, vector), (lanes_down, lanes_across), (warps_down, warps_across) = map(
            encoding.integers, ("sizePerThread", "threadsPerWarp", "warpsPerCTA")
        )
        lanes, warps, rows = lanes_down * lanes_across, warps_down * warps_across, kind.shape[0]
        across = max(_LINE_BYTES // (vector * kind.bytes), lanes * warps // rows)
        if (
            held_rows == 1
            and across < lanes_across
            and rows > _FEW_ROWS * lanes_down * warps_down
            and _uses_indices(load.operands[0])
            and may_change(alias, users_of(ops, alias))
        ):
            spread = encoding.where(threadsPerWarp=[lanes // across, across], warpsPerCTA=[warps, 1])
            module.aliases[alias] = str(spread)


def _uses_indices(pointers: SSAValue) -> bool:
    """Whether a tensor from memory goes into them. What a loop carries counts as what it starts with."""

    def inputs(value: SSAValue) -> list[SSAValue]:
        sources = value.owner.operands if isinstance(value.owner, Operation) else ir.incoming(value)[:1]
        return [source for source in sources if ir.type_of(source).shape]

    loads = ir.Effect.READS_GLOBAL | ir.Effect.READS_LOCAL
    return any(effects(ir.holder(value)) & loads for value in ir.reach(pointers, inputs))
