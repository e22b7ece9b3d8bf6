"""Lets the warp groups of a short dot on shared memory split its columns.

Triton gives all warps to the rows of a dot that feeds another, so that its result can stay in registers. With
64 rows and two warp groups, both then compute all of it.
"""

from __future__ import annotations

from tle_nvidia._ops import DOT
from tle_nvidia._overlap.encodings import may_change, users_of
from triton_tle import ir

#: A `wgmma` takes four warps, and gives 64 rows. Its layout is version 3 of `nvidia_mma`.
_WARPS, _ROWS, _VERSION = 4, 64, 3


def split_columns(module: ir.Module) -> None:
    ops = ir.walk(module.root)
    for alias in (alias for alias in module.aliases if not alias.startswith("#loc")):
        encoding = module.encoding(alias)
        if encoding.kind != "nvidia_mma" or encoding.integer("versionMajor") != _VERSION:
            continue
        down, *across = encoding.integers("warpsPerCTA")
        if down <= _WARPS or across != [1]:
            continue
        users, groups, columns = users_of(ops, alias), down // _WARPS, encoding.integers("instrShape")[1]
        dots = [op for op in users if op.name == DOT]
        shapes = [ir.type_of(dot.results[0]).shape for dot in dots]
        if (
            {shape[:-1] for shape in shapes} == {(_ROWS,)}
            and all(shape[-1] >= groups * columns for shape in shapes)  # Each group has an instruction.
            and not any(ir.type_of(dot.operands[0]).shape for dot in dots)  # No factor is in registers.
            and may_change(alias, users)
        ):
            module.aliases[alias] = str(encoding.where(warpsPerCTA=[_WARPS, groups]))
