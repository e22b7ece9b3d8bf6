"""Takes the buffers that can be staged out of the arena, and turns their accesses into ops on slots."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from itertools import count

from xdsl.ir import SSAValue

from triton_tle._analysis.flow import Flow
from triton_tle._analysis.staging import can_be_slot, slot_type, source_vector, stageable_buffers, stored
from triton_tle._ir import source
from triton_tle._ir.attributes import NUM_STAGES
from triton_tle._ir.builder import Builder, replace
from triton_tle._ir.effects import Effect
from triton_tle._ir.module import Module, find, loops_around, users, walk
from triton_tle._ir.ops import scf, tt
from triton_tle._ir.ops.base import Op
from triton_tle._ir.ops.shared import AccessOp, AllocOp, LoadOp
from triton_tle._ir.ops.staged import ReadSlotOp, StageOp, WriteSlotOp
from triton_tle._ir.ops.tle import TleOp
from triton_tle._ir.types import I32, type_, type_of
from triton_tle._passes.context import Context
from triton_tle._passes.first_element import first_element

#: A staged value takes at most this fraction of shared memory.
_HINT_SHARE = 4


def drop_hints(module: Module, context: Context) -> None:
    """Remove the requests to stage a value that cannot be met, or that Triton's pipeliner meets better."""
    room = context.limits.shared_bytes if context.limits.tiles and not module.is_concurrent else 0
    for op in find(module.root, StageOp):
        slot, loop = type_of(op.input), next(iter(loops_around(op)), None)
        if isinstance(loop, scf.For) and _has_only_hints(inside := walk(loop)):
            # Without a dot, a loop is pipelined only on request.
            if not any(isinstance(other, tt.Dot) or _orders_loads(other) for other in inside):
                loop.set_attributes({NUM_STAGES: loop.get(NUM_STAGES) or "2 : i32"})
        elif can_be_slot(slot) and slot.size * slot.bytes * _HINT_SHARE <= room:
            if context.scopes.of(op) is context.scopes.kernel:
                continue
        replace(op, [op.input])


def _has_only_hints(ops: list[Op]) -> bool:
    return not any(isinstance(op, (tt.Call, TleOp)) and not isinstance(op, StageOp) for op in ops)


def _orders_loads(op: Op) -> bool:
    """Whether a load could give another value if the pipeliner started it before the op, as it would."""
    volatile = isinstance(op, tt.Load) and op.is_volatile
    return volatile or bool(op.effects & (Effect.WRITES_GLOBAL | Effect.SYNCHRONISES | Effect.UNKNOWN))


def stage_buffers(module: Module, context: Context) -> None:
    if not context.limits.tiles or module.is_concurrent:  # There, engines work on the arena itself.
        return
    numbers, stager = count(), _Stager(module, context.vector_bytes)
    for buffer, accesses in list(stageable_buffers(module, context.scopes)):
        stager.buffer(next(numbers), buffer, accesses)
    for hint in find(module.root, StageOp):
        stager.value(next(numbers), hint)


class _Stager:
    def __init__(self, module: Module, vector_bytes: int) -> None:
        self._module, self._vector_bytes = module, vector_bytes

    @cached_property
    def _flow(self) -> Flow:
        return Flow(self._module)

    def _describe(self, op: TleOp, number: int, slots: int, label: str, rounding: str) -> dict[str, object]:
        origin = str(source.position(self._module, op))
        return {"buffer": number, "slots": slots, "label": label, "origin": origin, "rounding": rounding}

    def buffer(self, number: int, buffer: AllocOp, accesses: list[AccessOp]) -> None:
        kind = slot_type(accesses[0])
        size = kind.size * kind.bytes
        values = self._describe(buffer, number, buffer.size // size, buffer.label, buffer.rounding or "")
        # With the buffer at address 0, the first address of an access gives its slot.
        build = Builder(buffer)
        replace(buffer, [build.convert(build.full(0, type_("i64")), type_of(buffer.pointer).element)])
        for op in accesses:
            if op.parent is None:  # An unused load, erased with the last op that took its result.
                continue
            build = Builder(op)
            slot = build.arith("shrui", first_element(build, op.address), size.bit_length() - 1)
            if isinstance(op, LoadOp):
                value = build.tle(ReadSlotOp, [slot], [kind], **values).result
                for user in list(users(op.result)):
                    if isinstance(user, tt.Bitcast) and user.results[0].type == kind:
                        user.results[0].replace_all_uses_with(value)
                replace(op, [build.as_integer(value)])
            else:
                self._write(build, slot, build.convert(stored(op), kind.element), values)
                replace(op)

    def value(self, number: int, hint: StageOp) -> None:
        build, values = Builder(hint), self._describe(hint, number, 1, "staged value", "")
        self._write(build, slot := build.full(0, I32), hint.input, values)
        replace(hint, build.tle(ReadSlotOp, [slot], [type_of(hint.input)], **values).results)

    def _write(self, build: Builder, slot: SSAValue, value: SSAValue, values: Mapping[str, object]) -> None:
        build.tle(
            WriteSlotOp,
            [slot, value],
            [],
            vector=source_vector(value, self._flow, self._vector_bytes),
            **values,
        )
