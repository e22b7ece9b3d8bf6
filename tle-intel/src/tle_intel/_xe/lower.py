"""Lowers block reads and dots together, so that a block is read straight into the registers DPAS wants."""

from __future__ import annotations

from collections.abc import Iterator
from typing import cast

from xdsl.ir import Operation, SSAValue

from tle_intel._blocks.fields import resolve_arguments
from tle_intel._blocks.remarks import Remark
from tle_intel._xe.dots import is_dpas, lower_dot, plan
from tle_intel._xe.reads import BlockReadOp, Wish, lower_read
from tle_intel._xe.threads import anchored
from triton_tle import ir

#: These would have Triton reorder ops whose effects it cannot see.
_SCHEDULING = ("tt.num_stages", "tt.flatten", "tt.warp_specialize")


def _makers(value: SSAValue) -> Iterator[tuple[Operation, bool]]:
    """The ops whose results become `value` element by element, and whether they are transposed on the way."""
    pending, seen = [(value, False)], set()
    while pending:
        value, turned = step = pending.pop()
        if step in seen or len(ir.type_of(value).shape) != 2:
            continue
        seen.add(step)
        op = ir.holder(value)
        if ir.is_elementwise(op) or op.name == "tt.trans":
            turned ^= op.name == "tt.trans" and cast(ir.HostOp, op).integers("order") == [1, 0]
            pending += [(operand, turned) for operand in op.operands]
        elif sources := ir.incoming(value):
            pending += [(source, turned) for source in sources]
        else:
            yield op, turned


def _guarded_results(read: Operation) -> list[SSAValue]:
    """Those of the branch around it that are its block, or else the same block from ordinary loads."""
    branch = cast(Operation, read.parent_op())
    results = branch.results if branch.name == "scf.if" else ()
    return [result for result in results if (read, False) in _makers(ir.incoming(result)[0])]


def _impose(result: SSAValue, encoding: str) -> None:
    """Or the layout that Triton picks for the ordinary loads might spread in place of the read's."""
    build, uses = ir.Builder(cast(Operation, ir.holder(result).next_op)), list(result.uses)
    value = build.in_layout(anchored(build, build.in_layout(result, encoding)), ir.type_of(result).encoding)
    for use in uses:
        use.operation.operands[use.index] = value


def lower(module: ir.Module, groups: int, remarks: list[Remark]) -> None:
    """For a module whose tensors have just been given Triton's default layouts."""
    resolve_arguments(module)
    ir.recover(module, BlockReadOp)
    ops = ir.walk(module.root)
    factors = {dot: [list(_makers(factor)) for factor in dot.operands[:2]] for dot in ops if is_dpas(dot)}
    # Where one product is the next one's A, whole rows in each sub-group let it stay in its registers.
    chained = any(op in factors for left, _ in factors.values() for op, _ in left)
    plans, wishes = {}, dict[Operation, Wish]()
    for dot, (left, right) in factors.items():
        column_major = any(op["column_major"] != turned for op, turned in left if isinstance(op, BlockReadOp))
        plans[dot] = shares = plan(dot, groups, column_major, rows_first=chained)
        for op, turned in left:
            wishes.setdefault(op, Wish(shares.a.turned(turned), "plain"))
        for op, turned in right:
            wishes.setdefault(op, Wish(shares.b.turned(turned), "vnni"))
    for op in ops:
        if isinstance(op, BlockReadOp):
            guarded = _guarded_results(op)
            share, remarks[op["remark"]]["tiles"] = lower_read(op, wishes.get(op), groups)
            for result in guarded:
                _impose(result, share.encoding)
        elif op in plans:
            lower_dot(op, plans[op])
        elif isinstance(op, ir.HostOp) and op.name == "scf.for":
            op.set_attributes(dict.fromkeys(_SCHEDULING))
