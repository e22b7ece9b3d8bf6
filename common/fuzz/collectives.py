"""Statements that sort, select and count."""

from __future__ import annotations

import math

from fuzz import values
from fuzz.scope import Scope, Shape
from fuzz.tensors import tensor_shape
from fuzz.values import BYTES, INPUT_WORDS, encode, result, word


def _ceil_power(number: int) -> int:
    return 1 << (number - 1).bit_length()


def _keys(scope: Scope, shape: Shape) -> tuple[str, str]:
    """An expression and its type. Many have equal keys."""
    dtype = scope.pick("int32", "int32", *BYTES)
    return encode(f"({word(scope, shape)} >> {scope.pick(0, 0, 20, 29)})", dtype), dtype


def _mask(scope: Scope, shape: Shape) -> str:
    return values.mask(scope, shape) if scope.chance(0.5) else "None"


def _pair(scope: Scope, call: str) -> tuple[str, str]:
    names = scope.name("t"), scope.name("t")
    scope.lines.append(f"{', '.join(names)} = {call}")
    return names


def sort(scope: Scope) -> None:
    shape = tensor_shape(scope)
    keys, dtype = _keys(scope, shape)
    options = f"dim={scope.between(-len(shape), len(shape) - 1)}, descending={scope.chance(0.5)}"
    if values.is_integer(dtype) and scope.chance(0.3):
        options += f", bits={scope.between(1, 8 * BYTES[dtype])}"
    if scope.chance(0.3):
        result(scope, f"tle.sort({keys}, {options})", shape, dtype)
        return
    keys, moved = _pair(scope, f"tle.sort({keys}, {word(scope, shape)}, {options})")
    result(scope, moved, shape)
    if scope.chance(0.5):
        result(scope, keys, shape, dtype)


def _choice(scope: Scope, most: int) -> tuple[int, str]:
    """The length of the results, and the arguments from `k` on."""
    k = min(scope.pick(1, 2, 3, 8, 13, 32, 50), most)
    count = f"{values.scalar(scope).text}, max_k={k}" if scope.chance(0.2) else k
    return _ceil_power(k), f"k={count}, largest={scope.chance(0.7)}, sorted={scope.chance(0.7)}"


def _found(scope: Scope, call: str, shape: Shape, dtype: str) -> None:
    best, indices = _pair(scope, call)
    result(scope, indices, shape)
    if "float" in dtype:  # The infinity or NaN of an unused place converts to no integer.
        best = f"tl.where({indices} >= 0, {best}, tl.zeros_like({best}))"
    result(scope, best, shape, dtype)


def topk(scope: Scope) -> None:
    shape = tensor_shape(scope)
    (keys, dtype), dim = _keys(scope, shape), scope.between(0, len(shape) - 1)
    room, choice = _choice(scope, shape[dim] * (2 if math.prod(shape) <= 256 else 1))
    call = f"tle.topk({keys}, dim={dim}, mask={_mask(scope, shape)}, {choice})"
    _found(scope, call, (*shape[:dim], room, *shape[dim + 1 :]), dtype)


def select(scope: Scope) -> None:
    dtype, stride = scope.pick("int32", "uint16", "int8", "int64"), scope.pick(1, 1, 1, 3)
    length = scope.pick(0, 5, 700, scope.between(0, INPUT_WORDS // 8))
    if scope.chance(0.7):
        length = f"{length} + {values.scalar(scope).text}, expected_length={scope.pick(64, 512, 2048)}"
    room, choice = _choice(scope, 50)
    row = f"x.to(tl.pointer_type(tl.{dtype})) + {values.scalar(scope).text}"
    _found(scope, f"tle.select({row}, {length}, stride={stride}, {choice})", (room,), dtype)


def _binned(scope: Scope, shape: Shape) -> tuple[str, int]:
    """Keys, some of which are out of range, and the number of bins."""
    bins = scope.pick(1, 2, 5, 16, 64, 200, 1000)
    keys = f"(({word(scope, shape)} & {2 * _ceil_power(bins) - 1}) - 1)"
    return f"{keys}.to(tl.{scope.pick('int32', 'int16', 'int64')})", bins


def rank(scope: Scope) -> None:
    shape = tensor_shape(scope)
    size, vector = math.prod(shape), (math.prod(shape),)
    keys, bins = _binned(scope, shape)
    places, counts = _pair(scope, f"tle.rank(tl.reshape({keys}, [{size}]), {bins}, {_mask(scope, vector)})")
    result(scope, places, vector)
    result(scope, counts, (_ceil_power(bins),))


def histogram(scope: Scope) -> None:
    shape, dtype = tensor_shape(scope), scope.pick(None, None, "int32", "int64", "float32")
    keys, bins = _binned(scope, shape)
    weights = encode(word(scope, shape), dtype) if dtype else None
    call = f"tle.histogram({keys}, {bins}, {_mask(scope, shape)}, {weights})"
    result(scope, call, (_ceil_power(bins),), dtype or "int32")
