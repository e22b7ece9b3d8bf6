"""Carries `tle` ops through Triton's layout passes, which accept only Triton's ops.

An op on tensors travels as a *pin* and a *body*. The pin is an impure scalar call that holds the op's
properties and its place in the program. The body is a pure elementwise call on the pin and the operands,
so it takes whatever layout suits its neighbours, and Triton may copy it into several. An assertion,
which accepts any layout, keeps the body of a store or an atomic alive.
"""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, cast

from xdsl.ir import Operation, SSAValue

from triton_tle._analysis.preferences import Vector
from triton_tle._ir import syntax
from triton_tle._ir.builder import Builder, erase_unused, replace
from triton_tle._ir.dialect import OPS, AtomicOp, CumsumOp, LoadOp, StoreOp, TleOp, TmemFreeOp, TmemStoreOp
from triton_tle._ir.host import HostOp, Module, Type, function_of, symbol_of, tensor, type_, type_of, walk
from triton_tle._passes.check_pins import changed

_BODY, _KEEP, _TOTAL, _LAYOUT = "tle.body", "tle.keep", "tle.total", "tle.layout"
_I32 = type_("i32")
#: In bits.
_WIDEST_LOAD = 128
_WITHOUT_RESULT = (StoreOp, TmemStoreOp, TmemFreeOp)


def park(module: Module, preferences: Mapping[TleOp, Vector]) -> None:
    donors: dict[tuple[Operation, tuple[int, ...], Vector], SSAValue] = {}
    for op in [op for op in walk(module.root) if isinstance(op, TleOp)]:
        if op.parent is None:
            continue
        extra = []
        if op in preferences:
            key = (function_of(op), type_of(op.operands[0]).shape, preferences[op])
            donors[key] = donors.get(key) or _donor(*key)
            extra.append(donors[key])
        replace(op, _park(op, extra))


def _donor(function: Operation, shape: tuple[int, ...], vector: Vector) -> SSAValue:
    """A load that never runs. Triton gives it a layout with `vector`, and spreads that to its users.

    Its elements are as wide as that vector allows: a dot's layout follows the narrowest load before it.
    """
    type_ = tensor(shape, f"i{_WIDEST_LOAD // max(vector)}")
    build = Builder(cast(Operation, function.regions[0].blocks[0].first_op))
    pointers = build.extern(
        _LAYOUT, [build.full(0, type_)], type_.of(f"!tt.ptr<{type_.element}>"), True, str(vector)
    )
    longest = max(range(len(vector)), key=lambda dim: (vector[dim], dim))
    sizes = [size if dim == longest else 1 for dim, size in enumerate(vector)]
    hints = {"tt.contiguity": sizes, "tt.divisibility": [size * type_.bytes for size in sizes]}
    cast(HostOp, pointers.owner).attribute_text = syntax.dictionary(
        {key: f"dense<{numbers}> : tensor<{len(sizes)}xi32>" for key, numbers in hints.items()}
    )
    return build.value("tt.load", [pointers], type_, "operandSegmentSizes = array<i32: 1, 0, 0>")


def _park(op: TleOp, extra: list[SSAValue]) -> list[SSAValue]:
    build = Builder(op)
    shape = type_of(op.operands[0]).shape if op.operands else ()
    result = type_of(op.results[0]) if op.results else tensor(shape, "i1")
    record = json.dumps({"operands": len(op.operands), "shape": shape, "properties": op.values()})
    if not shape:
        body = build.extern(op.name, op.operands or [build.full(0, _I32)], result, False, record)
    else:
        pin = build.extern(op.name, [build.full(0, _I32)], _I32, False, record)
        body = build.extern(
            _BODY, [build.reshaped("tt.splat", pin, shape), *op.operands, *extra], result, True
        )
    cast(HostOp, body.owner).attribute_text = op["hints"] or ""
    if shape and isinstance(op, (*_WITHOUT_RESULT, AtomicOp)):
        build.host("tt.assert", [build.convert(body, "i1")], [], f"message = {syntax.quote(_KEEP)}")
    if isinstance(op, CumsumOp):
        return [body, build.stand_in("tt.reduce", body, op["axis"], _TOTAL)]
    return [body]


