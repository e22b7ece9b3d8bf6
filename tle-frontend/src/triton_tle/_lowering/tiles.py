"""Gives each tile a shared-memory descriptor of Triton's own, so that its swizzles and tensor cores apply.

Triton places these, lets them share storage and orders their accesses. All here is synchronous; a vendor
may then let copies and dots overlap.
"""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, cast

from xdsl.ir import Block, Operation, SSAValue

from triton_tle._analysis.tiles import outermost
from triton_tle._ir import syntax
from triton_tle._ir.builder import Builder, erase_unused, replace
from triton_tle._ir.host import (
    HostOp,
    Module,
    Type,
    ancestors,
    location,
    producer,
    symbol_of,
    type_,
    type_of,
    unconverted,
    walk,
)
from triton_tle._passes.check_pins import changed, is_pin
from triton_tle._passes.park_tiles import BODY, READ, WRITE

#: Ops that may read a slot in place of a copy of it. Each has finished with it by its last use.
_READERS = (
    "ttg.local_load",
    "ttng.warp_group_dot",
    "ttng.warp_group_dot_wait",
    "ttng.async_tma_copy_local_to_global",
)
_CONVERT = "ttg.convert_layout"


@dataclass
class Tile:
    """A buffer of slots in the kernel's function. Each access has its own `ttg.memdesc_index`."""

    type: Type
    slots: int
    allocation: HostOp
    release: HostOp = field(init=False)
    #: Whether the elements of a row stay neighbours, at least 16 bytes at a time.
    row_major: bool = True
    #: The views that are read, by any ops.
    reads: list[HostOp] = field(default_factory=list)
    #: Each `ttg.local_store`. If it stores a load, also how many elements that may move at once.
    writes: dict[HostOp, int] = field(default_factory=dict)


def readers(view: SSAValue) -> Iterator[Operation]:
    """The ops that use a descriptor, or its transpose."""
    for use in view.uses:
        transposes = use.operation.name == "ttg.memdesc_trans"
        yield from readers(use.operation.results[0]) if transposes else [use.operation]


def lower_tiles(module: Module) -> tuple[list[Tile], list[dict[str, Any]]]:
    """Return the tiles, and what the kernel's metadata says of them."""
    pins: dict[int, list[HostOp]] = defaultdict(list)
    for op in walk(module.root):
        if symbol_of(op) in (READ, WRITE):
            pins[_record(cast(HostOp, op))["id"]].append(cast(HostOp, op))
    records = [_record(own[0]) for own in pins.values()]
    tiles = [_Lowering(module, own).run() for own in pins.values()]
    report = [
        record["described"] | {"size": t.slots * t.type.size * t.type.bytes}
        for record, t in zip(records, tiles, strict=True)
    ]
    return tiles, report


def _record(pin: HostOp) -> Any:
    return json.loads(pin.string("libpath"))


def _users(value: SSAValue) -> Iterator[Operation]:
    """Looking through splats and changes of layout."""
    for use in value.uses:
        passes = use.operation.name in ("tt.splat", _CONVERT)
        yield from _users(use.operation.results[0]) if passes else [use.operation]


def _ends(pin: HostOp) -> list[Operation]:
    """The loads that stand for a read, or the assertion that stands for a write."""
    bodies = (op for op in _users(pin.results[0]) if cast(HostOp, op).string("symbol") == BODY)
    return [end for body in bodies for end in _users(body.results[0])]


def _check_write(module: Module, pin: HostOp) -> None:
    """A write happens where its assertion is, so no other access and no barrier may come before that."""
    ends = set(_ends(pin))
    if len(ends) != 1:
        raise changed(module, pin, "copied" if ends else "dropped")
    op = pin.next_op
    while op not in ends:
        if op is None or any(is_pin(part) or part.name.endswith(".barrier") for part in (op, *walk(op))):
            raise changed(module, pin, "moved")
        op = op.next_op


def _value(write: Operation) -> SSAValue:
    return unconverted(cast(Operation, unconverted(write.operands[0]).owner).operands[1])


def _encoding(descriptor: SSAValue) -> str:
    return syntax.split(type_of(descriptor).data.partition("<")[2][:-1])[1]


def _in_block(op: Operation, block: Block | None) -> Operation | None:
    return next((outer for outer in (op, *ancestors(op)) if outer.parent is block), None)


