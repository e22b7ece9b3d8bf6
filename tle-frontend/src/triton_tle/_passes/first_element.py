"""Builds the scalar that a tensor of addresses starts with."""

from __future__ import annotations

from xdsl.ir import SSAValue

from triton_tle._ir.builder import Builder
from triton_tle._ir.module import constant, holder
from triton_tle._ir.ops import tt
from triton_tle._ir.types import type_, type_of


def first_element(build: Builder, value: SSAValue) -> SSAValue:
    """Of a tensor that is built from scalars, as a scalar."""
    scalar = type_(type_of(value).element)
    if not type_of(value).shape:
        return value
    if (number := constant(value)) is not None:
        return build.full(number, scalar)
    op = holder(value)
    if isinstance(op, tt.MakeRange):
        return build.full(op.start, scalar)
    operands = [first_element(build, operand) for operand in op.operands]
    return operands[0] if isinstance(op, tt.Shaping) else build.value(op.name, operands, scalar)
