"""Takes the buffers that can be staged out of the arena, and turns their accesses into ops on slots."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from itertools import count
from typing import cast

from xdsl.ir import SSAValue

from triton_tle._analysis.flow import Flow
from triton_tle._analysis.slots import filled_elements, first_address, part_corner, slot_type, stored
from triton_tle._analysis.source_rows import source_pieces
from triton_tle._analysis.staging import Candidate, candidates, is_copy, is_loaded
from triton_tle._ir import source
from triton_tle._ir.builder import Builder, replace
from triton_tle._ir.module import Module, before, find, users
from triton_tle._ir.ops import tt
from triton_tle._ir.ops.base import OpaqueOp
from triton_tle._ir.ops.shared import AccessOp, LoadOp
from triton_tle._ir.ops.staged import ReadSlotOp, StageOp, WriteSlotOp
from triton_tle._ir.ops.tle import TleOp
from triton_tle._ir.reasons import Reason
from triton_tle._ir.types import I32, Type, type_, type_of
from triton_tle._passes.carriers.constants import repeat_as
from triton_tle._passes.context import Context
from triton_tle._passes.first_element import first_element


def stage_buffers(module: Module, context: Context) -> None:
    if module.is_concurrent:  # There, engines work on the arena itself.
        return
    numbers, stager = count(), _Stager(module, context.vector_bytes)
    for candidate in list(candidates(module, context.scopes, context.limits)):
        if candidate.obstacle:
            _note_unstaged(module, context, candidate, candidate.obstacle)
        else:
            stager.buffer(next(numbers), candidate)
    for hint in find(module.root, StageOp):
        stager.value(next(numbers), hint)


def _note_unstaged(module: Module, context: Context, candidate: Candidate, reason: Reason) -> None:
    """At a copy that asked for stages, if there is one, and else at the buffer."""
    copies = [source.position(module, op) for op in candidate.accesses if is_copy(op)]
    asked = next((at for at in copies if at in context.requests), None)
    loss = "its copies are synchronous" if copies else "dots and descriptors read a copy of it"
    what = f"{candidate.buffer.label} is not staged, so {loss}"
    context.note_slow(what, asked or source.position(module, candidate.buffer), reason, asked is not None)


class _Stager:
    def __init__(self, module: Module, vector_bytes: int) -> None:
        self._module, self._vector_bytes = module, vector_bytes

    @cached_property
    def _flow(self) -> Flow:
        return Flow(self._module)

    def _describe(self, op: TleOp, number: int, slots: int, label: str, rounding: str) -> dict[str, object]:
        origin = str(source.position(self._module, op))
        return {"buffer": number, "slots": slots, "label": label, "origin": origin, "rounding": rounding}

    def buffer(self, number: int, candidate: Candidate) -> None:
        buffer, accesses, kind, _ = candidate
        size = kind.size * kind.bytes
        values = self._describe(buffer, number, buffer.size // size, buffer.label, buffer.rounding or "")
        corners = {op: part_corner(op, kind) for op in accesses if slot_type(op) != kind}
        firsts = {op: first_address(op.address) for op in accesses}
        # With the buffer at address 0, the first address of an access gives its slot.
        build = Builder(buffer)
        replace(buffer, [build.convert(build.full(0, type_("i64")), type_of(buffer.pointer).element)])
        for op in accesses:
            if op.parent is None:  # An unused load, erased with the last op that took its result.
                continue
            build = Builder(op)
            modulus, start = firsts[op]
            if modulus:
                slot = build.arith("shrui", first_element(build, op.address), size.bit_length() - 1)
            else:
                slot = build.full(start // size, I32)
            if isinstance(op, LoadOp):
                part = {"corner": corners[op], "whole": kind.shape} if op in corners else {}
                self._read(op, slot, values | part)
                continue
            if filled_elements(op):
                self._fill(op, slot, kind, values)
            else:
                self._write(build, slot, build.convert(stored(op), kind.element), values)
            replace(op)

    def value(self, number: int, hint: StageOp) -> None:
        build, values = Builder(hint), self._describe(hint, number, 1, "staged value", "")
        self._write(build, slot := build.full(0, I32), hint.input, values)
        replace(hint, build.tle(ReadSlotOp, [slot], [type_of(hint.input)], **values).results)

    def _read(self, op: LoadOp, slot: SSAValue, values: Mapping[str, object]) -> None:
        build, kind = Builder(op), slot_type(op)
        value = build.tle(ReadSlotOp, [slot], [kind], **values).result
        for user in list(users(op.result)):
            if isinstance(user, tt.Bitcast) and user.results[0].type == kind:
                user.results[0].replace_all_uses_with(value)
        replace(op, [build.as_integer(value)])

    def _fill(self, op: AccessOp, first: SSAValue, kind: Type, values: Mapping[str, object]) -> None:
        build, flat = Builder(op), before(op.data[0], tt.Bitcast)
        value = repeat_as(build, cast(OpaqueOp, flat.owner), kind.of(type_of(flat).element))
        for index in range(filled_elements(op) // kind.size):
            self._write(build, build.arith("addi", first, index), build.convert(value, kind.element), values)

    def _write(self, build: Builder, slot: SSAValue, value: SSAValue, values: Mapping[str, object]) -> None:
        pieces = source_pieces(value, self._flow, self._vector_bytes)
        copied = pieces if is_loaded(value) else None
        build.tle(WriteSlotOp, [slot, value], [], vector=pieces.uniform, pieces=copied, **values)
