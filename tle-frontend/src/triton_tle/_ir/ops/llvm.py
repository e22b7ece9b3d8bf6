"""The ops of MLIR's `llvm` dialect that vendors' passes leave among Triton's. Any other may do anything."""

from __future__ import annotations

from triton_tle._ir.effects import Effect
from triton_tle._ir.ops.base import OpaqueOp, declare, view

declare("llvm.alloca llvm.bitcast llvm.mlir.undef")
declare("llvm.extractelement llvm.extractvalue llvm.insertelement llvm.insertvalue llvm.intr.assume")
declare("llvm.load", Effect.READS_LOCAL)
declare("llvm.store", Effect.WRITES_LOCAL)


@view
class Cast(OpaqueOp):
    """Between a value of Triton's and what it will be lowered to."""

    name, EFFECTS = "builtin.unrealized_conversion_cast", Effect.NONE


@view
class PtrToInt(OpaqueOp):
    name, EFFECTS = "llvm.ptrtoint", Effect.NONE
