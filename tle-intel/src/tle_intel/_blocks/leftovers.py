"""Removes the block pointers that nothing uses any more. Triton's own pass aborts on many that merge."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import SSAValue
from xdsl.rewriter import Rewriter

from tle_intel._blocks.flow import holder, incoming, reach, slots
from triton_tle import ir

_FORWARDING = ("scf.", "arith.select", "tt.advance")


def _sources(value: SSAValue) -> Sequence[SSAValue]:
    return holder(value).operands[:1] if holder(value).name == "tt.advance" else incoming(value)


def drop_unused_pointers(module: ir.Module) -> None:
    """Each becomes the integer 0, which Triton then drops with the loop variables that carried it."""
    ops, zero = ir.walk(module.root), ir.type_("i32")
    values = [value for op in ops for value in op.results]
    values += [
        value for op in ops for region in op.regions for block in region.blocks for value in block.args
    ]
    pointers = [value for value in values if ir.type_of(value).data.startswith("!tt.ptr<tensor")]
    used = (p for p in pointers if any(not use.operation.name.startswith(_FORWARDING) for use in p.uses))
    needed = {source for pointer in used for source in reach(pointer, _sources)}
    carried = {slot for pointer in needed for slot in slots(pointer)}
    for pointer in (p for p in pointers if p not in needed and carried.isdisjoint(slots(p))):
        for user, index in slots(pointer):
            user.operands[index] = ir.Builder(user).full(0, zero)
        if slots(pointer):
            Rewriter.replace_value_with_new_type(pointer, zero)
    for op in reversed(ops):
        if op.name in ("tt.advance", "tt.make_tensor_ptr") and op.results[0] not in needed:
            ir.replace(op)
