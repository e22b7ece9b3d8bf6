"""Turns Triton's loads, stores and atomics on local pointers into `tle` ops on 32-bit addresses."""

from __future__ import annotations

from typing import cast

from xdsl.ir import Block, Operation, OpResult, SSAValue

from triton_tle._analysis import axis_info
from triton_tle._analysis.axis_analysis import analyse_axes
from triton_tle._analysis.axis_info import AxisInfo
from triton_tle._analysis.flow import Flow
from triton_tle._analysis.known_bits import FirstElements, describe_block
from triton_tle._analysis.peers import remote_values
from triton_tle._analysis.provenance import Provenance
from triton_tle._ir import source, syntax
from triton_tle._ir.attributes import AXIS_HINTS, HELD_ATTRIBUTE
from triton_tle._ir.builder import Builder, replace
from triton_tle._ir.module import Module, defining, location, walk
from triton_tle._ir.ops import arith, tt
from triton_tle._ir.ops.base import OpaqueOp
from triton_tle._ir.ops.meshes import RemoteOp
from triton_tle._ir.ops.shared import AccessOp, AllocOp, AtomicOp, ExpectLocalOp, LoadOp, StoreOp
from triton_tle._ir.types import Type, type_of
from triton_tle._passes.context import Context
from triton_tle._passes.raising.rules import check_rules
from triton_tle._passes.raising.signals import raise_signals


def raise_accesses(module: Module, context: Context) -> None:
    flow = Flow(module)
    origins = Provenance(module, flow)
    check_rules(module, flow, origins)
    for buffer, observed in origins.observed().items():
        buffer.observed = observed
    ops, remote = walk(module.root), remote_values(module, flow) if context.launch else set()
    local = [op for op in ops if isinstance(op, tt.PointerAccess) and origins[op.pointer]]
    roots = [value for op in local for value in (op.pointer, op.mask) if value is not None]
    known = analyse_axes(roots, flow.sources.get)
    addresses, firsts = _Addresses(), FirstElements(known, flow.sources.get) if module.is_concurrent else None
    raised = []
    for op in local:
        pointer, mask = op.pointer, op.mask
        buffers = sorted(cast(frozenset[AllocOp], origins[pointer]), key=lambda buffer: buffer.id)
        kind = type_of(pointer)
        info = known.get(pointer, axis_info.unknown(len(kind.shape)))
        if mask is None:
            _check_bounds(module, op, info, buffers)
        values = _describe(kind, info, context.vector_bytes) | {"buffers": [buffer.id for buffer in buffers]}
        values["distinct"] = values.get("distinct") or _chooses_among_distinct(pointer, known, origins)
        if firsts:
            values |= describe_block(kind, _width(kind), info, firsts.of(pointer))
            values["held"] = next(iter(op.integers(HELD_ATTRIBUTE)), None)
        if pointer in remote:
            values["remote"] = 1
            for buffer in buffers:
                buffer.remote = 1
        if mask in known:
            values["uniform"] = [axis.constancy for axis in known[mask].axes]
        raised.append((op, _raise(op, addresses.of(pointer), values, buffers)))
    if firsts:
        raise_signals(module, context, origins, addresses.of)
    for op, results in raised:
        for old, new in zip(op.results, results, strict=False):
            old.replace_all_uses_with(new)
    for op, _ in raised:
        replace(op)
    for note in ops:
        if isinstance(note, ExpectLocalOp):
            replace(note, [note.pointer])
        elif isinstance(note, RemoteOp):
            if note.pointer in remote:
                raise source.error(
                    module, note, "these pointers may be remote already; start from local ones"
                )
            replace(note, [_in_peer(note)] if note.result.first_use else [])


def _in_peer(op: RemoteOp) -> SSAValue:
    """Its result in Triton's own ops, for the loops and comparisons that still take it."""
    build, kind = Builder(op), type_of(op.result)
    distance = build.splat(build.convert(op.distance, "i64", signed=True), kind.shape)
    return build.convert(build.arith("addi", build.convert(op.pointer, "i64"), distance), kind.element)


def _width(pointer: Type) -> int:
    return cast(Type, pointer.pointee).bytes


def _check_bounds(module: Module, op: tt.PointerAccess, info: AxisInfo, buffers: list[AllocOp]) -> None:
    """Refuse an unmasked access that leaves its buffer whatever happens at run time."""
    size, width = max(buffer.size for buffer in buffers), _width(type_of(op.pointer))
    span = sum(abs(axis.stride) * (axis.run - 1) for axis in info.axes)
    low, high = info.bounds or (0, size)
    if max(low, 0) + span + width > size or high - span < 0:
        reach = f"bytes {low} to {high + width - 1}" if info.bounds else f"{span + width} bytes"
        raise source.error(
            module,
            op,
            f"out of bounds: this access covers {reach} of a buffer of {size} bytes; "
            "correct the index or mask the access",
        )


