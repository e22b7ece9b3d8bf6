"""What tools, and Triton's later stages, learn from a kernel's metadata."""

from __future__ import annotations

from collections import defaultdict

from triton_tle._analysis.liveness import allocations
from triton_tle._ir import source
from triton_tle._ir.module import Module, find
from triton_tle._ir.ops import tt
from triton_tle._ir.ops.shared import AccessOp, BarrierOp, LoadOp, StoreOp
from triton_tle._ir.ops.signals import CELL_BYTES, InitBarriersOp, NamedBarrierOp
from triton_tle._ir.ops.tle import TleOp
from triton_tle._ir.reasons import Reason
from triton_tle._passes.context import Context

_LIBRARY_PREFIX = "__tle_"
#: In the order of a pipe's cells.
_ROLES = ("full", "empty", "drained")


def warn_of_threads(module: Module, context: Context) -> None:
    most, scope = context.limits.launch_threads, context.scopes.kernel
    if most is not None and scope.threads > most:
        context.warn(
            source.position(module, module.kernel),
            f"this kernel has {scope.threads} threads, and its GPU's runtime is known to launch only {most}; "
            f"if the launch fails with OutOfResources, use num_warps={most // scope.lanes}",
        )


def describe_kernel(module: Module, context: Context) -> None:
    ops = find(module.root, TleOp)
    numbers = {buffer.id: number for number, buffer in enumerate(context.placed)}
    touched: dict[str, set[int]] = defaultdict(set)
    for op in ops:
        if buffers := op.touched_buffers():
            touched[str(next(source.positions(module, op), ""))].update(numbers[buffer] for buffer in buffers)
    vectors = dict.fromkeys(
        (
            op.name.replace("tle.", "remote " if op.remote else ""),
            _bytes_at_once(op, context),
            str(source.position(module, op)),
        )
        for op in ops
        if isinstance(op, AccessOp)
    )
    for op in ops:
        reason = _why_scalar(op, context) if isinstance(op, (LoadOp, StoreOp)) else None
        if reason and not source.is_in_library(module, op):
            what = f"this {op.name.removeprefix('tle.')} moves one element at a time"
            context.note_slow(what, source.position(module, op), reason, asked=False)
    context.metadata.setdefault("tle_warnings", [])
    context.metadata.setdefault("tle_slow_paths", [])
    context.metadata.update(
        tle_buffers=[
            {"name": buffer.label, "offset": buffer.offset, "size": buffer.size, "sync": buffer.sync}
            | {"location": str(source.position(module, buffer)), "rounding": buffer.rounding or ""}
            | ({"remote": True} if buffer.remote else {})
            | (
                {"swizzle": dict(zip(("bytes", "rows", "pitch"), buffer.swizzle, strict=True))}
                if buffer.swizzle
                else {}
            )
            for buffer in context.placed
        ],
        # Which of the buffers each position in the source may touch.
        tle_accesses={position: sorted(buffers) for position, buffers in touched.items()},
        tle_barriers=[op.values() for op in ops if isinstance(op, BarrierOp) and op.after],
        tle_vectors=[dict(zip(("access", "bytes", "location"), row, strict=True)) for row in vectors],
    )


def describe_signals(module: Module, context: Context) -> None:
    numbers = {buffer.id: number for number, buffer in enumerate(context.placed)}
    buffers, pipes = allocations(module), list(context.pipes)
    arrays = []
    for op in find(module.root, InitBarriersOp):
        buffer, pipe = buffers[op.buffers[0]], context.pipes.get(op.buffers[0])
        first = _ROLES.index(op.role) * pipe.capacity if pipe else 0
        arrays.append(
            {"name": pipe.name if pipe else buffer.label, "offset": buffer.offset + first * CELL_BYTES}
            | {"count": op.count, "arrivals": op.arrivals, "role": op.role, "ready": bool(op.ready)}
            | {"pipe": pipes.index(buffer.id) if pipe else None, "location": str(source.position(module, op))}
        )
    named = {op.number: (op, buffers[op.buffers[0]]) for op in find(module.root, NamedBarrierOp)}
    context.metadata.setdefault("tle_engines", [])
    context.metadata.update(
        tle_signals=arrays,
        tle_named_barriers=[
            {"name": f"{buffer.label}[{op.slot}]" if buffer.size > CELL_BYTES else buffer.label, "id": number}
            | {"threads": op.threads, "location": str(source.position(module, buffer))}
            for number, (op, buffer) in named.items()
        ],
        tle_pipes=[
            {"name": pipe.name, "capacity": pipe.capacity, "readers": pipe.readers, "one_shot": pipe.one_shot}
            | {
                "fields": {
                    name: [numbers[n] for n in ids if n in numbers] for name, ids in pipe.fields.items()
                }
            }
            | {"location": str(pipe.position)}
            for pipe in context.pipes.values()
        ],
    )


def _bytes_at_once(op: AccessOp, context: Context) -> int:
    registers, _ = context.layouts.of(op, op.data_type).widest(
        op.preferred_vector(context.vector_bytes) or ()
    )
    return len(registers) * op.data_type.bytes


def _why_scalar(op: AccessOp, context: Context) -> Reason | None:
    """For an access of which each thread has several elements, and moves them one by one."""
    kind = op.data_type
    if kind.size <= context.scopes.of(op).threads or kind.bytes >= context.vector_bytes:
        return None
    if max(op.vector or (1,)) == 1:
        return Reason(
            "its addresses are not provably adjacent and aligned",
            "if they are, say so with tl.max_contiguous and tl.multiple_of, or pad the rows to 16 bytes",
        )
    if _bytes_at_once(op, context) == kind.bytes:
        return Reason(
            "the layout that Triton chose gives adjacent elements to different threads",
            "make the global accesses of the same values contiguous and aligned along the buffer's rows",
        )
    return None


def list_library_calls(module: Module, context: Context) -> None:
    """Note a line that needs each function of the device library, for a plugin that turns out to lack it."""
    calls = {op.symbol: op for op in reversed(find(module.root, tt.Extern))}
    context.calls = {
        symbol: str(source.position(module, op))
        for symbol, op in calls.items()
        if symbol.startswith(_LIBRARY_PREFIX)
    }
