"""Gives each staged buffer one of Triton's descriptors, so that its swizzles and tensor cores apply.

Triton places these, lets them share storage and orders their accesses. All here is synchronous; a vendor
may then let copies and dots overlap.
"""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Container, Iterator
from typing import cast

from xdsl.ir import Block, Operation, SSAValue

from triton_tle._analysis.slots import PART_BYTES, PART_ROWS
from triton_tle._interface import Backend
from triton_tle._ir import source
from triton_tle._ir.builder import Builder, erase, replace
from triton_tle._ir.effects import Effect
from triton_tle._ir.module import (
    Module,
    ancestors,
    defining,
    find,
    following,
    holder,
    location,
    unconverted,
    users,
    uses,
)
from triton_tle._ir.ops import ttg
from triton_tle._ir.ops.base import Op, OpaqueOp
from triton_tle._ir.ops.staged import ReadSlotOp, SlotOp, WriteSlotOp
from triton_tle._ir.reasons import Reason
from triton_tle._ir.staged_buffer import Pieces, StagedBuffer
from triton_tle._ir.types import Encoding, MemDesc, Type, type_of
from triton_tle._passes.context import Context

#: The encodings that a buffer can have with any number of slots.
_SWIZZLED = ("nvmma_shared", "swizzled_shared")
#: The bytes that a swizzle keeps together, and those of one row of shared memory's banks.
_PIECE_BYTES, _BANKS_BYTES = 16, 128
_NO_ENGINE = Reason(
    "TLE has no asynchronous copies on this GPU", "load into registers where Triton should prefetch"
)


def readers(view: SSAValue) -> Iterator[Op]:
    """The ops that use a descriptor, a part of it or their transposes."""
    return users(view, through=(ttg.MemDescSubslice, ttg.MemDescTranspose))


def lower_staged_buffers(module: Module, context: Context) -> None:
    accesses: dict[int, list[SlotOp]] = defaultdict(list)
    for op in find(module.root, SlotOp):
        accesses[op.buffer].append(op)
    context.metadata["tle_tiles"] = [
        {"name": op.label, "location": op.origin, "rounding": op.rounding}
        | {"size": op.slots * op.slot_type.size * op.slot_type.bytes}
        for op, *_ in accesses.values()
    ]
    # All are allocated first. A buffer that another is copied into is then alive with it, and shares no
    # storage.
    lowerings = [_Lowering(module, context, ops) for ops in accesses.values()]
    context.staged = [lowering.run() for lowering in lowerings]


def overlap(module: Module, context: Context) -> None:
    """Let the vendor make the copies and dots of staged buffers asynchronous."""
    if context.staged:
        context.vendor.overlap(module, context.staged)
    for buffer in context.staged:
        if type(context.vendor).overlap is Backend.overlap:
            buffer.declined.update(dict.fromkeys(buffer.copies, _NO_ENGINE))
        for op, reason in buffer.declined.items():
            what = (
                "this copy is synchronous" if op in buffer.copies else "this waits for all copies in flight"
            )
            context.note_slow(what, source.position(module, op), reason)


def _users(value: SSAValue) -> Iterator[Op]:
    return users(value, through=(ttg.ConvertLayout,))


def _in_block(op: Operation, block: Block | None) -> Operation | None:
    return next((outer for outer in (op, *ancestors(op)) if outer.parent is block), None)


