"""Builds PTX instructions as inline assembly."""

from __future__ import annotations

from collections.abc import Sequence

from triton_tle.plugin import Emitter, Value

#: The constraint for a register of each type.
REGISTERS = {"i1": "b", "i16": "h", "i32": "r", "i64": "l", "f32": "f"}


def listed(first: int, count: int) -> str:
    """A vector of the operands from `first` on."""
    return f"{{{', '.join(f'${first + index}' for index in range(count))}}}"


def instruction(
    emit: Emitter,
    text: str,
    mask: Value | None = None,
    inputs: Sequence[Value] = (),
    other: Sequence[Value] = (),
) -> list[Value]:
    """One instruction, with an output for each of `other`. Its operands are the outputs, then `inputs`."""
    results, inputs = [emit.type_of(value) for value in other], list(inputs)
    guard = ""
    if mask is not None:
        guard = f"@${len(results) + len(inputs)} "
        inputs.append(mask)
    constraints = [f"={REGISTERS[type_]}" for type_ in results] + [REGISTERS[emit.type_of(v)] for v in inputs]
    if mask is not None:  # Tied to the outputs, these survive where the instruction is skipped.
        constraints += map(str, range(len(other)))
        inputs += other
    return emit.asm(f"{guard}{text}; // tle", ",".join(constraints), inputs, results)
