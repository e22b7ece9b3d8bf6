"""Dots of every dtype, on factors from registers, buffers, scans and tiles, in loops and branches."""

from __future__ import annotations

import math

from fuzz import values
from fuzz.descriptors import descriptor
from fuzz.scope import Buffer, Scope, Shape
from fuzz.values import BYTES, SMALL_DTYPES, bytes_of, encode, result, word

_MOST_BYTES = 4096


def _buffer(scope: Scope, shape: Shape, dtype: str, *options: str) -> str:
    scope.plan.bytes_left -= math.prod(shape) * bytes_of(dtype)
    name = scope.let("b", f"tle.gpu.alloc({', '.join([str(list(shape)), f'tl.{dtype}', *options])})")
    if options and dtype in BYTES and scope.chance(0.3):
        scope.buffers.append(Buffer(name, shape, dtype, manual=False))
    return name


def _gathered(scope: Scope, shape: Shape, dtype: str) -> str:
    source = scope.pick(encode(word(scope, shape), dtype), f"tl.load({_in_memory(scope, shape, dtype)})")
    name = _buffer(scope, shape, dtype, f"init_value={source}")
    indices, masks = [], list[str]()
    for axis, size in enumerate(shape):
        start = values.Index(values.along(shape, axis), 0, size - 1)
        if scope.chance(0.2):
            spread = "[:, None]" if axis == 0 else "[None, :]"
            narrow = (
                f"tl.load(x.to(tl.pointer_type(tl.{scope.pick('int16', 'int32')})) + tl.arange(0, {size}))"
            )
            start = values.Index(f"({narrow}.to(tl.int32) & {size - 1}){spread}", 0, size - 1)
        index, own = values.fit(
            scope, values.index(scope, shape, start) if scope.chance(0.5) else start, size
        )
        indices, masks = [*indices, index.text], masks + own
    masks += [f"{scope.pick('', '~')}{values.mask(scope, shape)}"] * scope.chance(0.2)
    mask = f", {' & '.join(masks)}, {encode(word(scope, ()), dtype)}" if masks else ""
    return f"tl.load(tle.gpu.local_ptr({name}, [{', '.join(indices)}], {list(shape)}){mask})"


def _scanned(scope: Scope, shape: Shape, dtype: str) -> str:
    source = scope.pick("int8", "int8", "float16", "float32", "float64")
    sums = f"tle.cumsum(tl.load({_in_memory(scope, shape, source)}), {scope.pick(0, 1)})[0]"
    # Sums of up to 64 numbers of one digit are exact in these, and in TF32.
    exact = dtype in ("float16", "float32", "float64")
    return f"{sums}.to(tl.{dtype})" if exact else encode(f"{sums}.to(tl.int32)", dtype)


def _in_memory(scope: Scope, shape: Shape, dtype: str) -> str:
    return f"{values.small(dtype)} + {scope.pick(0, 64, 'sixteen')} + {values.numbering(shape).text}"


def _staged(scope: Scope, shape: Shape, dtype: str) -> str:
    slots, turned = scope.pick(1, 2), scope.chance(0.25)
    shape = shape[::-1] if turned else shape
    ring = _buffer(scope, (slots, *shape), dtype)
    for slot in range(slots):
        if scope.chance(0.4) and shape[1] * bytes_of(dtype) >= 16:
            source, offsets = descriptor(scope, values.small(dtype), shape, bytes_of(dtype))
            scope.lines.append(f"tle.gpu.copy({source}, {ring}.slot({slot}), {list(shape)}, {offsets})")
        else:
            mask = f", mask={values.mask(scope, shape)}" * scope.chance(0.3)
            source = _in_memory(scope, shape, dtype)
            scope.lines.append(f"tle.gpu.copy({source}, {ring}.slot({slot}), {list(shape)}{mask})")
    return f"{ring}.slot({values.position(scope, slots).text}).load(){'.T' * turned}"


def _hinted(scope: Scope, shape: Shape, dtype: str) -> str:
    loaded = f"tle.load({_in_memory(scope, shape, dtype)}, is_async=True)"
    return scope.pick(loaded, f"tle.gpu.memory_space({_plain(scope, shape, dtype)}, 'shared_memory')")


def _plain(scope: Scope, shape: Shape, dtype: str) -> str:
    return encode(word(scope, shape), dtype)


def _factor(scope: Scope, shape: Shape, dtype: str) -> str:
    """An expression, so that it can be evaluated in a loop."""
    makers = [_plain, _scanned] + [_gathered, _gathered, _staged, _staged, _hinted] * (
        scope.plan.bytes_left > 0
    )
    text = scope.pick(*makers)(scope, shape, dtype)
    return scope.let("f", text) if scope.chance(0.5) else text


def dot(scope: Scope) -> None:
    dtype = scope.pick(*SMALL_DTYPES, "float16")
    room = min(_MOST_BYTES // bytes_of(dtype), max(scope.plan.elements, 1024))
    inner = scope.pick(*(size for size in (16, 32, 64) if size * bytes_of(dtype) >= 32 and size * 16 <= room))
    sizes = [size for size in (16, 32, 64, 64) if size * inner <= room]
    rows, columns = scope.pick(*sizes), scope.pick(*sizes)
    left, right = _factor(scope, (rows, inner), dtype), _factor(scope, (inner, columns), dtype)
    summed = {"int8": "int32", "float64": "float64"}.get(dtype, "float32")
    options = f"out_dtype=tl.{summed}" + ", input_precision='ieee'" * (
        dtype == "float32" and scope.chance(0.3)
    )
    if dtype == "bfloat16":
        right = f"for_dot({right})"
    wrap = "for_dot({})".format if dtype == "bfloat16" else str
    form = scope.pick("once", "sum", "chain" if inner == columns else "once")
    if form == "once":
        return result(scope, f"tl.dot({wrap(left)}, {right}, {options})", (rows, columns), summed)
    if form == "sum":
        name = scope.let("t", f"tl.zeros({[rows, columns]}, tl.{summed})")
        step = f"{name} = tl.dot({wrap(left)}, {right}, {name}, {options})"
    else:
        name, summed = scope.let("t", left), dtype
        product = f"tl.dot({wrap(name)}, {right}, {options})"
        step = f"{name} = {encode(f'{product}.to(tl.int32)', dtype)}"
    counter = scope.name("n")
    loop, branch = f"for {counter} in range(three):", f"if {values.condition(scope)}:"
    heads = scope.pick([loop], [branch], [loop, f"if {counter} != 1:"], [branch, loop])
    scope.lines += [f"{'    ' * depth}{line}" for depth, line in enumerate([*heads, step])]
    return result(scope, name, (rows, columns), summed)
