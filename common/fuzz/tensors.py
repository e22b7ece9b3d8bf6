"""Statements on register tensors: TLE's, and those of Triton's that change layouts or use shared memory."""

from __future__ import annotations

import math

from fuzz import values
from fuzz.scope import Scope, Shape
from fuzz.values import BYTES, encode, result, word


def tensor_shape(scope: Scope) -> Shape:
    return scope.pick(*filter(None, scope.plan.shapes), *(w.shape for w in scope.words[-2:] if w.shape))


def _without(shape: Shape, axis: int) -> Shape:
    return shape[:axis] + shape[axis + 1 :]


def scan(scope: Scope) -> None:
    shape = tensor_shape(scope)
    axis = scope.between(0, len(shape) - 1)
    dtype = scope.pick("int32", "int32", "int64", "uint32", "int8", "uint16", "int1", "float32", "float64")
    summed = {"int8": "int32", "uint16": "uint32", "int1": "uint32"}.get(dtype, dtype)
    options = f"{axis}, reverse={scope.chance(0.3)}"
    if "int" in dtype and scope.chance(0.2):
        summed = scope.pick("int16", "int64")
        options += f", dtype=tl.{summed}"
    sums, total = scope.name("t"), scope.name("t")
    scope.lines.append(f"{sums}, {total} = tle.cumsum({encode(word(scope, shape), dtype)}, {options})")
    for name, own in scope.pick([(sums, shape)], *[[(sums, shape), (total, _without(shape, axis))]] * 3):
        result(scope, name, own, summed)


def _tile_index(scope: Scope, grid: Shape) -> str:
    def one(count: int) -> str:
        # Outside the grid, a run-time index has a defined meaning too.
        return f"{values.scalar(scope).text} - 1" if scope.chance(0.1) else values.position(scope, count).text

    return one(math.prod(grid)) if scope.chance(0.4) else f"[{', '.join(map(one, grid))}]"


def tile(scope: Scope) -> None:
    shape, dtype = tensor_shape(scope), scope.pick("int32", "int32", *BYTES)
    grid = tuple(min(size, scope.pick(1, 2, 2, 4, 8)) for size in shape)
    part = tuple(size // count for size, count in zip(shape, grid, strict=True))
    strides = ""
    if scope.chance(0.25) and math.prod(shape) * BYTES[dtype] <= 4096:
        spare = [size - own for size, own in zip(shape, part, strict=True)]
        steps = [math.gcd(room, scope.pick(1, 2, 3, 12)) for room in spare]
        grid, strides = tuple(room // step + 1 for room, step in zip(spare, steps, strict=True)), f", {steps}"
    source, index = encode(word(scope, shape), dtype), _tile_index(scope, grid)
    if scope.chance(0.5):
        result(scope, f"tle.extract_tile({source}, {index}, {list(part)}{strides})", part, dtype)
    else:
        new = encode(word(scope, part), dtype)
        result(scope, f"tle.insert_tile({source}, {new}, {index}{strides})", shape, dtype)


def reduce(scope: Scope) -> None:
    shape = tensor_shape(scope)
    axis = scope.between(0, len(shape) - 1)
    # Triton's interpreter raises where a sum of int32 should wrap.
    text = f"tl.{scope.pick('sum', 'max')}({word(scope, shape)} >> 13, {axis})"
    if len(shape) > 1 and scope.chance(0.5):
        result(scope, f"{word(scope, shape)} + tl.expand_dims({text}, {axis})", shape)
    elif scope.chance(0.3):
        result(scope, f"tl.cumsum({word(scope, shape)}, {axis})", shape)
    else:
        result(scope, text, _without(shape, axis))


def rearrange(scope: Scope) -> None:
    shape = tensor_shape(scope)
    order = scope.shuffled(len(shape))
    moved = f"tl.permute({word(scope, shape)}, {order})"
    result(scope, f"tl.reshape({moved}, {list(shape)})", shape)


def histogram(scope: Scope) -> None:
    shape = tensor_shape(scope)
    result(scope, f"tl.histogram(tl.reshape({word(scope, shape)}, [{math.prod(shape)}]) & 63, 64)", (64,))


def assign(scope: Scope) -> None:
    """Change a variable, which a loop or a branch then has to carry."""
    if scope.words:
        name, shape = scope.pick(*scope.words)
        scope.lines.append(f"{name} = {name} * 3 + {word(scope, shape)}")
        values.observe(scope, name, shape)
