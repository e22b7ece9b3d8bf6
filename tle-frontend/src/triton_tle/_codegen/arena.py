"""The arena: one allocation of Triton's own, alive throughout the kernel, that holds every buffer.

Triton's allocator therefore keeps all its scratch memory clear of ours, that of callees included.
"""

from __future__ import annotations

from typing import cast

from xdsl.ir import SSAValue

from triton_tle._codegen.emitter import Thread
from triton_tle._codegen.registry import lowers
from triton_tle._ir.builder import Builder
from triton_tle._ir.module import Module
from triton_tle._ir.ops import ttg
from triton_tle._ir.ops.partitions import BaseOp
from triton_tle._ir.ops.shared import AllocOp
from triton_tle._ir.types import Encoding, MemDesc, Type, type_of
from triton_tle._passes.placement.buffers import arena_bytes

_ROW = 16
#: What Triton itself relies on at the start of shared memory.
_BASE_ALIGNMENT = 1024
#: Shared memory starts at address 0. With this bit, which no access looks at, a local pointer equals neither
#: a null pointer nor a global one.
_NEVER_NULL = 1 << 47


def allocate_arena(thread: Thread, module: Module, placed: list[AllocOp]) -> SSAValue:
    """At the kernel's entry. Return its `i32` address."""
    if not placed:
        return thread.constant(0)
    # A larger alignment than that of shared memory itself is reached at run time, within spare room.
    alignment = max(buffer.alignment for buffer in placed)
    spare = max(alignment - _BASE_ALIGNMENT, 0)
    # Only the first dimension of Triton's buffers may be any number.
    rows = MemDesc((-(-(arena_bytes(placed) + spare) // _ROW), _ROW), "i8", str(Encoding.swizzled(1)))
    memory = thread.value(ttg.LocalAlloc.name, [], rows.type, f"alignment = {alignment - spare} : i32")
    for end in module.kernel.returns:
        Builder(end).opaque(ttg.LocalDealloc.name, [memory], [])
    address = thread.address_of(memory)
    if spare:
        address = thread.arith("andi", thread.arith("addi", address, alignment - 1), -alignment)
    return cast(SSAValue, thread.vendor.announce_arena(thread, address))


@lowers(AllocOp)
def _alloc(thread: Thread, op: AllocOp) -> list[SSAValue]:
    return [_pointer(thread, op, type_of(op.pointer))]


@lowers(BaseOp)
def _base(thread: Thread, op: BaseOp) -> list[SSAValue]:
    return [_pointer(thread, thread.context.buffers[op.buffer], type_of(op.pointer))]


def _pointer(thread: Thread, buffer: AllocOp, kind: Type) -> SSAValue:
    address = thread.constant(0) if buffer.swizzle else thread.address_of_buffer(buffer.id)
    if buffer.observed:
        address = thread.arith("ori", thread.convert(address, "i64"), _NEVER_NULL)
    return thread.convert(address, kind.element)
