"""A layout is changed where the module defines it, and so for every tensor that has it."""

from __future__ import annotations

import re

from xdsl.ir import Operation

from triton_tle import ir

#: Ops that work in any layout, and derive no other from it than a slice.
_INDIFFERENT = (
    *("arith.", "math.", "scf.", "tle.", "tt.addptr", "tt.bitcast", "tt.broadcast", "tt.expand_dims"),
    *("tt.load", "tt.make_range", "tt.reduce", "tt.splat", "tt.store", "ttg.convert_layout", "ttg.local_"),
    "ttng.warp_group_dot",
)


def users_of(ops: list[Operation], name: str) -> list[Operation]:
    return [op for op in ops if _mentions(op, rf"{name}\b")]


def may_change(name: str, users: list[Operation]) -> bool:
    return all(op.name.startswith(_INDIFFERENT) and not _mentions(op, rf"dot_op.*{name}\b") for op in users)


def _mentions(op: Operation, pattern: str) -> bool:
    return any(re.search(pattern, ir.type_of(value).data) for value in (*op.operands, *op.results))
