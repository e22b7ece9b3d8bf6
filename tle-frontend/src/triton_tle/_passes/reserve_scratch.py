"""Gives a buffer of its own to each op whose warps must exchange values."""

from __future__ import annotations

from itertools import count

from triton_tle._analysis import scan_plan
from triton_tle._analysis.layout import Layouts
from triton_tle._analysis.lifetimes import allocations
from triton_tle._ir.builder import Builder
from triton_tle._ir.dialect import AllocOp, AtomicOp, CumsumOp
from triton_tle._ir.host import Module, type_, type_of, walk
from triton_tle._semantic.checks import BUFFER_ALIGNMENT


def reserve_scratch(module: Module, layouts: Layouts) -> None:
    ids = count(max(allocations(module), default=-1) + 1)
    for op in walk(module.root):
        if isinstance(op, CumsumOp):
            type_in = type_of(op.input)
            size = scan_plan.scratch_bytes(scan_plan.plan(layouts[type_in.data], op["axis"], type_in.bytes))
        elif isinstance(op, AtomicOp) and op.result.first_use is not None:
            shared = layouts[op.data_type.data].replicated_over_warps
            size = op.data_type.size * op.data_type.bytes if shared else 0
        else:
            continue
        if size:
            op["scratch"] = next(ids)
            allocate_scratch(Builder(op), op["scratch"], size, f"scratch of {op.name}")


def allocate_scratch(build: Builder, number: int, size: int, label: str) -> None:
    values = {"size": size, "alignment": BUFFER_ALIGNMENT, "sync": "auto", "label": label}
    build.tle(AllocOp, [], [type_("!tt.ptr<i8>")], id=number, **values)
