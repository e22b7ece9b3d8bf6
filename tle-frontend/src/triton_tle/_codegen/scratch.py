"""Gives a buffer of its own to each op whose warps must exchange values."""

from __future__ import annotations

from triton_tle._codegen.registry import SCRATCH_BYTES
from triton_tle._ir.builder import Builder
from triton_tle._ir.module import Module, find
from triton_tle._ir.ops.tle import ExchangingOp
from triton_tle._passes.context import Context
from triton_tle._passes.placement.buffers import allocate_scratch, unused_ids


def reserve_scratch(module: Module, context: Context) -> None:
    ids = unused_ids(module)
    for op in find(module.root, ExchangingOp):
        if type(op) in SCRATCH_BYTES and (size := SCRATCH_BYTES[type(op)](op, context.layouts)):
            op.scratch = number = next(ids)
            allocate_scratch(Builder(op), number, size, f"scratch of {op.name}")
