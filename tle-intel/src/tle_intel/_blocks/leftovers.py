"""Removes the block pointers that nothing uses any more. Triton's own pass aborts on many that merge."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from triton_tle import ir


def _only_forwards(op: Operation) -> bool:
    return op.dialect_name() == "scf" or op.name in ("arith.select", "tt.advance")


def _sources(value: SSAValue) -> Sequence[SSAValue]:
    return ir.holder(value).operands[:1] if ir.holder(value).name == "tt.advance" else ir.incoming(value)


def drop_unused_pointers(module: ir.Module) -> None:
    """Each becomes the integer 0, which Triton then drops with the loop variables that carried it."""
    ops, zero = ir.walk(module.root), ir.type_("i32")
    values = [value for op in ops for value in op.results]
    values += [
        value for op in ops for region in op.regions for block in region.blocks for value in block.args
    ]
    pointers = [value for value in values if ir.type_of(value).is_block_pointer]
    used = (p for p in pointers if any(not _only_forwards(use.operation) for use in p.uses))
    needed = {source for pointer in used for source in ir.reach(pointer, _sources)}
    carried = {slot for pointer in needed for slot in ir.feeding(pointer)}
    for pointer in (p for p in pointers if p not in needed and carried.isdisjoint(ir.feeding(p))):
        for user, index in ir.feeding(pointer):
            user.operands[index] = ir.Builder(user).full(0, zero)
        if ir.feeding(pointer):
            Rewriter.replace_value_with_new_type(pointer, zero)
    for op in reversed(ops):
        if op.name in ("tt.advance", "tt.make_tensor_ptr") and op.results[0] not in needed:
            ir.replace(op)
