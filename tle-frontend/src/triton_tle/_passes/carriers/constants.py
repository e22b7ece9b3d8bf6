"""Keeps the constant operands of carriers out of shared memory.

Triton may recompute a body, with its addresses and mask, in the layout of a dot's factor. It then converts
each constant to that layout through shared memory, which is slow, and fails to compile for a mask. So a
constant mask travels as a splat of an opaque bit, and the other conversions are removed afterwards.
"""

from __future__ import annotations

from xdsl.ir import SSAValue

from triton_tle._ir.builder import Builder, replace
from triton_tle._ir.module import Module, walk
from triton_tle._ir.ops import arith, tt, ttg
from triton_tle._ir.ops.base import OpaqueOp
from triton_tle._ir.types import MemDesc, Type, type_, type_of
from triton_tle._passes.carriers.check import symbol_of
from triton_tle._passes.context import Context

_BIT = "tle.bit"


def hide_masks(module: Module, context: Context) -> None:
    ops, bit = walk(module.root), type_("i1")
    if not any(isinstance(op, (tt.Dot, tt.ScaledDot)) for op in ops):
        return
    for op in (op for op in ops if isinstance(op, arith.Constant)):
        kind, value = type_of(op.results[0]), op.integer
        if kind.shape and kind.element == "i1" and value is not None:
            build = Builder(op)
            replace(
                op, [build.splat(build.extern(_BIT, [build.full(value, bit)], bit, pure=True), kind.shape)]
            )


def restore_constants(module: Module, context: Context) -> None:
    for op in walk(module.root):
        if symbol_of(op) == _BIT:
            replace(op, op.operands)
        elif isinstance(op, (ttg.ConvertLayout, ttg.LocalLoad)) and op.parent is not None:
            if fill := repeated_element(op.results[0]):
                replace(op, [repeat_as(Builder(op), fill, type_of(op.results[0]))])


def repeat_as(build: Builder, fill: OpaqueOp, wanted: Type) -> SSAValue:
    """The result of `fill` in another layout. A constant's value names its type."""
    properties = fill.property_text.replace(type_of(fill.results[0]).data, wanted.data)
    return build.value(fill.name, fill.operands, wanted, properties)


def repeated_element(value: SSAValue) -> OpaqueOp | None:
    """The op that makes `value` of one element, which it could do in any layout."""
    while isinstance(op := value.owner, (ttg.ConvertLayout, ttg.LocalLoad, ttg.LocalAlloc)) and op.operands:
        if isinstance(op, ttg.LocalAlloc) and MemDesc.of(value).mutable:
            return None
        value = op.operands[0]
    return op if isinstance(op, tt.Splat) or (isinstance(op, arith.Constant) and op.is_uniform) else None
