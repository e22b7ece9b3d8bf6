"""Keeps the constants that carriers take out of shared memory.

Triton may recompute a carrier, with its addresses and mask, in the layout of a dot's factor. It then converts
each constant to that layout through shared memory, which is slow, and fails to compile for a mask. So a
constant mask travels as a splat of an opaque bit, and the other conversions are removed afterwards.
"""

from __future__ import annotations

from xdsl.ir import SSAValue

from triton_tle._ir.builder import Builder, replace
from triton_tle._ir.host import HostOp, Module, Type, constant, producer, symbol_of, tensor, type_of, walk

_BIT = "tle.bit"


def hide_masks(module: Module) -> None:
    ops = walk(module.root)
    if not any(op.name.startswith("tt.dot") for op in ops):
        return
    for op in (op for op in ops if op.name == "arith.constant"):
        type_, value = type_of(op.results[0]), constant(op.results[0])
        if type_.shape and type_.element == "i1" and value is not None:
            build = Builder(op)
            bit = build.extern(_BIT, [build.full(value, tensor((), "i1"))], tensor((), "i1"), pure=True)
            replace(op, [build.reshaped("tt.splat", bit, type_.shape)])


def restore_constants(module: Module) -> None:
    for op in walk(module.root):
        if symbol_of(op) == _BIT:
            replace(op, op.operands)
        elif op.name in ("ttg.convert_layout", "ttg.local_load") and op.parent is not None:
            if fill := repeated_element(op.results[0]):
                replace(op, [repeat_as(Builder(op), fill, type_of(op.results[0]))])


def repeat_as(build: Builder, fill: HostOp, wanted: Type) -> SSAValue:
    properties = fill.property_text.replace(type_of(fill.results[0]).data, wanted.data)
    return build.value(fill.name, fill.operands, wanted, properties)


def repeated_element(value: SSAValue) -> HostOp | None:
    """The op that makes `value` of one element, which it could do in any layout."""
    while (op := producer(value, "ttg.convert_layout", "ttg.local_load", "ttg.local_alloc")) and op.operands:
        if "mutable" in type_of(value).data:
            return None
        value = op.operands[0]
    op = producer(value, "tt.splat", "arith.constant")
    return None if op is None or (op.get("value") or "").startswith(("dense<[", 'dense<"')) else op
