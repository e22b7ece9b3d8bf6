"""Speeds up kernels that call `sort` or its kin, whose methods are long chains of short block-wide steps."""

from __future__ import annotations

from triton_tle._ir.attributes import LOOP_ANNOTATION
from triton_tle._ir.builder import Builder, replace
from triton_tle._ir.module import Module, find, loops_around
from triton_tle._ir.ops import scf, tt
from triton_tle._ir.ops.registers import CollectiveOp, CumsumOp, ReduceOp
from triton_tle._ir.types import I32, type_of
from triton_tle._passes.context import Context

_NO_HOISTING = "#llvm.loop_annotation<licm = <disable = true>>"


def note_collectives(module: Module, context: Context) -> None:
    for op in find(module.root, CollectiveOp):
        context.has_collectives = context.metadata["tle_collectives"] = True
        replace(op)


def shorten_reductions(module: Module, context: Context) -> None:
    """Triton reduces a tensor to one value with three barriers, and `tle.reduce` with one.

    Other kernels keep Triton's, since ours takes a few bytes of the arena, which they may not have to spare.
    """
    for op in find(module.root, tt.Reduce) if context.has_collectives else ():
        source, result = type_of(op.operands[0]), type_of(op.results[0])
        combine, *rest = op.body().ops
        kind = combine.name.removeprefix("arith.")
        plain = len(rest) == 1 and set(combine.operands) == set(op.body().args)
        plain = plain and tuple(rest[0].operands) == tuple(combine.results) and kind in ReduceOp.KINDS
        if plain and source.element == "i32" and result.size == 1:
            build = Builder(op)
            (value,) = build.tle(ReduceOp, op.operands, [I32], kind=kind).results
            replace(op, [build.value(tt.Splat.name, [value], result) if result.shape else value])


def keep_work_in_loops(module: Module, context: Context) -> None:
    """The methods' `while` loops mostly run once, so addresses computed ahead would only fill registers.

    `tl.condition(disable_licm=True)` asks for the same, but Triton's canonicaliser drops that attribute.
    """
    for op in find(module.root, CumsumOp) if context.has_collectives else ():
        for loop in loops_around(op):
            if isinstance(loop, scf.While):
                loop.set_attributes({LOOP_ANNOTATION: _NO_HOISTING})
