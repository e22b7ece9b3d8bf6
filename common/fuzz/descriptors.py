"""Copies through tensor descriptors, whose blocks may hang over the tensor's edges."""

from __future__ import annotations

from fuzz import accesses, values
from fuzz.buffers import any_buffer, synchronise
from fuzz.scope import Buffer, Scope, Shape, is_tensor_shape, row_major
from fuzz.values import BYTES, is_integer

#: A descriptor's base, strides and last offset are multiples of this many bytes.
_ALIGNMENT = 16


def descriptor(scope: Scope, base: str, block: Shape, width: int) -> tuple[str, str]:
    """Of a tensor with twice the block's sizes at most, and the offsets of a block."""
    unit = _ALIGNMENT // width
    shape = [scope.between(1, 2 * size) for size in block]
    # A copy engine writes the last bytes of a row in whole units.
    shape[-1] += -shape[-1] % unit
    strides = list(row_major((*block[:-1], 2 * block[-1])))
    offsets = [values.position(scope, size).text for size in shape[:-1]]
    offsets.append(f"{values.position(scope, shape[-1] // unit).text} * {unit}")
    name = scope.let("d", f"tl.make_tensor_descriptor({base}, {shape}, {strides}, {list(block)})")
    return name, f"[{', '.join(offsets)}]"


def _suits(buffer: Buffer) -> bool:
    return (
        is_integer(buffer.dtype)
        and is_tensor_shape(buffer.shape)
        and len(buffer.shape) <= 2
        and buffer.shape[-1] * BYTES[buffer.dtype] >= _ALIGNMENT
        and 4 * buffer.elements * BYTES[buffer.dtype] <= 4 * values.INPUT_WORDS
    )


def copy(scope: Scope) -> None:
    any_buffer(scope)
    if not (buffers := list(filter(_suits, scope.buffers))):
        return accesses.whole(scope)
    buffer = scope.pick(*buffers)
    name, shape, width = buffer.name, buffer.shape, BYTES[buffer.dtype]
    inbound = scope.chance(0.6)
    base = "x" if inbound else scope.claim(buffer.elements * width)
    far, offsets = descriptor(scope, f"({base}).to(tl.pointer_type(tl.{buffer.dtype}))", shape, width)
    synchronise(scope, buffer)
    sides = f"{far}, {name}" if inbound else f"{name}, {far}"
    return scope.lines.append(f"tle.gpu.copy({sides}, {list(shape)}, {offsets})")
