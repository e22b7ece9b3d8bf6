"""Builds each op again from its disguise, in the layout that Triton chose."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass, field
from functools import cached_property
from typing import cast

from xdsl.ir import Operation

from triton_tle._analysis.flow import reach
from triton_tle._ir.builder import Builder, erase, erase_unused, replace
from triton_tle._ir.effects import WRITES, Carrier, Effect, Trait
from triton_tle._ir.module import Module, ancestors, find, holder, users, walk
from triton_tle._ir.ops import arith, tt, ttg
from triton_tle._ir.ops.base import Op
from triton_tle._ir.ops.shared import LoadOp
from triton_tle._ir.ops.tle import OPS, Kind, TleOp
from triton_tle._ir.pins import Record, body_symbol
from triton_tle._ir.types import Encoding, Type, tensor, type_of
from triton_tle._passes.carriers.check import BODY, changed, is_pin, symbol_of
from triton_tle._passes.carriers.park import ANCHOR, KEEP, REDUCED
from triton_tle._passes.context import Context

#: The carriers whose op runs where its body is. They share the arena, so their order matters to each other.
_AT_THE_BODY = (Carrier.ONCE, Carrier.REPEATABLE)
#: What Triton may put between a body and its user: a change of layout, or that to an assertion's `i1`.
_CONVERSIONS = (ttg.ConvertLayout, arith.Truncate)


@dataclass
class _Parked:
    """A pin, and what Triton made of the rest of its op's disguise."""

    pin: tt.Extern
    kind: type[TleOp]
    bodies: list[tt.Extern] = field(default_factory=list)
    #: The bodies with no other access to the arena, and no barrier, between them and the pin.
    in_place: set[Op] = field(default_factory=set)
    #: The assertions and the reductions on the bodies.
    stand_ins: list[Op] = field(default_factory=list)

    @cached_property
    def record(self) -> Record:
        return Record.parse(self.pin.string("libpath"))

    def rebuild(self, anchor: Operation, body: Op | None, result: Type) -> TleOp:
        """The op, inserted before `anchor`, on the operands of the pin and of `body`."""
        record, types = self.record, [result] * self.record.has_result
        operands = [
            *self.pin.operands[: record.scalars],
            *(body.operands[1 : 1 + record.tensors] if body else ()),
        ]
        if (axis := record.reduced_axis) is not None:
            sliced = Encoding("slice").where(dim=axis, parent=result.encoding)
            types.append(tensor(result.shape[:axis] + result.shape[axis + 1 :], result.element, str(sliced)))
        return Builder(anchor).tle(self.kind, operands, types, **record.properties)

    def erase(self) -> None:
        erase_unused(body.results[0] for body in self.bodies)
        replace(self.pin)


def unpark(module: Module, context: Context) -> None:
    ops = walk(module.root)
    parked = _collect(module, ops)
    anchors = [
        load for op in ops if symbol_of(op) == ANCHOR for load in users(op.results[0], through=_CONVERSIONS)
    ]
    dots = [body.operands[-1] for each in parked if Trait.MATRIX in each.kind.TRAITS for body in each.bodies]
    sources = {value.owner for dot in dots for value in reach(dot, lambda value: holder(value).operands)}
    # Users first, so that a copy that only dead copies use is seen to be dead.
    for each in reversed(parked):
        if each.kind.CARRIER in _AT_THE_BODY:
            _at_the_body(module, each)
    for anchor in anchors:
        replace(anchor)
    if sources:
        _erase_dot_anchors(ops, sources)
    for each in parked:
        if each.kind.CARRIER is Carrier.SINK:
            _check_sink(module, each)
    for each in parked:
        if each.kind.CARRIER is Carrier.SINK:
            _at_the_assertion(module, each)
        elif each.kind.CARRIER is Carrier.LOAD:
            _at_the_pin(module, each)


def _erase_dot_anchors(ops: list[Op], sources: Container[object]) -> None:
    """Triton has turned each into a vendor's dot, which is not pure, and may have put a fence before that."""
    for op in reversed(ops):
        if op in sources and op.parent and all(result.first_use is None for result in op.results):
            fence = op.prev_op
            if Effect.UNKNOWN in op.effects and fence and not (fence.operands or fence.results):
                erase(fence)
            erase(op)


