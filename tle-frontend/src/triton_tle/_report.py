"""What tools learn from a kernel's metadata."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from triton_tle._analysis.layout import Layouts
from triton_tle._analysis.lifetimes import buffers_of
from triton_tle._ir import source
from triton_tle._ir.dialect import AccessOp, AllocOp, AtomicOp, BarrierOp, TleOp
from triton_tle._ir.host import Module, walk


def report(module: Module, placed: list[AllocOp], layouts: Layouts) -> dict[str, Any]:
    ops = [op for op in walk(module.root) if isinstance(op, TleOp)]
    numbers = {buffer["id"]: number for number, buffer in enumerate(placed)}
    touched: dict[str, set[int]] = defaultdict(set)
    for op in ops:
        if buffers := buffers_of(op):
            touched[str(next(source.positions(module, op), ""))].update(numbers[buffer] for buffer in buffers)
    vectors = dict.fromkeys(
        (op.name.removeprefix("tle."), _bytes(op, layouts), str(source.position(module, op)))
        for op in ops
        if isinstance(op, AccessOp)
    )
    return {
        "tle_buffers": [
            {"name": buffer["label"], **{key: buffer[key] for key in ("offset", "size", "sync")}}
            | {"location": str(source.position(module, buffer)), "rounding": buffer["rounding"] or ""}
            for buffer in placed
        ],
        # Which of the buffers each position in the source may touch.
        "tle_accesses": {position: sorted(buffers) for position, buffers in touched.items()},
        "tle_barriers": [op.values() for op in ops if isinstance(op, BarrierOp) and op["after"]],
        "tle_vectors": [dict(zip(("access", "bytes", "location"), row, strict=True)) for row in vectors],
    }


def _bytes(op: AccessOp, layouts: Layouts) -> int:
    vector = () if isinstance(op, AtomicOp) else op["vector"] or ()
    return len(layouts[op.data_type.data].widest(vector)[0]) * op.data_type.bytes