def _describe(pointer: Type, info: AxisInfo, vector_bytes: int) -> dict[str, object]:
    width = _width(pointer)
    values: dict[str, object] = {}
    if info.bounds:
        values["extent"] = (info.bounds[0], info.bounds[1] + width)
    values["vector"] = [
        max(min(axis.run, axis.start // width, vector_bytes // width), 1) if axis.stride == width else 1
        for axis in info.axes
    ]
    if all(axis.run == size for axis, size in zip(info.axes, pointer.shape, strict=True)):
        covered, apart, dense = width, True, True
        for axis in sorted((axis for axis in info.axes if axis.run > 1), key=lambda axis: abs(axis.stride)):
            apart &= abs(axis.stride) >= covered
            dense &= axis.stride == covered
            covered = abs(axis.stride) * axis.run
        values["distinct"] = 1 if apart else None
        values["block"] = [axis.stride for axis in info.axes] if dense and info.first >= covered else None
    return values


def _chooses_among_distinct(
    pointer: SSAValue, known: dict[SSAValue, AxisInfo], origins: Provenance
) -> int | None:
    """1 for a choice between tensors in different buffers, neither of which repeats an address."""
    sides = choice.operands[1:] if (choice := defining(pointer, arith.Select)) else ()
    distinct = (side in known and _describe(type_of(side), known[side], 1).get("distinct") for side in sides)
    return 1 if sides and all(distinct) and not origins[sides[0]] & origins[sides[1]] else None


def _raise(
    op: tt.PointerAccess, address: SSAValue, values: dict[str, object], buffers: list[AllocOp]
) -> list[SSAValue]:
    """Build the `tle` op before `op`, and return what replaces its results."""
    build = Builder(op)
    element = cast(Type, type_of(op.pointer).pointee).data
    integers = type_of(address).of(f"i{8 * _width(type_of(op.pointer))}")
    operands = [address, op.mask or build.full(1, integers.of("i1"))]
    operands += [build.convert(value, integers.element) for value in op.data] or [build.full(0, integers)]
    hints = {key: value for key in AXIS_HINTS if (value := op.get(key)) is not None}
    values["hints"] = syntax.dictionary(hints) or None
    values["element"] = element
    kind: type[AccessOp]
    if isinstance(op, tt.AtomicUpdate):
        # Barriers order the accesses to an automatic buffer, so its atomics need no fence.
        manual = any(buffer.sync == "manual" for buffer in buffers)
        kind, values["kind"], values["ordering"] = AtomicOp, op.kind, op.ordering if manual else "relaxed"
    else:
        kind, values["volatile"] = LoadOp if op.results else StoreOp, 1 if op.is_volatile else None
    raised = build.tle(kind, operands, [integers] * len(op.results), **values)
    used = zip(raised.results, op.results, strict=True)
    return [build.convert(new, type_of(old).element) for new, old in used if old.first_use is not None]


class _Addresses:
    """Repeats the arithmetic of local pointers on `i32`, right after the ops that do it on 64 bits."""

    def __init__(self) -> None:
        self._known: dict[SSAValue, SSAValue] = {}

    def of(self, pointer: SSAValue) -> SSAValue:
        chain = [pointer]
        while chain[-1] not in self._known and (op := self._derived(chain[-1])):
            chain.append(op.operands[0])
        for value in reversed(chain):
            if value not in self._known:
                self._known[value] = self._build(value)
        return self._known[pointer]

    @staticmethod
    def _derived(pointer: SSAValue) -> OpaqueOp | RemoteOp | None:
        op = pointer.owner
        keeps_order = isinstance(op, tt.Shaping) and not op.may_reorder
        moves = isinstance(op, (tt.AddPtr, tt.Bitcast, RemoteOp))
        return cast(OpaqueOp | RemoteOp, op) if keeps_order or moves else None

    def _build(self, pointer: SSAValue) -> SSAValue:
        owner = pointer.op if isinstance(pointer, OpResult) else pointer
        after = pointer.op.next_op if isinstance(pointer, OpResult) else cast(Block, pointer.owner).first_op
        build = Builder(cast(Operation, after), location(owner))
        op = self._derived(pointer)
        if op is None:
            return build.convert(pointer, "i32")
        base = self._known[op.operands[0]]
        if isinstance(op, tt.Bitcast):
            return base
        if isinstance(op, RemoteOp):
            return build.arith("addi", base, build.splat(op.distance, type_of(pointer).shape))
        if not isinstance(op, tt.AddPtr):
            return build.value(op.name, [base], type_of(pointer).of("i32"), op.property_text)
        offset, width = build.convert(op.operands[1], "i32", signed=True), _width(type_of(pointer))
        return build.arith("addi", base, offset if width == 1 else build.arith("muli", offset, width))
