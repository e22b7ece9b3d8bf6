"""Makes calls to functions that are not inlined safe, beside TLE's shared memory and under LLVM."""

from __future__ import annotations

from triton_tle._ir.attributes import ALLOCATION_OFFSET
from triton_tle._ir.builder import Builder
from triton_tle._ir.effects import Trait
from triton_tle._ir.module import Module, find, following, function_of, walk
from triton_tle._ir.ops import tt
from triton_tle._passes.context import Context

#: MLIR copies the first to the LLVM function up to Triton 3.7, and the second from 3.8 on.
_CONVERGENT = {"convergent": "", "llvm.convergent": ""}


def isolate_calls(module: Module, context: Context) -> None:
    """Our buffers move a callee's scratch memory from byte 0, yet some Tritons order it as if it were there.

    So a call that may use scratch memory gets a barrier on each side.
    """
    functions = module.functions
    if len(functions) == 1 or not (context.placed or context.staged):
        return
    calls = find(module.root, tt.Call)
    # Triton reserves room for a callee, but starts it there only if the *caller* has an offset too.
    # Its allocator overwrites the offsets of the calls.
    for op in {*calls, *map(function_of, calls)}:
        op.set_attributes({ALLOCATION_OFFSET: "0 : i32"})
    for call in calls:
        if not all(Trait.NO_SCRATCH in op.TRAITS for op in walk(functions[call.callee])):
            for anchor in (call, following(call)):
                context.scopes.of(call).barrier(Builder(anchor))


def mark_convergent(module: Module, context: Context) -> None:
    """Tell LLVM that all threads must reach a call together, which Triton omits to.

    LLVM would otherwise copy the call into both sides of a branch that divides a warp, such as that of a
    masked access. The callee's barriers and shuffles would then meet only some of their threads.
    """
    kernel = module.kernel
    for function in module.functions.values():
        if function is not kernel:
            function.set_attributes(_CONVERGENT)
