"""Turns Triton's loads, stores and atomics on local pointers into `tle` ops on 32-bit addresses."""

from __future__ import annotations

from typing import Any, cast

from xdsl.ir import Block, OpResult, SSAValue

from triton_tle._analysis import strides
from triton_tle._analysis.facts import Facts, unknown
from triton_tle._analysis.flow import Flow
from triton_tle._analysis.provenance import ACCESSES, Provenance
from triton_tle._ir import syntax
from triton_tle._ir.builder import Builder, replace
from triton_tle._ir.dialect import AccessOp, AllocOp, AtomicOp, ExpectLocalOp, LoadOp, StoreOp
from triton_tle._ir.host import AXIS_HINTS, SHAPING, HostOp, Module, Type, location, producer, type_of, walk
from triton_tle._ir.source import error

# Triton's enumerations, from 1 on.
_KINDS = ("and", "or", "xor", "add", "fadd", "max", "min", "umax", "umin", "xchg")
_ORDERINGS = ("relaxed", "acquire", "release", "acq_rel")


def raise_accesses(module: Module, flow: Flow, origins: Provenance, vector_bytes: int) -> None:
    for buffer, observed in origins.observed().items():
        buffer["observed"] = observed
    ops = walk(module.root)
    local = [cast(HostOp, op) for op in ops if op.name in ACCESSES and origins[op.operands[0]]]
    roots = [value for op in local for value in (op.operands[0], _operands(op)[0]) if value is not None]
    known = strides.analyse(roots, flow)
    addresses = _Addresses()
    raised = []
    for op in local:
        pointer, (mask, _) = op.operands[0], _operands(op)
        buffers = sorted(cast(frozenset[AllocOp], origins[pointer]), key=lambda buffer: int(buffer["id"]))
        type_ = type_of(pointer)
        facts = known.get(pointer, unknown(len(type_.shape)))
        if mask is None:
            _check_bounds(module, op, facts, buffers)
        values = _describe(type_, facts, vector_bytes) | {"buffers": [buffer["id"] for buffer in buffers]}
        values["distinct"] = values.get("distinct") or _chooses_among_distinct(pointer, known, origins)
        if mask in known:
            values["uniform"] = [axis.constancy for axis in known[mask].axes]
        raised.append((op, _raise(op, addresses.of(pointer), values, buffers)))
    for op, results in raised:
        for old, new in zip(op.results, results, strict=False):
            old.replace_all_uses_with(new)
    for op, _ in raised:
        replace(op)
    for claim in ops:
        if isinstance(claim, ExpectLocalOp):
            replace(claim, [claim.pointer])


def _operands(op: HostOp) -> tuple[SSAValue | None, list[SSAValue]]:
    """The mask, and the data."""
    rest = list(op.operands[1:])
    at = {"tt.load": 0, "tt.atomic_load": 0, "tt.atomic_cas": 2}.get(op.name, 1)
    return rest.pop(at) if at < len(rest) else None, rest


def _width(pointer: Type) -> int:
    return cast(Type, pointer.pointee).bytes


def _check_bounds(module: Module, op: HostOp, facts: Facts, buffers: list[AllocOp]) -> None:
    """Refuse an unmasked access that leaves its buffer whatever happens at run time."""
    size, width = max(buffer["size"] for buffer in buffers), _width(type_of(op.operands[0]))
    span = sum(abs(axis.stride) * (axis.run - 1) for axis in facts.axes)
    low, high = facts.bounds or (0, size)
    if max(low, 0) + span + width > size or high - span < 0:
        reach = f"bytes {low} to {high + width - 1}" if facts.bounds else f"{span + width} bytes"
        raise error(
            module,
            op,
            f"out of bounds: this access covers {reach} of a buffer of {size} bytes; "
            "correct the index or mask the access",
        )


