"""A layout is changed where the module defines its alias, and so for every tensor that has it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tle_nvidia._ops import DOT, DOT_WAIT
from triton_tle import ir

#: The ops that work in any layout, and derive no other from it than a slice: whole dialects, and single ops.
_ANY_LAYOUT = frozenset(
    [
        *("arith", "math", "scf", "tle", DOT, DOT_WAIT),
        *(f"tt.{name}" for name in ("addptr", "bitcast", "broadcast", "expand_dims", "make_range", "splat")),
        *(f"tt.{name}" for name in ("load", "reduce", "store")),
        *(f"ttg.{name}" for name in ("convert_layout", "local_alloc", "local_load", "local_store")),
    ]
)


def _derivations(op: ir.Op, alias: str) -> Iterator[list[str]]:
    """For each of its values that has the layout, or one made from it: the kinds of encoding in between."""
    for value in (*op.operands, *op.results):
        if text := ir.type_of(value).encoding:
            *derived, root = ir.Encoding.parse(text).ancestry()
            if str(root) == alias:
                yield [encoding.kind for encoding in derived]


def users_of(ops: Sequence[ir.Op], alias: str) -> list[ir.Op]:
    return [op for op in ops if list(_derivations(op, alias))]


def may_change(alias: str, users: Sequence[ir.Op]) -> bool:
    return all(
        (op.name in _ANY_LAYOUT or op.dialect_name() in _ANY_LAYOUT)
        and not any("dot_op" in kinds for kinds in _derivations(op, alias))
        for op in users
    )
