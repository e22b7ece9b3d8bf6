"""Disguises each op as ops that Triton accepts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

from xdsl.ir import SSAValue

from triton_tle._analysis.preferences import Vector, preferences
from triton_tle._ir.attributes import CONTIGUITY, DIVISIBILITY
from triton_tle._ir.builder import Builder, axis_hints, replace
from triton_tle._ir.effects import WRITES, Carrier, Trait
from triton_tle._ir.module import Module, find
from triton_tle._ir.ops import tt
from triton_tle._ir.ops.base import OpaqueOp
from triton_tle._ir.ops.tle import TleOp
from triton_tle._ir.pins import Record, body_symbol
from triton_tle._ir.scope import Scope
from triton_tle._ir.types import I32, Type, tensor, type_of
from triton_tle._passes.carriers.floating import FloatingReads
from triton_tle._passes.context import Context
from triton_tle._shapes import BUFFER_ALIGNMENT, Shape

#: The message of the assertion that keeps a body alive. An assertion takes any layout.
KEEP = "tle.keep"
#: The combiner of the reduction that gives a second result its layout.
REDUCED = "tle.reduced"
#: What gives a layout anchor its pointers.
ANCHOR = "tle.anchor"

_WIDEST_LOAD_BITS = 128
_ANCHOR_DEPTH = 16


def park(module: Module, context: Context) -> None:
    """Where an op prefers a layout that nothing else decides, a layout anchor asks Triton for it."""
    wanted = preferences(module, context.scopes, context.vector_bytes)
    anchors: dict[tuple[Scope, Shape, Vector], SSAValue] = {}
    floating = FloatingReads(context.reading_loops)
    for op in find(module.root, TleOp):
        if op.parent is None:  # An unused load, erased with the last op that took its result.
            continue
        extra = []
        if op in wanted:
            key = (context.scopes.of(op), type_of(op.operands[0]).shape, wanted[op])
            anchors[key] = anchors.get(key) or _layout_anchor(*key)
            extra.append(anchors[key])
        if Trait.MATRIX in op.TRAITS:
            key = (context.scopes.of(op), type_of(op.results[0]).shape, ())
            anchors[key] = anchors.get(key) or _dot_anchor(*key[:2])
            extra.append(anchors[key])
        if op in floating:
            floating.carry(op, extra)
        else:
            carry(op, extra, context.vector_bytes)


def carry(
    op: TleOp, anchors: Sequence[SSAValue] = (), vector_bytes: int = BUFFER_ALIGNMENT
) -> list[SSAValue]:
    """Replace the op with the disguise that its `CARRIER` names. Return what stands for its results."""
    build, types = Builder(op), [type_of(value) for value in (*op.operands, *op.results)]
    shape = next((kind.shape for kind in types if kind.shape), ())
    result = type_of(op.results[0]) if op.results else tensor(shape, "i1")
    # The pin takes the leading scalars, and the body all that follows.
    count = next((at for at, value in enumerate(op.operands) if type_of(value).shape), len(op.operands))
    record = Record(count, len(op.operands) - count, bool(op.results), shape, op.values(), op.reduced_axis())
    scalars = op.operands[:count] or [build.full(0, I32)]
    value = build.extern(op.name, scalars, I32 if shape else result, False, record.text())
    if shape:
        operands = [build.splat(value, shape), *op.operands[count:], *anchors]
        given = result.pointers() if op.CARRIER is Carrier.LOAD else result
        value = build.extern(body_symbol(op.name), operands, given, pure=op.CARRIER is not Carrier.FIXED)
    if op.CARRIER is Carrier.LOAD:
        value = _load(build, value, [*[1] * (len(shape) - 1), shape[-1]], [vector_bytes] * len(shape))
    else:
        cast(OpaqueOp, value.owner).attribute_text = op.result_attributes()
    if shape and (op.effects & WRITES or not op.results):
        build.assert_(build.convert(value, "i1"), KEEP)
    values = [value]
    if record.reduced_axis is not None:
        values.append(build.stand_in(tt.Reduce.name, value, record.reduced_axis, REDUCED))
    replace(op, values)
    return values


def _load(
    build: Builder, pointers: SSAValue, contiguity: Sequence[int], alignment: Sequence[int]
) -> SSAValue:
    """A load that never runs, from pointers that Triton takes to be this contiguous and aligned."""
    cast(OpaqueOp, pointers.owner).attribute_text = axis_hints(
        {CONTIGUITY: contiguity, DIVISIBILITY: alignment}
    )
    loaded = type_of(pointers).of(cast(Type, type_of(pointers).pointee).data)
    return build.value(tt.Load.name, [pointers], loaded, "operandSegmentSizes = array<i32: 1, 0, 0>")


def _layout_anchor(scope: Scope, shape: Shape, vector: Vector) -> SSAValue:
    """Triton coalesces this load into a layout with `vector`, and spreads that to the load's users.

    Its elements are as wide as the vector allows, since a dot's layout follows the narrowest load before it.
    """
    kind, build = tensor(shape, f"i{_WIDEST_LOAD_BITS // max(vector)}"), Builder(scope.entry)
    pointers = build.extern(ANCHOR, [build.full(0, kind)], kind.pointers(), True, str(vector))
    longest = max(range(len(vector)), key=lambda dim: (vector[dim], dim))
    sizes = [size if dim == longest else 1 for dim, size in enumerate(vector)]
    return _load(build, pointers, sizes, [size * kind.bytes for size in sizes])


def _dot_anchor(scope: Scope, shape: Shape) -> SSAValue:
    """A dot that never runs. Triton gives its result the tensor cores' layout, and spreads that to its users.

    It stands outside every loop, where Triton makes it neither asynchronous nor several dots.
    """
    build, (rows, columns) = Builder(scope.entry), shape
    kinds = (
        tensor((rows, _ANCHOR_DEPTH), "f16"),
        tensor((_ANCHOR_DEPTH, columns), "f16"),
        tensor(shape, "f32"),
    )
    operands = [build.convert(build.full(1, kind.of(f"i{kind.bits}")), kind.element) for kind in kinds]
    return build.value(
        tt.Dot.name, operands, kinds[-1], "inputPrecision = 0 : i32, maxNumImpreciseAcc = 0 : i32"
    )
