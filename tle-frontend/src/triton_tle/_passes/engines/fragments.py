"""Gives each started dot its tensors in the layouts that tensor cores read and write."""

from __future__ import annotations

from xdsl.ir import SSAValue

from triton_tle._analysis.flow import Flow, only_forwards, reach
from triton_tle._ir.builder import Builder, replace
from triton_tle._ir.layout import Layout
from triton_tle._ir.module import (
    Module,
    find,
    following,
    location,
    loops_around,
    unconverted,
    users,
    uses,
    walk,
)
from triton_tle._ir.ops import tt
from triton_tle._ir.ops.engines import DotOp, FactorOp, ReadyOp, WaitDotsOp
from triton_tle._ir.types import type_of
from triton_tle._passes.context import Context
from triton_tle._passes.engines.dots import make_ready
from triton_tle._passes.engines.uses import ROWS
from triton_tle._passes.layouts import read_layouts

#: Of a group's four warps, each has 16 rows. A lane has one of the first 8 and the one 8 further.
_WARPS, _LANE_ROWS, _LOWER = ((16, 0), (32, 0)), ((1, 0), (2, 0), (4, 0)), (8, 0)


def _steps(first: int, end: int) -> list[int]:
    return [first << power for power in range(max(end // first, 1).bit_length() - 1)]


def _fragment(shape: tuple[int, ...], run: int, groups: tuple[tuple[int, ...], ...]) -> Layout:
    """Four lanes share a row, each with `run` neighbours at a time. `groups` are the other warps' bases."""
    registers = [
        *((0, step) for step in _steps(1, run)),
        _LOWER,
        *((0, step) for step in _steps(4 * run, shape[1])),
    ]
    registers += [(step, 0) for step in _steps(ROWS, shape[0]) if (step, 0) not in groups]
    return Layout(shape, tuple(registers), ((0, run), (0, 2 * run), *_LANE_ROWS), _WARPS + groups)


def _suits(layout: Layout) -> bool:
    model = _fragment(layout.shape, 2, ())
    return (layout.lanes, layout.warps[:2]) == (model.lanes, _WARPS) and {(0, 1), _LOWER} <= set(
        layout.registers
    )


def arrange_dots(module: Module, context: Context) -> None:
    """No op may read a running dot's registers, so a dot whose result changes layout is awaited at once."""
    factor, flow = None, Flow(module)
    for op in walk(module.root):
        if isinstance(op, FactorOp):
            factor = op
        elif isinstance(op, DotOp):
            layout = context.layouts.of(op, type_of(op.sums))
            if not _suits(layout):
                op, layout = _in_own_layout(op, len(layout.warps) - len(_WARPS))
            if factor:
                value, groups = unconverted(factor.value), tuple((rows, 0) for rows, _ in layout.warps[2:])
                wanted = _fragment(type_of(value).shape, 4 // type_of(value).bytes, groups)
                # A factor that a loop does not change is rearranged once, before it.
                loops = (loop for loop in reversed(loops_around(op)) if not loop.is_ancestor(value.owner))
                build = Builder(next(loops, op), location(op))
                value = build.in_layout(value, wanted.encoding)
                if type_of(value).element.startswith("f8"):  # LLVM has no such types.
                    value = build.value(tt.Bitcast.name, [value], type_of(value).of("i8"))
                op.operands = [*op.operands, value]
                replace(factor)
                factor = None
            if not _stays_in_place(op.result, flow):
                build = Builder(following(op), location(op))
                build.tle(WaitDotsOp, [], [], pendings=0, buffers=op.buffers)
                make_ready(build, op.result)
    if find(module.root, DotOp):
        _narrow_at_once(module)
        read_layouts(module, context)


def _narrow_at_once(module: Module) -> None:
    """Pin sums that are cast to 16 bits, in pairs, where the cast stands.

    Otherwise `ptxas` delays the cast until the pairs are needed. If the next dot is running in those
    registers by then, it makes every dot of the kernel synchronous.
    """
    for ready in find(module.root, ReadyOp):
        for op in list(users(ready.result)):
            if op.name == "arith.truncf" and type_of(op.results[0]).bits == 16:
                make_ready(Builder(following(op), location(op)), op.results[0])


def _in_own_layout(op: DotOp, group_bits: int) -> tuple[DotOp, Layout]:
    build, kind = Builder(op), type_of(op.sums)
    rows = [*_steps(ROWS, kind.shape[0]), *[0] * group_bits][:group_bits]
    layout = _fragment(kind.shape, 2, tuple((step, 0) for step in rows))
    sums = build.in_layout(op.sums, layout.encoding)
    dot = build.tle(DotOp, [op.left, op.right, sums], [type_of(sums)], **op.values())
    replace(op, [build.in_layout(dot.result, kind.encoding)])
    return dot, layout


def _stays_in_place(sums: SSAValue, flow: Flow) -> bool:
    takers = (op for value in reach(sums, lambda value: flow.targets.get(value, ())) for op, _ in uses(value))
    return all(isinstance(op, (DotOp, ReadyOp)) or only_forwards(op) for op in takers)
