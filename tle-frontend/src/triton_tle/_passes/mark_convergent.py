"""Tells LLVM that all threads must reach a call together, which Triton omits to.

LLVM would otherwise copy the call into both sides of a branch that divides a warp, such as that of a masked
access. The callee's barriers and shuffles would then meet only some of their threads.
"""

from __future__ import annotations

from triton_tle._ir import syntax
from triton_tle._ir.host import Module

#: MLIR copies the first to the LLVM function up to Triton 3.7, and the second from 3.8 on.
_CONVERGENT = {"convergent": "", "llvm.convergent": ""}


def mark_convergent(module: Module) -> None:
    for function in module.functions.values():
        if function is not module.kernel:
            function.attribute_text = syntax.dictionary(syntax.entries(function.attribute_text) | _CONVERGENT)