class _Lowering:
    def __init__(self, module: Module, pins: list[HostOp]) -> None:
        self._module, self._pins = module, pins
        self._type, self._slots = type_(_record(pins[0])["type"]), _record(pins[0])["slots"]
        self._reads = {pin: _ends(pin) for pin in pins if pin.string("symbol") == READ}
        self._writes = {end: pin for pin in pins if pin not in self._reads for end in _ends(pin)}
        for pin in (pin for pin in pins if pin not in self._reads):
            _check_write(module, pin)
        self._encoding = self._choose_encoding()

    def _choose_encoding(self) -> str:
        """That of a copy engine's or a dot's own descriptor, so that ours can take its place."""
        sources = (producer(_value(write), "ttg.local_load") for write in self._writes)
        wanted = [load.operands[0] for load in sources if load]
        loads = (load for ends in self._reads.values() for load in ends)
        wanted += [
            op.results[0] for load in loads for op in _users(load.results[0]) if op.name == "ttg.local_alloc"
        ]
        for descriptor in wanted:
            text = self._spelled(_encoding(descriptor))
            if text.startswith(("#ttg.nvmma_shared", "#ttg.swizzled_shared")) and self._is_slot(descriptor):
                return _encoding(descriptor)
        row = self._type.shape[-1] * self._type.bytes
        vector, rows = max(min(row, 16) // self._type.bytes, 1), max(128 // row, 1)
        phases = max(8 // rows, 1) if len(self._type.shape) > 1 else 1
        order = list(reversed(range(len(self._type.shape))))
        fields = f"vec = {vector}, perPhase = {rows}, maxPhase = {phases}, order = {order}"
        return f"#ttg.swizzled_shared<{{{fields}}}>"

    def _spelled(self, encoding: str) -> str:
        return self._module.aliases.get(encoding, encoding)

    def _sizes(self, *outer: int) -> str:
        return "".join(f"{size}x" for size in (*outer, *self._type.shape)) + self._type.element

    def _is_slot(self, descriptor: SSAValue) -> bool:
        return type_of(descriptor).data.startswith(f"!ttg.memdesc<{self._sizes()},")

    def _descriptor(self, *outer: int) -> Type:
        return type_(f"!ttg.memdesc<{self._sizes(*outer)}, {self._encoding}, #ttg.shared_memory, mutable>")

    def run(self) -> Tile:
        allocation = Builder(outermost(self._pins[0])).host(
            "ttg.local_alloc", [], [self._descriptor(self._slots)]
        )
        text = self._spelled(self._encoding)
        row_major = "transposed = true" not in text and "order = [0, 1]" not in text
        tile = self._tile = Tile(self._type, self._slots, allocation, row_major)
        for write, pin in self._writes.items():
            view = self._view(Builder(write), pin)
            store = Builder(write).host("ttg.local_store", [_value(write), view], [])
            tile.writes[store] = _record(pin)["vector"]
            replace(write)
        self._writers = {outer for store in tile.writes for outer in (store, *ancestors(store))}
        for pin, loads in self._reads.items():
            for load in loads:
                self._read(pin, load)
        for pin in self._pins:
            erase_unused(result for op in list(_users(pin.results[0])) for result in op.results)
            replace(pin)
        views = (use.operation.results[0] for use in allocation.results[0].uses)
        ends = {outermost(op) for view in views for op in readers(view)} or {allocation}
        last = next(op for op in reversed(cast(Block, allocation.parent).ops) if op in ends)
        tile.release = Builder(cast(Operation, last.next_op), location(last)).host(
            "ttg.local_dealloc", allocation.results, []
        )
        return tile

    def _view(self, build: Builder, pin: HostOp) -> SSAValue:
        operands = [self._tile.allocation.results[0], pin.operands[0]]
        return build.value("ttg.memdesc_index", operands, self._descriptor())

    def _until_written(self, start: Operation) -> Iterator[Operation]:
        """The ops after `start` in its block, up to the first that may write the tile."""
        op = start.next_op
        while op is not None and op not in self._writers:
            yield op
            op = op.next_op

    def _read(self, pin: HostOp, load: Operation) -> None:
        """Read as late as possible: at the first use, unless the tile is written before."""
        safe = list(self._until_written(pin))
        users = list(dict.fromkeys(_users(load.results[0])))
        first = {_in_block(user, pin.parent) for user in users}
        after = next((op for op in safe if op in first), [pin, *safe][-1].next_op or safe[-1])
        view = self._view(Builder(after, location(pin)), pin)
        for copy in users:
            if copy.name == "ttg.local_alloc" and self._can_stand_in(copy.results[0], pin.parent, set(safe)):
                _stand_in(view, copy.results[0])
                cast(Block, copy.parent).erase_op(copy)
        _load_in_each_layout(view, load.results[0], {})
        replace(load)
        self._tile.reads.append(cast(HostOp, view.owner))

    def _can_stand_in(self, copy: SSAValue, block: Block | None, safe: set[Operation]) -> bool:
        same = _encoding(copy) == self._encoding or all(
            u.operation.name == "ttg.local_load" for u in copy.uses
        )
        return same and all(op.name in _READERS and _in_block(op, block) in safe for op in readers(copy))


def _stand_in(view: SSAValue, copy: SSAValue) -> None:
    for use in list(copy.uses):
        op = cast(HostOp, use.operation)
        if op.name == "ttg.memdesc_trans":
            mutable = type_(type_of(op.results[0]).data.replace(", mutable", "")[:-1] + ", mutable>")
            _stand_in(Builder(op).value(op.name, [view], mutable, op.property_text), op.results[0])
            cast(Block, op.parent).erase_op(op)
        elif op.name == "ttng.warp_group_dot_wait":  # It gives back its operands, each in its own type.
            operands = [view if operand is copy else operand for operand in op.operands]
            wait = Builder(op).host(
                op.name, operands, [type_of(value) for value in operands], op.property_text
            )
            replace(op, wait.results)
        else:
            op.operands[use.index] = view


def _load_in_each_layout(view: SSAValue, value: SSAValue, loaded: dict[Type, SSAValue]) -> None:
    for conversion in [use.operation for use in value.uses if use.operation.name == _CONVERT]:
        _load_in_each_layout(view, conversion.results[0], loaded)
        cast(Block, conversion.parent).erase_op(conversion)
    if value.first_use is not None:
        kind, index = type_of(value), cast(Operation, view.owner)
        build = Builder(cast(Operation, index.next_op), location(index))
        loaded[kind] = loaded.get(kind) or build.value("ttg.local_load", [view], kind)
        value.replace_all_uses_with(loaded[kind])