def _describe(pointer: Type, facts: Facts, vector_bytes: int) -> dict[str, Any]:
    width = _width(pointer)
    values: dict[str, Any] = {}
    if facts.bounds:
        values["extent"] = (facts.bounds[0], facts.bounds[1] + width)
    values["vector"] = [
        max(min(axis.run, axis.start // width, vector_bytes // width), 1) if axis.stride == width else 1
        for axis in facts.axes
    ]
    if all(axis.run == size for axis, size in zip(facts.axes, pointer.shape, strict=True)):
        covered, apart, dense = width, True, True
        for axis in sorted((axis for axis in facts.axes if axis.run > 1), key=lambda axis: abs(axis.stride)):
            apart &= abs(axis.stride) >= covered
            dense &= axis.stride == covered
            covered = abs(axis.stride) * axis.run
        values["distinct"] = 1 if apart else None
        values["block"] = [axis.stride for axis in facts.axes] if dense and facts.first >= covered else None
    return values


def _chooses_among_distinct(
    pointer: SSAValue, known: dict[SSAValue, Facts], origins: Provenance
) -> int | None:
    """1 for a choice between tensors in different buffers, neither of which repeats an address."""
    sides = choice.operands[1:] if (choice := producer(pointer, "arith.select")) else ()
    distinct = (side in known and _describe(type_of(side), known[side], 1).get("distinct") for side in sides)
    return 1 if sides and all(distinct) and not origins[sides[0]] & origins[sides[1]] else None


def _raise(op: HostOp, address: SSAValue, values: dict[str, Any], buffers: list[AllocOp]) -> list[SSAValue]:
    """Build the `tle` op before `op`, and return what replaces its results."""
    build = Builder(op)
    mask, data = _operands(op)
    element = cast(Type, type_of(op.operands[0]).pointee).data
    integers = type_of(address).of(f"i{8 * _width(type_of(op.operands[0]))}")
    operands = [address, mask or build.full(1, integers.of("i1"))]
    operands += [build.convert(value, integers.element) for value in data] or [build.full(0, integers)]
    hints = {key: value for key in AXIS_HINTS if (value := op.get(key)) is not None}
    values["hints"] = syntax.dictionary(hints) or None
    values["element"] = element
    kind: type[AccessOp]
    if op.name in ("tt.atomic_rmw", "tt.atomic_cas"):
        # Barriers order the accesses to an automatic buffer, so its atomics need no fence.
        manual = any(buffer["sync"] == "manual" for buffer in buffers)
        kind = AtomicOp
        values["kind"] = "cas" if op.name == "tt.atomic_cas" else _KINDS[op.integers("atomic_rmw_op")[0] - 1]
        values["ordering"] = _ORDERINGS[op.integers("sem")[0] - 1 if manual else 0]
    else:
        kind = LoadOp if op.results else StoreOp
        values["volatile"] = 1 if op.get("isVolatile") == "true" or "atomic" in op.name else None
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
    def _derived(pointer: SSAValue) -> HostOp | None:
        op = producer(pointer, "tt.addptr", "tt.bitcast", *SHAPING)
        return None if op is None or op.get("allow_reorder") is not None else op

    def _build(self, pointer: SSAValue) -> SSAValue:
        owner = pointer.op if isinstance(pointer, OpResult) else pointer
        following = (
            pointer.op.next_op if isinstance(pointer, OpResult) else cast(Block, pointer.owner).first_op
        )
        build = Builder(cast(HostOp, following), location(owner))
        op = self._derived(pointer)
        if op is None:
            return build.convert(pointer, "i32")
        base = self._known[op.operands[0]]
        if op.name == "tt.bitcast":
            return base
        if op.name != "tt.addptr":
            return build.value(op.name, [base], type_of(pointer).of("i32"), op.property_text)
        offset, width = build.convert(op.operands[1], "i32", signed=True), _width(type_of(pointer))
        return build.arith("addi", base, offset if width == 1 else build.arith("muli", offset, width))
