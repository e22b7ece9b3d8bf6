"""Gives a module from Triton 3.8 or later the block pointers that earlier releases had."""

from __future__ import annotations

from triton_tle._ir.builder import Builder, replace
from triton_tle._ir.module import Module
from triton_tle._ir.ops import tt
from triton_tle._ir.ops.blocks import BlockLoadOp
from triton_tle._ir.types import type_, type_of
from triton_tle._passes.carriers.unpark import recover

_PADDING = {"": "", "zero": ", padding = 1 : i32", "nan": ", padding = 2 : i32"}


def restore_block_loads(module: Module) -> None:
    """For a module that was built under `keeping_blocks`. Triton cannot read these ops back."""
    for op in recover(module, BlockLoadOp):
        build, block = Builder(op), type_of(op.result)
        pointer = build.value("tt.make_tensor_ptr", op.fields, type_(f"!tt.ptr<{block.data}>"))
        dims = f": {', '.join(map(str, op.checked))}" if op.checked else ""
        properties = f"boundaryCheck = array<i32{dims}>{_PADDING[op.padding]}"
        replace(op, [build.value(tt.Load.name, [pointer], block, properties)])
