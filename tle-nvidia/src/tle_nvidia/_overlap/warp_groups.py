"""Lets the warp groups of a short dot on shared memory split its columns.

Triton gives all warps to the rows of a dot that feeds another, so that its result can stay in registers. With
64 rows and two warp groups, both then compute all of it.
"""

from __future__ import annotations

import re

from tle_nvidia._overlap.layouts import may_change, users_of
from triton_tle import ir

_BY_ROWS = re.compile(
    r"(#ttg\.nvidia_mma<\{versionMajor = 3.*warpsPerCTA = )\[(\d+), 1\](.*instrShape = \[16, )(\d+)(.*)"
)
_ROWS, _WARPS = 64, 4


def split_columns(module: ir.Module) -> None:
    ops = ir.walk(module.root)
    for name, text in module.aliases.items():
        match = _BY_ROWS.fullmatch(text)
        if match is None or int(match[2]) <= _WARPS:
            continue
        users = users_of(ops, name)
        dots = [op for op in users if op.name == "ttng.warp_group_dot"]
        groups, shapes = int(match[2]) // _WARPS, [ir.type_of(dot.results[0]).shape for dot in dots]
        if (
            {shape[:-1] for shape in shapes} == {(_ROWS,)}
            and all(shape[-1] >= groups * int(match[4]) for shape in shapes)  # Each group has an instruction.
            and not any(ir.type_of(dot.operands[0]).shape for dot in dots)  # No factor is in registers.
            and may_change(name, users)
        ):
            module.aliases[name] = f"{match[1]}[{_WARPS}, {groups}]{match[3]}{match[4]}{match[5]}"
