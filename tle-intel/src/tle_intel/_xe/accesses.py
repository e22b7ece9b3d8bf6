"""Ordinary accesses beside block reads and DPAS, once Triton has chosen its own layouts for them.

Triton would pass a guard's ordinary loads and the stores of a result through shared memory, to change
their layout. They take ours instead, whose lanes already run along a row.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import cast

from xdsl.ir import Operation, SSAValue

from tle_intel._xe.ordering import insert_barriers, is_block_read
from tle_intel._xe.threads import is_anchor
from triton_tle import ir


def _later(value: SSAValue) -> Sequence[SSAValue]:
    return [use.operation.results[0] for use in value.uses if ir.is_elementwise(use.operation)]


def _is_along_rows(encoding: ir.Encoding) -> bool:
    """Whether neighbouring lanes hold elements of one row."""
    return "lane" in encoding.fields and encoding.bases("lane")[0][0] == 0


def _adopt(access: Operation, encoding: str) -> Operation:
    build, old = ir.Builder(access), cast(ir.HostOp, access)
    operands = [build.in_layout(operand, encoding) for operand in old.operands]
    types = [type_.encoded(encoding) for type_ in map(ir.type_of, old.results)]
    new = build.host(old.name, operands, types, old.property_text)
    pairs = zip(new.results, old.results, strict=True)
    ir.replace(old, [build.in_layout(result, ir.type_of(before).encoding) for result, before in pairs])
    return new


def _fallbacks(branch: ir.Op) -> Iterator[tuple[Operation, str]]:
    """The loads on the other side of a guard, each with the layout of the read that it stands in for."""
    reads = [ir.type_of(op.results[0]) for op in branch.body().ops if is_anchor(op)]
    for load in (op for op in branch.regions[1].ops if op.name == "tt.load"):
        loaded = ir.type_of(load.results[0])
        if matches := [read for read in reads if (read.shape, read.bits) == (loaded.shape, loaded.bits)]:
            reads.remove(matches[0])
            yield load, matches[0].encoding


def adapt_accesses(module: ir.Module) -> None:
    ops = ir.walk(module.root)
    ours = {ir.type_of(op.results[0]).encoding for op in ops if is_anchor(op)}
    encodings: dict[Operation, str] = {}
    for op in ops:
        if op.name == "scf.if" and op.regions[1].blocks and any(map(is_block_read, op.body().ops)):
            encodings.update(_fallbacks(op))
        elif op.name == "ttg.convert_layout":
            before = ir.type_of(op.operands[0]).encoding
            if before in ours and _is_along_rows(module.encoding(before)):
                uses = (use for value in ir.reach(op.results[0], _later) for use in value.uses)
                encodings |= {
                    u.operation: before for u in uses if u.operation.name == "tt.store" and u.index == 1
                }
    moved = {_adopt(access, encoding) for access, encoding in encodings.items()}
    insert_barriers(module, {op for op in moved if op.name == "tt.store"})
