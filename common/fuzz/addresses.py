"""Statements that choose between buffers and pointers, or compare their addresses."""

from __future__ import annotations

from fuzz import values
from fuzz.buffers import any_buffer, synchronise, twin_of
from fuzz.scope import Buffer, Scope
from fuzz.values import BYTES, result


def _element(scope: Scope, buffer: Buffer) -> str:
    places = ", ".join(values.position(scope, size).text for size in buffer.shape)
    return scope.let("p", f"tle.gpu.local_ptr({buffer.name}, [{places}])")


def compare(scope: Scope) -> None:
    """Only what holds wherever the buffers lie."""
    one, other = any_buffer(scope), any_buffer(scope)
    pointers = [_element(scope, buffer) for buffer in (one, one, other)]
    first, second, third = (f"{pointer}.to(tl.int64)" for pointer in pointers)
    if one.dtype == other.dtype != "int1" and scope.chance(0.3):
        synchronise(scope, other)
        return result(
            scope, f"tl.load({pointers[0]} + ({third} - {first}) // {BYTES[one.dtype]})", (), one.dtype
        )
    facts = [f"{first} == {third}", f"{first} != {third}", f"{first} != 0", f"{first} < {second}"]
    facts += [f"{first} - {second}", f"{first} % 16 == 0"]
    return result(scope, f"({scope.pick(*facts)}).to(tl.int32)", ())


def choose(scope: Scope) -> None:
    buffer, condition = any_buffer(scope), values.condition(scope)
    twin = twin_of(scope, buffer)
    if twin and scope.chance(0.3):
        pair = f"{buffer.name}, {twin}"
        scope.lines.append(f"{pair} = ({twin}, {buffer.name}) if {condition} else ({pair})")
    elif twin:
        name = scope.let("w", f"{buffer.name} if {condition} else {twin}")
        scope.buffers.append(buffer._replace(name=name, twin=None))
        if scope.chance(0.3):
            result(scope, f"tl.where({name} == {twin}, 3, 5)", ())
    elif len(buffer.shape) > 1 and scope.chance(0.7):
        one, other = (f"{buffer.name}.slot({values.position(scope, buffer.shape[0]).text})" for _ in range(2))
        name = scope.let("w", f"{one} if {condition} else {other}")
        scope.buffers.append(buffer._replace(name=name, shape=buffer.shape[1:], twin=None))
    else:
        alike = [
            other for other in scope.buffers if (other.dtype, other.manual) == (buffer.dtype, buffer.manual)
        ]
        one, other = _element(scope, buffer), _element(scope, scope.pick(*alike))
        synchronise(scope, buffer)
        result(scope, f"tl.load({one} if {condition} else {other})", (), buffer.dtype)
