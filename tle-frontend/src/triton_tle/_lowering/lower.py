"""Replaces every `tle` op with Triton's ops and the vendor's instructions."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import SSAValue

from triton_tle._analysis.flow import only_forwards
from triton_tle._ir import syntax
from triton_tle._ir.builder import replace
from triton_tle._ir.dialect import AllocOp, AtomicOp, BarrierOp, CumsumOp, LoadOp, StoreOp, TleOp, TmemOp
from triton_tle._ir.host import HostOp, Module, type_of, walk
from triton_tle._lowering.accesses import lower_atomic, lower_load, lower_store
from triton_tle._lowering.arena import Arena
from triton_tle._lowering.scan import lower_cumsum
from triton_tle._lowering.tensor_memory import lower_tensor_memory
from triton_tle._lowering.threads import Target, Thread
from triton_tle._passes.place_buffers import arena_bytes

#: Shared memory starts at address 0. With this bit, which no access looks at, a local pointer equals neither
#: a null pointer nor a global one.
_NEVER_NULL = 1 << 47


def lower(module: Module, target: Target, placed: list[AllocOp]) -> None:
    alignment = max((buffer["alignment"] for buffer in placed), default=1)
    arena = Arena(module, target, arena_bytes(placed), alignment)
    offsets = {buffer["id"]: buffer["offset"] for buffer in placed}
    for op in [op for op in walk(module.root) if isinstance(op, TleOp)]:
        if op.parent is None:
            continue
        thread = Thread(op, target)
        buffer = op["id"] if isinstance(op, AllocOp) else op["scratch"]
        address = None if buffer is None else thread.arith("addi", arena.address(op), offsets.get(buffer, 0))
        results = [value for value in _lower(thread, op, address) if value is not None]
        results = [_forwardable(thread, new, old) for new, old in zip(results, op.results, strict=False)]
        if op["hints"] and results and isinstance(results[0].owner, HostOp):
            owner = results[0].owner
            owner.attribute_text = syntax.dictionary(
                syntax.entries(owner.attribute_text) | syntax.entries(op["hints"])
            )
        replace(op, results)


def _forwardable(thread: Thread, new: SSAValue, old: SSAValue) -> SSAValue:
    """`new`, behind an op of Triton's that does nothing, if a loop or a branch takes it on.

    From 3.7, the AMD backend would cancel our cast against its own before its axis analysis, which then
    aborts on joining a struct with a matrix. LLVM removes the op.
    """
    type_ = type_of(new)
    if len(type_.shape) < 2 or not any(only_forwards(use.operation) for use in old.uses):
        return new
    bits = thread.as_integer(new)
    zero = thread.op("llvm.freeze", [thread.constant(0, type_of(bits).element)], type_of(bits).element)
    return thread.convert(
        thread.arith("xori", bits, thread.value("tt.splat", [zero], type_of(bits))), type_.element
    )


def _lower(thread: Thread, op: TleOp, address: SSAValue | None) -> Sequence[SSAValue | None]:
    match op:
        case AllocOp() if address:
            if op["observed"]:
                address = thread.arith("ori", thread.convert(address, "i64"), _NEVER_NULL)
            return [thread.convert(address, type_of(op.pointer).element)]
        case LoadOp():
            return [lower_load(thread, op)]
        case AtomicOp():
            return [lower_atomic(thread, op, address)]
        case CumsumOp():
            return lower_cumsum(thread, op, address)
        case TmemOp():
            return lower_tensor_memory(thread, op, address)
        case StoreOp():
            lower_store(thread, op)
        case BarrierOp():
            thread.barrier()
        case _:
            raise NotImplementedError(f"{op.name} should have been expanded before layouts were chosen")
    return []