def unpark(module: Module) -> None:
    ops = [cast(HostOp, op) for op in walk(module.root)]
    symbols = {op: symbol for op in ops if (symbol := symbol_of(op)).startswith("tle.")}
    bodies: dict[Operation, list[HostOp]] = defaultdict(list)
    stand_ins: dict[Operation, list[HostOp]] = defaultdict(list)
    in_place: set[Operation] = set()
    latest = None
    for op in ops:
        if symbols.get(op) == _BODY:
            pin = _upstream(module, op)
            bodies[pin].append(op)
            if pin is latest and pin.parent is op.parent:
                in_place.add(op)
        elif symbols.get(op) in OPS or "barrier" in op.name:
            latest = op
        elif op.name == "tt.assert" and op.string("message") == _KEEP:
            stand_ins[_upstream(module, _upstream(module, op))].append(op)
        elif symbols.get(op) == _TOTAL:
            total = cast(HostOp, op.parent_op())
            stand_ins[_upstream(module, _upstream(module, total))].append(total)
    donors = [
        use.operation for op in symbols if symbols[op] == _LAYOUT for use in _uses_past_layouts(op.results[0])
    ]
    # Users first, so that a copy that only dead copies use is seen to be dead.
    for carrier in reversed(symbols):
        if symbols[carrier] in OPS:
            _unpark(module, carrier, bodies[carrier], stand_ins[carrier], in_place)
    for donor in donors:
        replace(donor)


def _upstream(module: Module, op: Operation) -> Operation:
    """The carrier that the op's first operand is a conversion of."""
    source = op.operands[0].owner
    if not isinstance(source, Operation) or source.regions:  # It comes from another iteration or branch.
        raise changed(module, op, "moved")
    return source if symbol_of(source) else _upstream(module, source)


def _uses_past_layouts(value: SSAValue) -> list[Any]:
    """The uses of `value`, looking through changes of layout and of width."""
    found = []
    for use in value.uses:
        converts = use.operation.name in ("ttg.convert_layout", "arith.trunci")
        found += _uses_past_layouts(use.operation.results[0]) if converts else [use]
    return found


def _in_layout(user: Operation, value: SSAValue, type_: Type) -> SSAValue:
    return value if value.type == type_ else Builder(user).value("ttg.convert_layout", [value], type_)


def _unpark(
    module: Module, pin: HostOp, bodies: list[HostOp], stand_ins: list[HostOp], in_place: set[Operation]
) -> None:
    kind, record = OPS[symbol_of(pin)], json.loads(pin.string("libpath"))
    count, values = record["operands"], record["properties"]
    if not record["shape"]:
        types = [] if kind in _WITHOUT_RESULT else [type_of(pin.results[0])]
        scalar = Builder(pin).tle(kind, pin.operands[:count], types, **values)
        replace(pin, scalar.results)
        return erase_unused(scalar.results)

    bodies = [body for body in bodies if body.parent is not None]
    if not bodies and issubclass(kind, (*_WITHOUT_RESULT, AtomicOp)):
        raise changed(module, pin, "dropped")
    wanted = [
        b for b in bodies if any(use.operation not in stand_ins for use in _uses_past_layouts(b.results[0]))
    ]
    # A load may be repeated in each layout. Anything else happens once, and its result is converted.
    built: list[TleOp] = []
    for body in wanted or bodies[: kind is not LoadOp]:
        type_ = type_of(body.results[0])
        if kind is LoadOp or not built:
            if body not in in_place or list(type_.shape) != record["shape"]:
                raise changed(module, body, "moved")
            types = [] if kind in _WITHOUT_RESULT else [type_]
            if kind is CumsumOp:
                types.append(_without(type_, values["axis"]))
            built.append(Builder(body).tle(kind, body.operands[1 : 1 + count], types, **values))
        if built[-1].results:
            body.results[0].replace_all_uses_with(_in_layout(body, built[-1].results[0], type_))
    for op in stand_ins:
        if op.parent is not None:
            replace(op, [_in_layout(op, built[0].results[1], type_of(total)) for total in op.results])
    erase_unused(body.results[0] for body in bodies)
    return replace(pin)


def _without(type_: Type, axis: int) -> Type:
    shape = type_.shape[:axis] + type_.shape[axis + 1 :]
    return tensor(shape, type_.element, f"#ttg.slice<{{dim = {axis}, parent = {type_.encoding}}}>")
