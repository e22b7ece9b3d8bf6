"""Inlines the helpers that Triton did not.

Before 3.9, a barrier in a callee waits for every warp of the program, which partitions never bring together.
"""

from __future__ import annotations

from collections import Counter
from typing import cast

from triton_tle._ir import syntax
from triton_tle._ir.attributes import WORKER_ATTRIBUTE
from triton_tle._ir.builder import Builder, detach, erase, replace
from triton_tle._ir.cloning import Cloner
from triton_tle._ir.module import Module, find, location
from triton_tle._ir.ops import scf, tt
from triton_tle._ir.ops.partitions import ForkOp
from triton_tle._ir.types import type_of
from triton_tle._passes.context import Context


def copy_helpers(module: Module, context: Context) -> None:
    """Give each call its own function, so that analyses tell apart the buffers and barriers of two calls.

    All will be inlined, so this adds no code.
    """
    functions = module.functions
    if all(function.get(WORKER_ATTRIBUTE) is None for function in functions.values()):
        return
    bodies = {name: Cloner().op(each) for name, each in functions.items() if each.regions[0].blocks}
    calls, pending = Counter[str](), [module.kernel]
    while pending:
        for call in (call for call in find(pending.pop(), tt.Call) if call.callee in bodies):
            name = call.callee
            function = functions[name]
            if calls[name]:
                copy = cast(tt.Function, Cloner().op(bodies[name]))
                symbol = syntax.quote(f"{name}_copy{calls[name]}")
                copy.set_properties({"sym_name": symbol})
                call.set_properties({"callee": f"@{symbol}"})
                Builder(function, location(function)).insert(copy)
                function = copy
            calls[name] += 1
            pending.append(function)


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
