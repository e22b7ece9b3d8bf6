"""Refuses IR that later passes would compile on a guess."""

from __future__ import annotations

from triton_tle._ir import source
from triton_tle._ir.module import Module, walk
from triton_tle._ir.ops import tt
from triton_tle._ir.ops.tle import TleOp
from triton_tle._passes.context import Context


def verify(module: Module, context: Context) -> None:
    """Each `tle` op must obey its own rules, and lie only in regions whose control flow is declared."""
    ops = walk(module.root)
    for op in ops:
        if isinstance(op, TleOp):
            op.verify_()
    for unknown in (op for op in ops if op.regions and op.REGIONS is None):
        for op in walk(unknown):
            if isinstance(op, (TleOp, tt.Call)):
                rule = f"TLE does not know how {unknown.name} runs the code in it; please report the kernel"
                raise source.error(module, op, rule)
