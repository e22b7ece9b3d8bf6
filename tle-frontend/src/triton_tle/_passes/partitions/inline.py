"""Inlines the helpers that Triton did not.

Before 3.9, a barrier in a callee waits for every warp of the program, which partitions never bring together.
"""

from __future__ import annotations

from triton_tle._ir.attributes import WORKER_ATTRIBUTE
from triton_tle._ir.builder import Builder, detach, erase, replace
from triton_tle._ir.cloning import Cloner
from triton_tle._ir.module import Module, find, location
from triton_tle._ir.ops import scf, tt
from triton_tle._ir.ops.partitions import ForkOp
from triton_tle._ir.types import type_of
from triton_tle._passes.context import Context


def inline_helpers(module: Module, context: Context) -> None:
    if not find(module.root, ForkOp):
        return
    functions = module.functions
    helpers = {
        name: function
        for name, function in functions.items()
        if function is not module.kernel and function.get(WORKER_ATTRIBUTE) is None
    }
    for function in (function for name, function in functions.items() if name not in helpers):
        while calls := [call for call in find(function, tt.Call) if call.callee in helpers]:
            for call in calls:
                _inline(call, helpers[call.callee])
    for function in helpers.values():
        erase(function)


def _inline(call: tt.Call, callee: tt.Function) -> None:
    build, body = Builder(call), Cloner().region(callee.regions[0], call.operands)
    if len(body.blocks) == 1:
        *ops, end = body.block.ops
        for op in ops:
            detach(op)
            Builder(call, location(op)).insert(op)
        results = list(end.operands)
        erase(end)
    else:
        inlined = build.opaque(scf.Execute.name, [], list(map(type_of, call.results)), regions=[body])
        for end in find(inlined, tt.Return):
            Builder(end).opaque(scf.Yield.name, end.operands, [])
            erase(end)
        results = list(inlined.results)
    replace(call, results)
