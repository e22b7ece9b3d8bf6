"""Statements that read and write buffers. None has an outcome that depends on the order of its lanes."""

from __future__ import annotations

import math

from fuzz import values
from fuzz.buffers import any_buffer, any_place, new_place, synchronise
from fuzz.scope import Place, Scope, is_tensor_shape
from fuzz.values import encode, is_integer, result, word

_ORDERINGS = ("", ', sem="relaxed"', ', sem="relaxed", scope="cta"', ', sem="acquire"', ', sem="release"')


def load(scope: Scope, place: Place | None = None) -> None:
    place = place or any_place(scope)
    dtype, arguments = place.buffer.dtype, place.name
    if place.mask:
        arguments += f", {place.mask}, {encode(word(scope, scope.pick(place.shape, ())), dtype)}"
    synchronise(scope, place.buffer)
    result(scope, f"tl.load({arguments}{', volatile=True' * scope.chance(0.05)})", place.shape, dtype)


def store(scope: Scope, place: Place | None = None) -> None:
    place = place or any_place(scope)
    masks = [place.mask] if place.mask else []
    if place.keys.distinct:
        value = word(scope, place.shape)
    elif scope.chance(0.7):
        value = f"({place.keys.text} * 7 + {word(scope, ())})"
    else:
        value, chosen = word(scope, place.shape), values.position(scope, math.prod(place.shape))
        masks.append(f"({values.numbering(place.shape).text} == {chosen.text})")
    synchronise(scope, place.buffer)
    mask = f", {' & '.join(masks)}" if masks else ""
    scope.lines.append(f"tl.store({place.name}, {encode(value, place.buffer.dtype)}{mask})")


def update(scope: Scope) -> None:
    """A read and a write through the same pointers, which may need no barrier between them."""
    place = any_place(scope)
    for access in scope.pick((load, store), (store, load), (load, store, load)):
        access(scope, place)


def _atomic_kinds(place: Place) -> list[str]:
    dtype = place.buffer.dtype
    kinds = ["add", "add", "min", "max"] if dtype.endswith(("32", "64")) else []
    if kinds and is_integer(dtype):
        kinds += ["and", "or", "xor"]
    if kinds and place.keys.distinct:
        kinds += ["xchg"] + ["cas"] * (place.mask is None)
    if "float16" in dtype and place.keys.distinct:
        kinds.append("add")
    return kinds


def atomic(scope: Scope) -> None:
    place = any_place(scope)
    if not (kinds := _atomic_kinds(place)):
        return store(scope, place)
    kind, dtype, shape = scope.pick(*kinds), place.buffer.dtype, place.shape
    operands = [encode(word(scope, shape), dtype), *filter(None, [place.mask])]
    if kind == "cas":
        synchronise(scope, place.buffer)
        other = encode(word(scope, shape), dtype)
        guess = f"tl.where({values.mask(scope, shape)}, tl.load({place.name}), {other})"
        operands.insert(0, scope.let("t", guess))
    synchronise(scope, place.buffer)
    call = f"tl.atomic_{kind}({place.name}, {', '.join(operands)}{scope.pick(*_ORDERINGS)})"
    if not place.keys.distinct or scope.chance(0.3):
        scope.lines.append(call)
    elif place.mask:
        result(scope, f"tl.where({place.mask}, {call}, {operands[0]})", shape, dtype)
    else:
        result(scope, call, shape, dtype)
    return None


def claim(scope: Scope) -> None:
    """Lanes draw tickets from counters. Who gets which is open, but not the sum of the tickets."""
    counters = [buffer for buffer in scope.buffers if buffer.dtype == "int32"]
    if not counters:
        return atomic(scope)
    place = new_place(scope, scope.pick(*counters))
    mask = place.mask or scope.let("m", values.mask(scope, place.shape))
    synchronise(scope, place.buffer)
    tickets = f"tl.where({mask}, tl.atomic_add({place.name}, 1, {mask}{scope.pick(*_ORDERINGS)}), 0)"
    return result(scope, f"tl.sum({tickets} & 65535)" if place.shape else tickets, ())


def whole(scope: Scope) -> None:
    """`load`, `store` and `copy` of a whole buffer."""
    buffer = any_buffer(scope)
    name, shape, dtype = buffer.name, buffer.shape, buffer.dtype
    if not is_tensor_shape(shape):
        return load(scope)
    kind, each = scope.pick("load", "store", "in", "out"), values.numbering(shape).text
    mask = f", mask={values.mask(scope, shape)}" if scope.chance(0.5) else ""
    synchronise(scope, buffer)
    if kind == "in" and is_integer(dtype):
        source = f"x.to(tl.pointer_type(tl.{dtype})) + {values.scalar(scope).text} + {each}"
        other = ", other=5" if mask and scope.chance(0.5) else ""
        scope.lines.append(f"tle.gpu.copy({source}, {name}, {list(shape)}{mask}{other})")
    elif kind == "out" and is_integer(dtype):
        target = f"({scope.claim(2 * buffer.elements)}).to(tl.pointer_type(tl.{dtype})) + {each}"
        scope.lines.append(f"tle.gpu.copy({name}, {target}, {list(shape)}{mask})")
    elif kind in ("store", "in"):
        scope.lines.append(f"{name}.store({encode(word(scope, scope.pick(shape, shape, ())), dtype)})")
    else:
        result(scope, f"{name}.load()", shape, dtype)
    return None
