"""A 16-bit atomic, for a target that updates only whole words: a loop round a compare-and-swap."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from triton_tle._interface import Atomic, Emitter, Value

_HALF = 0xFFFF
_QUIET_NAN = 0x7FC0
# The predicates of `arith.cmpi` and `arith.cmpf`.
_EQUAL, _UNORDERED = "predicate = 0 : i64", "predicate = 14 : i64"
_INTEGER = {"add": "addi", "and": "andi", "or": "ori", "xor": "xori"}
_INTEGER |= {"max": "maxsi", "min": "minsi", "umax": "maxui", "umin": "minui"}


def _word(emit: Emitter, name: str, left: Value, right: Value | int) -> Value:
    return emit.op(f"arith.{name}", [left, emit.constant(right) if isinstance(right, int) else right], "i32")


def update_half(
    emit: Emitter,
    atomic: Atomic,
    address: Value,
    operands: Sequence[Value],
    swap: Callable[[Emitter, Value, Value, Value], Value],
) -> Value:
    """Return the old `i16`. `swap` takes a word's address, expected value and new one, as `llvm.cmpxchg`."""
    word = _word(emit, "andi", address, -4)
    shift = _word(emit, "shli", _word(emit, "andi", address, 2), 3)
    neighbour = _word(emit, "xori", _word(emit, "shli", emit.constant(_HALF), shift), -1)

    def attempt(emit: Emitter, guess: Value) -> tuple[Value, Value]:
        new = _changed(emit, atomic, emit.cast(_word(emit, "shrui", guess, shift), "i16"), operands)
        placed = _word(emit, "shli", emit.cast(new, "i32"), shift)
        outcome = swap(emit, word, guess, _word(emit, "ori", _word(emit, "andi", guess, neighbour), placed))
        found, done = (
            emit.op("llvm.extractvalue", [outcome], type_, f"position = array<i64: {index}>")
            for index, type_ in enumerate(("i32", "i1"))
        )
        return found, done

    # A wrong first guess costs no more than the load that it saves.
    return emit.cast(_word(emit, "shrui", emit.repeat(emit.constant(0), attempt), shift), "i16")


def _changed(emit: Emitter, atomic: Atomic, old: Value, operands: Sequence[Value]) -> Value:
    if atomic.kind == "xchg":
        return operands[0]
    if atomic.kind == "cas":
        same = emit.op("arith.cmpi", [old, operands[0]], "i1", _EQUAL)
        return emit.op("arith.select", [same, operands[1], old], "i16")
    if atomic.kind != "fadd":
        return emit.op(f"arith.{_INTEGER[atomic.kind]}", [old, operands[0]], "i16")
    if atomic.element == "bf16":
        return _add_bfloat16(emit, old, operands[0])
    return emit.cast(
        emit.op("arith.addf", [emit.cast(side, "f16") for side in (old, operands[0])], "f16"), "i16"
    )


def _add_bfloat16(emit: Emitter, *sides: Value) -> Value:
    """As float32, rounded to nearest even. Some hosts lower that type to `i16`, so no op here has it."""
    wide = [emit.cast(_word(emit, "shli", emit.cast(side, "i32"), 16), "f32") for side in sides]
    total = emit.op("arith.addf", wide, "f32")
    bits = emit.cast(total, "i32")
    odd = _word(emit, "andi", _word(emit, "shrui", bits, 16), 1)
    rounded = _word(emit, "shrui", _word(emit, "addi", bits, _word(emit, "addi", odd, _HALF >> 1)), 16)
    is_nan = emit.op("arith.cmpf", [total, total], "i1", _UNORDERED)
    return emit.cast(emit.op("arith.select", [is_nan, emit.constant(_QUIET_NAN), rounded], "i32"), "i16")