def _plain_swizzle(kind: Type) -> str:
    """One under which neither a row nor a column of 16-byte pieces has bank conflicts."""
    row = kind.shape[-1] * kind.bytes
    vector, rows = max(min(row, _PIECE_BYTES) // kind.bytes, 1), max(_BANKS_BYTES // row, 1)
    phases = max(_BANKS_BYTES // _PIECE_BYTES // rows, 1) if len(kind.shape) > 1 else 1
    return str(Encoding.swizzled(len(kind.shape), vector, rows, phases))


def _by_columns(encoding: Encoding) -> bool:
    return encoding.fields.get("transposed") == "true" or encoding.integers("order") == [0, 1]


class _Lowering:
    """That of one buffer."""

    def __init__(self, module: Module, context: Context, ops: list[SlotOp]) -> None:
        self._module, self._context = module, context
        self._reads = [op for op in ops if isinstance(op, ReadSlotOp)]
        self._writes = [op for op in ops if isinstance(op, WriteSlotOp)]
        self._kind, self._slots = ops[0].slot_type, ops[0].slots
        self._scope = context.scopes.of(ops[0])
        self._allocate(self._scope.outermost(ops[0]), _plain_swizzle(self._kind))

    def _allocate(self, anchor: Operation, encoding: str) -> None:
        self._slot = MemDesc(self._kind.shape, self._kind.element, encoding)
        whole = dataclasses.replace(self._slot, shape=(self._slots, *self._kind.shape))
        self._allocation = Builder(anchor).opaque(ttg.LocalAlloc.name, [], [whole.type])

    def _wanted_encoding(self) -> str | None:
        """That of a copy engine's or a dot's own descriptor, so that ours can take its place."""
        loads = (defining(unconverted(write.value), ttg.LocalLoad) for write in self._writes)
        copies = (op for read in self._reads for op in _users(read.result) if isinstance(op, ttg.LocalAlloc))
        shapes = {self._kind.shape, *(read.data_type.shape for read in self._reads)}
        for descriptor in (*(load.operands[0] for load in loads if load), *(op.results[0] for op in copies)):
            other = MemDesc.of(descriptor)
            encoding = self._module.encoding(other.encoding)
            fits = other.shape in shapes and other.element == self._kind.element
            if fits and encoding.kind in _SWIZZLED and (len(shapes) == 1 or self._can_be_cut(encoding)):
                return other.encoding
        return None

    def _can_be_cut(self, encoding: Encoding) -> bool:
        """Whether the smallest part of a slot holds the whole pattern of this swizzle."""
        rows = encoding.integer("perPhase", 1) * encoding.integer("maxPhase", 1)
        piece = encoding.integer("vec", 1) * self._kind.bytes
        return not _by_columns(encoding) and rows <= PART_ROWS and piece <= PART_BYTES

    def run(self) -> StagedBuffer:
        if wanted := self._wanted_encoding():
            self._allocate(unused := self._allocation, wanted)
            erase(unused)
        allocation, encoding = self._allocation, self._module.encoding(self._slot.encoding)
        buffer = StagedBuffer(self._kind, self._slots, allocation, row_major=not _by_columns(encoding))
        buffer.scope = self._scope
        for write in self._writes:
            build = Builder(write)
            store = build.opaque(
                ttg.LocalStore.name, [unconverted(write.value), self._view(build, write)], []
            )
            buffer.writes[store] = write.vector
            if write.pieces:
                buffer.copies[store] = Pieces(*write.pieces)
            replace(write)
        writers = {outer for store in buffer.writes for outer in (store, *ancestors(store))}
        buffer.reads = [self._read(read, writers) for read in self._reads]
        views = (index.results[0] for index in users(allocation.results[0]))
        ends = {buffer.scope.outermost(op) for view in views for op in readers(view)} or {allocation}
        last = next(op for op in reversed(cast(Block, allocation.parent).ops) if op in ends)
        build = Builder(following(last), location(last))
        buffer.release = build.opaque(ttg.LocalDealloc.name, allocation.results, [])
        return buffer

    def _view(self, build: Builder, op: SlotOp) -> SSAValue:
        return build.value(
            ttg.MemDescIndex.name, [self._allocation.results[0], op.operands[0]], self._slot.type
        )

    def _read(self, read: ReadSlotOp, writers: Container[Operation]) -> OpaqueOp:
        """Read as late as possible: at the first use, or before the next write. Return the view."""
        safe, op = [], read.next_op
        while op is not None and op not in writers:
            safe.append(op)
            op = op.next_op
        takers = list(dict.fromkeys(_users(read.result)))
        first = {_in_block(user, read.parent) for user in takers}
        anchor = next((other for other in safe if other in first), op or safe[-1])
        build = Builder(anchor, location(read))
        view = slot = self._view(build, read)
        if read.corner:
            whole = "x".join(map(str, self._kind.shape))
            part = dataclasses.replace(self._slot, shape=read.data_type.shape, rest=(whole,))
            offsets = f"offsets = array<i32: {', '.join(map(str, read.corner))}>"
            view = build.value(ttg.MemDescSubslice.name, [slot], part.type, offsets)
        for copy in takers:
            if isinstance(copy, ttg.LocalAlloc) and self._can_stand_in(copy.results[0], read, set(safe)):
                _stand_in(view, copy.results[0])
                erase(copy)
        _load_in_each_layout(view, read.result, {})
        replace(read)
        return cast(OpaqueOp, slot.owner)

    def _can_stand_in(self, copy: SSAValue, read: ReadSlotOp, safe: set[Operation]) -> bool:
        """Whether the readers of Triton's private copy of a slot can read the slot before it changes."""
        if read.corner and any(Effect.WRITES_GLOBAL in self._context.effects(op) for op in readers(copy)):
            return False  # A copy engine takes only whole slots.
        only_loaded = all(isinstance(op, ttg.LocalLoad) for op in users(copy))
        return (only_loaded or MemDesc.of(copy).encoding == self._slot.encoding) and all(
            self._reads_in_place(op) and _in_block(op, read.parent) in safe for op in readers(copy)
        )

    def _reads_in_place(self, op: Op) -> bool:
        effects, vendor = self._context.effects(op), type(self._context.vendor)
        if (
            Effect.UNKNOWN in effects
            and vendor.effects is Backend.effects
            and vendor.overlap is not Backend.overlap
        ):
            # A wheel from before `Backend.effects`, whose `overlap` counts on getting the dots that give
            # their sums in registers, and the copies to tensor descriptors.
            sums = any(type_of(value).shape for value in op.results)
            return sums or any(type_of(value).is_tensor_descriptor for value in op.operands)
        return Effect.READS_IN_PLACE in effects


def _stand_in(view: SSAValue, copy: SSAValue) -> None:
    """Give the users of `copy` the `view`, which is mutable and may be part of a slot."""
    for op, index in uses(copy):
        if not isinstance(op, OpaqueOp) or op.parent is None:
            continue
        if isinstance(op, ttg.MemDescTranspose):
            whole = tuple("x".join(reversed(shape.split("x"))) for shape in MemDesc.of(view).rest)
            mutable = dataclasses.replace(MemDesc.of(op.results[0]), mutable=True, rest=whole).type
            _stand_in(Builder(op).value(op.name, [view], mutable, op.property_text), op.results[0])
            erase(op)
        elif op.result_types == op.operand_types:  # A wait, which gives back its operands.
            operands = [view if operand is copy else operand for operand in op.operands]
            replace(
                op,
                Builder(op).opaque(op.name, operands, list(map(type_of, operands)), op.property_text).results,
            )
        else:
            op.operands[index] = view


def _load_in_each_layout(view: SSAValue, value: SSAValue, loaded: dict[Type, SSAValue]) -> None:
    """A load from shared memory takes any layout, so none of its results needs converting."""
    for conversion in [op for op in users(value) if isinstance(op, ttg.ConvertLayout)]:
        _load_in_each_layout(view, conversion.results[0], loaded)
        erase(conversion)
    if value.first_use is not None:
        kind, index = type_of(value), holder(view)
        build = Builder(following(index), location(index))
        loaded[kind] = loaded.get(kind) or build.value(ttg.LocalLoad.name, [view], kind)
        value.replace_all_uses_with(loaded[kind])
