"""Takes the accesses of tiles out of the `tle` dialect, and disguises them for Triton's layout passes.

Each has a *pin*, an impure call that holds its slot and its place. A read looks like a global load, so that
Triton prepares a dot on it as on any operand from memory. A write ends in an assertion about its value.
"""

from __future__ import annotations

import json
from itertools import count
from typing import Any

from xdsl.ir import Operation, SSAValue

from triton_tle._analysis import strides, tiles
from triton_tle._analysis.flow import LOOPS, Flow
from triton_tle._ir import source, syntax
from triton_tle._ir.builder import Builder, replace
from triton_tle._ir.dialect import LoadOp, StageOp, TleOp
from triton_tle._ir.host import (
    HostOp,
    Module,
    Type,
    ancestors,
    constant,
    function_of,
    producer,
    type_,
    type_of,
    walk,
)

READ, WRITE, BODY, KEEP = "tile.read", "tile.write", "tile.body", "tile.keep"
_I32 = type_("i32")
#: A hint takes at most this fraction of shared memory.
_HINT_SHARE = 4
_ORDERING = ("store", "scatter", "descriptor_reduce", "atomic", "barrier")


def drop_hints(module: Module, shared_bytes: int) -> None:
    """Remove the requests to stage a value that cannot be met, or that Triton's pipeliner meets better."""
    for op in walk(module.root):
        if not isinstance(op, StageOp):
            continue
        tile, loop = type_of(op.input), next((o for o in ancestors(op) if o.name in LOOPS), None)
        if isinstance(loop, HostOp) and loop.name == "scf.for" and _only_hints(inside := walk(loop)):
            # Without a dot, a loop is pipelined only on request.
            if not any(other.name == "tt.dot" or _orders_loads(other) for other in inside):
                attributes = {"tt.num_stages": "2 : i32"} | syntax.entries(loop.attribute_text)
                loop.attribute_text = syntax.dictionary(attributes)
        elif tiles.can_be_tile(tile) and tile.size * tile.bytes * _HINT_SHARE <= shared_bytes:
            if function_of(op) is module.kernel:
                continue
        replace(op, [op.input])


def _only_hints(ops: list[Operation]) -> bool:
    return not any(
        op.name == "tt.call" or (isinstance(op, TleOp) and not isinstance(op, StageOp)) for op in ops
    )


def _orders_loads(op: Operation) -> bool:
    """Whether a load could give another value if the pipeliner started it before the op, as it would."""
    return isinstance(op, HostOp) and (
        any(word in op.name for word in _ORDERING)
        or op.get("pure") == "false"
        or op.get("isVolatile") == "true"
    )


def park_tiles(module: Module, vector_bytes: int) -> None:
    numbers, flow = count(), Flow(module)
    for buffer, accesses in list(tiles.tiled_buffers(module)):
        tile = tiles.tile_type(accesses[0])
        size = tile.size * tile.bytes
        record = _record(module, buffer, next(numbers), tile, buffer["size"] // size, buffer["label"])
        build = Builder(buffer)
        replace(buffer, [build.convert(build.full(0, type_("i64")), type_of(buffer.pointer).element)])
        for op in accesses:
            build = Builder(op)
            slot = build.arith("shrui", _first(build, op.address), size.bit_length() - 1)
            if not isinstance(op, LoadOp):
                _write(build, record, slot, build.convert(tiles.stored(op), tile.element), flow, vector_bytes)
                replace(op)
            elif op.parent is not None:
                value = _read(build, record, slot, tile, vector_bytes)
                for use in [use for use in op.result.uses if use.operation.name == "tt.bitcast"]:
                    if use.operation.results[0].type == tile:
                        use.operation.results[0].replace_all_uses_with(value)
                replace(op, [build.as_integer(value)])
    for hint in walk(module.root):
        if isinstance(hint, StageOp):
            build, tile = Builder(hint), type_of(hint.input)
            record, slot = _record(module, hint, next(numbers), tile, 1, "staged value"), build.full(0, _I32)
            _write(build, record, slot, hint.input, flow, vector_bytes)
            replace(hint, [_read(build, record, slot, tile, vector_bytes)])


def _record(module: Module, op: TleOp, number: int, tile: Type, slots: int, name: str) -> dict[str, Any]:
    where = str(source.position(module, op))
    described = {"name": name, "location": where, "rounding": op["rounding"] or ""}
    return {"id": number, "type": tile.data, "slots": slots, "described": described}


def _first(build: Builder, value: SSAValue) -> SSAValue:
    """The first element of a tensor that is built from scalars, as a scalar."""
    scalar = type_(type_of(value).element)
    if not type_of(value).shape:
        return value
    if (number := constant(value)) is not None:
        return build.full(number, scalar)
    if op := producer(value, "tt.make_range"):
        return build.full(op.integers("start")[0], scalar)
    operands = [_first(build, operand) for operand in value.owner.operands]  # type: ignore[union-attr]
    op = producer(value, *tiles.ARITHMETIC)
    return build.value(op.name, operands, scalar) if op else operands[0]


def _pin(build: Builder, symbol: str, record: dict[str, Any], slot: SSAValue, tile: Type) -> SSAValue:
    return build.reshaped(
        "tt.splat", build.extern(symbol, [slot], _I32, False, json.dumps(record)), tile.shape
    )


def _read(build: Builder, record: dict[str, Any], slot: SSAValue, tile: Type, vector_bytes: int) -> SSAValue:
    pin = _pin(build, READ, record, slot, tile)
    pointers = build.extern(BODY, [pin], tile.of(f"!tt.ptr<{tile.element}>"), True)
    rows, kind = [1] * (len(tile.shape) - 1), f"tensor<{len(tile.shape)}xi32>"
    pointers.owner.attribute_text = (  # type: ignore[union-attr]
        f"tt.contiguity = dense<{[*rows, tile.shape[-1]]}> : {kind}, "
        f"tt.divisibility = dense<{vector_bytes}> : {kind}"
    )
    return build.value("tt.load", [pointers], tile, "operandSegmentSizes = array<i32: 1, 0, 0>")


def _write(
    build: Builder, record: dict[str, Any], slot: SSAValue, value: SSAValue, flow: Flow, vector_bytes: int
) -> None:
    tile = type_of(value)
    pin = _pin(build, WRITE, record | {"vector": _source_vector(value, flow, vector_bytes)}, slot, tile)
    body = build.extern(BODY, [pin, value], tile.of("i1"), True)
    build.host("tt.assert", [body], [], f"message = {syntax.quote(KEEP)}")


def _source_vector(value: SSAValue, flow: Flow, vector_bytes: int) -> int:
    """If `value` is loaded: how many elements of a row are adjacent, aligned and under one mask."""
    load = producer(value, "tt.load")
    if load is None or not type_of(load.operands[0]).shape:
        return 0
    known, width = strides.analyse(load.operands[:2], flow), type_of(value).bytes
    row, *mask = (known[operand].axes[-1] for operand in load.operands[:2])
    if row.stride != width:
        return 0
    return min(row.run, row.start // width, vector_bytes // width, *(axis.constancy for axis in mask))
