"""Aligns the scratch memory of a callee whose tensor cores or copy engine read swizzled buffers.

That hardware swizzles by address, so such a buffer must start at a multiple of up to 1024 bytes. Triton
aligns it within the callee's *frame*, but the frame itself only to 128, after whichever buffer of the caller
precedes it. So the callers' buffers are padded. Should a frame still be misaligned, an assertion fails.
"""

from __future__ import annotations

import dataclasses
import math

from triton_tle._ir.builder import Builder, replace
from triton_tle._ir.module import Module, find, following, function_of, users
from triton_tle._ir.ops import llvm, tt, ttg
from triton_tle._ir.threads import ThreadBuilder
from triton_tle._ir.types import MemDesc, type_
from triton_tle._passes.context import Context

_ALIGNMENT = 1024
#: A swizzle repeats after this many rows.
_ROWS = 8
_MESSAGE = "Triton misaligned the shared memory of this helper; let it be inlined, or move its dots out"


def align_frames(module: Module, context: Context) -> None:
    if len(module.functions) == 1 or not (context.placed or context.staged):
        return
    callers, buffers = set(map(function_of, find(module.root, tt.Call))), find(module.root, ttg.LocalAlloc)
    widths = {
        op: module.encoding(MemDesc.of(op.results[0]).encoding).integer("swizzlingByteWidth")
        for op in buffers
        if function_of(op) is not module.kernel
    }
    if not any(widths.values()):
        return
    for op, width in widths.items():
        if width:
            build = ThreadBuilder(following(op))
            spare = build.arith("andi", build.address_of(op.results[0]), _ROWS * width - 1)
            build.assert_(build.compare("eq", spare, 0), _MESSAGE)
    for op in buffers:
        if function_of(op) in callers:
            _pad(op)


def _pad(buffer: ttg.LocalAlloc) -> None:
    """A ring, or the arena, gains slots until it ends at a multiple of the alignment."""
    buffer.set_properties({"alignment": f"{_ALIGNMENT} : i32"})
    any_slot_count = (ttg.MemDescIndex, ttg.LocalDealloc, llvm.Cast)
    if buffer.operands or not all(isinstance(op, any_slot_count) for op in users(buffer.results[0])):
        return
    old = MemDesc.of(buffer.results[0])
    slots, *sizes = old.shape
    slots += -slots % max(_ALIGNMENT // (math.prod(sizes) * type_(old.element).bytes), 1)
    padded = dataclasses.replace(old, shape=(slots, *sizes)).type
    replace(buffer, [Builder(buffer).value(buffer.name, [], padded, buffer.property_text)])