def recover(module: Module, kind: type[Kind]) -> list[Kind]:
    """Build again the ops of one class, whose carrier is `FIXED`."""
    found = []
    for body in find(module.root, tt.Extern):
        if body.symbol == body_symbol(kind.name) and (pin := _upstream(module, body)).symbol == kind.name:
            found.append(op := _Parked(pin, kind).rebuild(body, body, type_of(body.results[0])))
            replace(body, op.results)
            if pin.results[0].first_use is None:
                replace(pin)
    return cast(list[Kind], found)


def _collect(module: Module, ops: list[Op]) -> list[_Parked]:
    parked: dict[Op, _Parked] = {}
    latest: Op | None = None
    for op in ops:
        symbol = symbol_of(op)
        if isinstance(op, tt.Extern) and symbol in OPS:
            parked[op] = _Parked(op, OPS[symbol])
            latest = op if OPS[symbol].CARRIER in _AT_THE_BODY else latest
        elif isinstance(op, tt.Extern) and symbol == BODY:
            each = parked[_upstream(module, op)]
            each.bodies.append(op)
            if each.pin is latest and each.pin.parent is op.parent:
                each.in_place.add(op)
        elif Effect.SYNCHRONISES in op.effects or isinstance(op, LoadOp):  # A floating one has landed.
            latest = op
        elif symbol == REDUCED or (isinstance(op, tt.Assert) and op.string("message") == KEEP):
            stand_in = next(ancestors(op)) if symbol else op
            parked[_upstream(module, _upstream(module, stand_in))].stand_ins.append(stand_in)
    return list(parked.values())


def _upstream(module: Module, op: Operation) -> tt.Extern:
    """The body or the pin that the op's first operand is a conversion of."""
    owner = op.operands[0].owner
    if not isinstance(owner, Operation) or owner.regions:  # It comes from another iteration or branch.
        raise changed(module, op, "moved")
    return owner if isinstance(owner, tt.Extern) else _upstream(module, owner)


def _at_the_body(module: Module, parked: _Parked) -> None:
    pin, record = parked.pin, parked.record
    if not record.shape:
        scalar = parked.rebuild(pin, None, type_of(pin.results[0]))
        replace(pin, scalar.results)
        return erase_unused(scalar.results)

    bodies = [body for body in parked.bodies if body.parent is not None]
    if not bodies and parked.kind.EFFECTS & WRITES:
        raise changed(module, pin, "dropped")
    repeatable = parked.kind.CARRIER is Carrier.REPEATABLE
    wanted = [
        body
        for body in bodies
        if any(user not in parked.stand_ins for user in users(body.results[0], through=_CONVERSIONS))
    ]
    # An op that runs once does so in the first layout, and its result is converted to the others.
    built: list[TleOp] = []
    for body in wanted or ([] if repeatable else bodies[:1]):
        kind = type_of(body.results[0])
        if repeatable or not built:
            if body not in parked.in_place or list(kind.shape) != record.shape:
                raise changed(module, body, "moved")
            built.append(parked.rebuild(body, body, kind))
        if record.has_result:
            body.results[0].replace_all_uses_with(
                Builder(body).in_layout(built[-1].results[0], kind.encoding)
            )
    for op in parked.stand_ins:
        if op.parent is not None:
            replace(
                op, [Builder(op).in_layout(built[0].results[1], type_of(old).encoding) for old in op.results]
            )
    return parked.erase()


def _at_the_pin(module: Module, parked: _Parked) -> None:
    """Triton may have moved the load that stood for it, or made one for each of several layouts."""
    for body in parked.bodies:
        for load in list(users(body.results[0], through=_CONVERSIONS)):
            if not isinstance(load, tt.Load):
                raise changed(module, body, "moved")
            replace(load, parked.rebuild(parked.pin, body, type_of(load.results[0])).results)
    parked.erase()


def _check_sink(module: Module, parked: _Parked) -> None:
    """It will run where its assertion is, so no other pin and no barrier may come before that."""
    if len(parked.stand_ins) != 1:
        raise changed(module, parked.pin, "copied" if parked.stand_ins else "dropped")
    op = cast(Op | None, parked.pin.next_op)
    while op is not parked.stand_ins[0]:
        if op is None or any(is_pin(part) or Effect.SYNCHRONISES in part.effects for part in (op, *walk(op))):
            raise changed(module, parked.pin, "moved")
        op = cast(Op | None, op.next_op)


def _at_the_assertion(module: Module, parked: _Parked) -> None:
    (assertion,) = parked.stand_ins
    body = _upstream(module, assertion)
    parked.rebuild(assertion, body, type_of(body.results[0]))
    replace(assertion)
    parked.erase()
