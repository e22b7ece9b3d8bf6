"""Keeps the carriers from changing the layout that Triton gives a dot's factors.

Triton looks back from each factor, through elementwise ops, for the narrowest global load, and lays both
factors out as for data of that width (their `kWidth`). A carrier is elementwise, so Triton would see through
it, to the load that only asks for a layout or to the input of a scan. That is slow for most types, and
float64 has no such layout at all. A *shield*, a scan that never runs, ends the search.
"""

from __future__ import annotations

from typing import cast

from xdsl.ir import Operation, OpResult, SSAValue

from triton_tle._ir.builder import Builder, replace
from triton_tle._ir.host import Module, symbol_of, type_of, walk

_SHIELD = "tle.shield"
_LOADS = ("tt.load", "tt.descriptor_load")
_CARRIERS = ("tle.body", "tile.body")


def shield_factors(module: Module) -> None:
    for dot in walk(module.root):
        for index, factor in enumerate(dot.operands[:2] if dot.name == "tt.dot" else ()):
            if _is_misjudged(factor):
                dot.operands[index] = Builder(dot).stand_in("tt.scan", factor, 0, _SHIELD)


def _is_misjudged(factor: SSAValue) -> bool:
    """Whether Triton would find a narrower load than with the kernel's buffers in global memory."""
    found = rightful = type_of(factor).bits
    carried = False
    pending, seen = [(factor, False)], set[tuple[SSAValue, bool]]()
    while pending:
        value, behind_carrier = step = pending.pop()
        if step in seen or not isinstance(value, OpResult) or not type_of(value).shape:
            continue
        seen.add(step)
        op, bits = value.op, type_of(value).bits
        if op.regions or op.name == "tt.dot":
            continue
        is_carrier = symbol_of(op) in _CARRIERS
        carried |= is_carrier
        if op.name in _LOADS:
            found = min(found, bits)
        if (op.name in _LOADS or is_carrier) and not behind_carrier:
            rightful = min(rightful, bits)
        pending += [(operand, behind_carrier or is_carrier) for operand in op.operands]
    return carried and found < (64 if type_of(factor).bits == 64 else min(rightful, 32))


def unshield_factors(module: Module) -> None:
    for op in walk(module.root):
        if symbol_of(op) == _SHIELD:
            shield = cast(Operation, op.parent_op())
            replace(shield, shield.operands)
