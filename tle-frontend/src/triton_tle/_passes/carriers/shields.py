"""Keeps the carriers from changing the layout that Triton gives a dot's factors.

Triton looks back from each factor, through elementwise ops, for the narrowest global load, and lays both
factors out as for data of that width (their `kWidth`). A body is elementwise, so Triton would see through
it, to a layout anchor or to the input of a scan. That is slow for most types, and float64 has no such layout
at all. A *shield*, a scan that never runs, ends the search.
"""

from __future__ import annotations

from xdsl.ir import OpResult, SSAValue

from triton_tle._ir.builder import Builder, replace
from triton_tle._ir.module import Module, ancestors, find, walk
from triton_tle._ir.ops import tt
from triton_tle._ir.types import type_of
from triton_tle._passes.carriers.check import BODY, FLOATING, symbol_of
from triton_tle._passes.context import Context

_SHIELD = "tle.shield"


def shield_factors(module: Module, context: Context) -> None:
    for dot in find(module.root, tt.Dot):
        for index, factor in enumerate(dot.operands[: dot.FACTORS]):
            if _is_misjudged(factor):
                dot.operands[index] = Builder(dot).stand_in(tt.Scan.name, factor, 0, _SHIELD)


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
        if op.regions or isinstance(op, tt.Dot):
            continue
        is_body, is_load = symbol_of(op) in (BODY, FLOATING), isinstance(op, (tt.Load, tt.DescriptorLoad))
        carried |= is_body
        if is_load:
            found = min(found, bits)
        if (is_load or is_body) and not behind_carrier:
            rightful = min(rightful, bits)
        pending += [(operand, behind_carrier or is_body) for operand in op.operands]
    return carried and found < (64 if type_of(factor).bits == 64 else min(rightful, 32))


def unshield_factors(module: Module, context: Context) -> None:
    for op in walk(module.root):
        if symbol_of(op) == _SHIELD:
            shield = next(ancestors(op))
            replace(shield, shield.operands)
