"""A lowering in LLVM's own instructions, for GPUs whose shared memory is plain address space 3."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from triton_tle._halves import update_half
from triton_tle._interface import Atomic, Emitter, Lowering, Value

__all__ = ["PortableLowering"]

# The enumerations of MLIR's `llvm` and `arith` dialects.
_OPERATIONS = {"xchg": 0, "add": 1, "and": 3, "or": 5, "xor": 6, "max": 7, "min": 8, "umax": 9, "umin": 10}
_OPERATIONS["fadd"] = 11
_ORDERINGS = {"relaxed": 2, "acquire": 4, "release": 5, "acq_rel": 6}
_UNSIGNED_BELOW = "predicate = 6 : i64"


def _bits(emit: Emitter, value: Value) -> int:
    return int(emit.type_of(value).lstrip("bif"))


def _pointer(emit: Emitter, address: Value) -> Value:
    return emit.op("llvm.inttoptr", [address], "!llvm.ptr<3>")


def _access(emit: Emitter, values: Sequence[Value], volatile: bool) -> tuple[str, str]:
    """The type that moves `values` at once, and the properties of the access."""
    bits = _bits(emit, values[0]) * len(values)
    type_ = f"vector<{bits // 32}xi32>" if bits > 32 else f"i{bits}"
    return type_, f"alignment = {bits // 8} : i64" + ", volatile_" * volatile


class PortableLowering(Lowering):
    """The device library defines `i32 @__tle_thread_id()`, `i32 @__tle_shuffle(i32 value, i32 lane)`, and
    `i32 @__tle_arena(i32 address)`, which returns its argument.
    """

    #: LLVM's name, on this target, for the synchronisation scope of one program.
    scope: ClassVar[str]
    #: Whether the target updates only whole words. A 16-bit atomic is then a loop round a compare-and-swap.
    word_atomics: ClassVar[bool] = False

    def thread_id(self, emit: Emitter) -> Value:
        return emit.call("__tle_thread_id", [], "i32")

    def announce_arena(self, emit: Emitter, address: Value) -> Value:
        return emit.call("__tle_arena", [address], "i32")

    def load(
        self, emit: Emitter, address: Value, mask: Value | None, other: Sequence[Value], volatile: bool
    ) -> list[Value]:
        type_, properties = _access(emit, other, volatile)
        element = emit.type_of(other[0])

        def read(emit: Emitter) -> list[Value]:
            whole = emit.op("llvm.load", [_pointer(emit, address)], type_, properties)
            if len(other) == 1:
                return [emit.op("llvm.bitcast", [whole], element)]
            vector = emit.op("llvm.bitcast", [whole], f"vector<{len(other)}x{element}>")
            return [
                emit.op("llvm.extractelement", [vector, emit.constant(i)], element) for i in range(len(other))
            ]

        return emit.when(mask, read, other)

    def store(
        self, emit: Emitter, address: Value, mask: Value | None, values: Sequence[Value], volatile: bool
    ) -> None:
        type_, properties = _access(emit, values, volatile)

        def write(emit: Emitter) -> list[Value]:
            whole = values[0]
            if len(values) > 1:
                vector = f"vector<{len(values)}x{emit.type_of(values[0])}>"
                whole = emit.op("llvm.mlir.undef", [], vector)
                for index, value in enumerate(values):
                    whole = emit.op("llvm.insertelement", [whole, value, emit.constant(index)], vector)
            emit.op(
                "llvm.store",
                [emit.op("llvm.bitcast", [whole], type_), _pointer(emit, address)],
                "",
                properties,
            )
            return []

        emit.when(mask, write)

    def atomic(
        self, emit: Emitter, atomic: Atomic, address: Value, mask: Value | None, operands: Sequence[Value]
    ) -> Value | None:
        type_, ordering = emit.type_of(operands[0]), _ORDERINGS[atomic.ordering]
        common = f'alignment = {_bits(emit, operands[0]) // 8} : i64, syncscope = "{self.scope}"'

        failure = _ORDERINGS["acquire" if "acq" in atomic.ordering else "relaxed"]
        orderings = f"success_ordering = {ordering} : i64, failure_ordering = {failure} : i64"

        def swap(emit: Emitter, word: Value, expected: Value, new: Value) -> Value:
            properties = f'alignment = 4 : i64, syncscope = "{self.scope}", {orderings}, weak'
            return emit.op(
                "llvm.cmpxchg", [_pointer(emit, word), expected, new], "!llvm.struct<(i32, i1)>", properties
            )

        def update(emit: Emitter) -> list[Value]:
            if self.word_atomics and type_ == "i16":
                return [update_half(emit, atomic, address, operands, swap)]
            pointer = _pointer(emit, address)
            if atomic.kind == "cas":
                pair = f"!llvm.struct<({type_}, i1)>"
                both = emit.op("llvm.cmpxchg", [pointer, *operands], pair, f"{common}, {orderings}")
                return [emit.op("llvm.extractvalue", [both], type_, "position = array<i64: 0>")]
            number = atomic.element if atomic.kind == "fadd" else type_
            properties = f"{common}, bin_op = {_OPERATIONS[atomic.kind]} : i64, ordering = {ordering} : i64"
            old = emit.op("llvm.atomicrmw", [pointer, emit.cast(operands[0], number)], number, properties)
            return [emit.cast(old, type_)]

        return emit.when(mask, update, [emit.constant(0, type_)])[0]

    def by_words(self, emit: Emitter, symbol: str, value: Value, *arguments: Value) -> Value:
        """Move a value of any width with a function of the device library that moves an `i32`."""
        wide = f"i{max(_bits(emit, value), 32)}"
        words = emit.regroup([emit.cast(value, wide)], "i32")
        moved = emit.regroup([emit.call(symbol, [word, *arguments], "i32") for word in words], wide)
        return emit.cast(moved[0], emit.type_of(value))

    def add(self, emit: Emitter, left: Value, right: Value) -> Value:
        type_ = emit.type_of(left)
        return emit.op("arith.addi" if type_[0] == "i" else "arith.addf", [left, right], type_)

    def add_inside(self, emit: Emitter, value: Value, moved: Value, offset: int, width: int) -> Value:
        """Add `moved` in the lanes whose partner, `offset` lanes up, is in their segment of `width`."""
        place = emit.op("arith.andi", [self.thread_id(emit), emit.constant(width - 1)], "i32")
        partner = self.add(emit, place, emit.constant(offset))
        inside = emit.op("arith.cmpi", [partner, emit.constant(width)], "i1", _UNSIGNED_BELOW)
        return emit.op("arith.select", [inside, self.add(emit, moved, value), value], emit.type_of(value))

    def shuffle(self, emit: Emitter, value: Value, lane: Value) -> Value:
        """The device library takes the lane modulo the size of the warp."""
        return self.by_words(emit, "__tle_shuffle", value, lane)

    def scan(self, emit: Emitter, value: Value, spacing: int, count: int, reverse: bool) -> Value:
        for power in range(count.bit_length() - 1):
            offset = (spacing if reverse else -spacing) << power
            moved = self.shuffle(emit, value, self.add(emit, self.thread_id(emit), emit.constant(offset)))
            value = self.add_inside(emit, value, moved, offset, spacing * count)
        return value
