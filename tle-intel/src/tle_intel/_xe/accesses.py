"""Ordinary accesses beside block reads and DPAS, once Triton has chosen its own layouts for them.

Triton would pass a guard's ordinary loads and the stores of a result through shared memory, to change
their layout. They take ours instead, whose lanes already run along a row.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

from xdsl.ir import Operation, SSAValue

from tle_intel._blocks.flow import holder, reach
from tle_intel._xe.lower import keeps_places
from tle_intel._xe.ordering import insert_barriers, is_block_read
from tle_intel._xe.threads import relayout
from triton_tle import ir


def _earlier(value: SSAValue) -> Sequence[SSAValue]:
    return holder(value).operands if keeps_places(holder(value)) else ()


def _later(value: SSAValue) -> Sequence[SSAValue]:
    return [use.operation.results[0] for use in value.uses if keeps_places(use.operation)]


def _is_along_rows(module: ir.Module, encoding: str) -> bool:
    return "lane = [[0, " in module.aliases.get(encoding, encoding)


def _adopt(access: Operation, encoding: str) -> Operation:
    build, old = ir.Builder(access), cast(ir.HostOp, access)
    operands = [relayout(build, operand, encoding) for operand in old.operands]
    types = [ir.tensor(type_.shape, type_.element, encoding) for type_ in map(ir.type_of, old.results)]
    new = build.host(old.name, operands, types, old.property_text)
    pairs = zip(new.results, old.results, strict=True)
    ir.replace(old, [relayout(build, result, ir.type_of(before).encoding) for result, before in pairs])
    return new


def adapt_accesses(module: ir.Module) -> None:
    ops = cast(list[ir.HostOp], ir.walk(module.root))
    anchors = (op for op in ops if op.name == "tt.reshape" and op.get("efficient_layout") is not None)
    ours = {ir.type_of(anchor.results[0]).encoding for anchor in anchors}
    guards = {op.parent_op() for op in ops if is_block_read(op)}
    encodings: dict[Operation, str] = {}
    for convert in (op for op in ops if op.name == "ttg.convert_layout"):
        (source,), (result,) = convert.operands, convert.results
        before, after = ir.type_of(source).encoding, ir.type_of(result).encoding
        if after in ours:
            for op in map(holder, reach(source, _earlier)):
                if op.name == "tt.load" and (around := op.parent_op()) in guards and around.name == "scf.if":
                    encodings.setdefault(op, after)
        elif before in ours and _is_along_rows(module, before):
            for use in (use for value in reach(result, _later) for use in value.uses):
                if use.operation.name == "tt.store" and use.index == 1:
                    encodings.setdefault(use.operation, before)
    insert_barriers(module, {_adopt(access, encoding) for access, encoding in encodings.items()})
