"""Expressions: data, masks and indices.

All data is int32, converted on its way in and out of other types. Floats hold small integers, whose
sums are exact in any order.
"""

from __future__ import annotations

import math

from fuzz.scope import Index, Scope, Shape, Word, row_major

#: The length of the random input `x`.
INPUT_WORDS = 1 << 14
BYTES = {
    **{f"{sign}int{8 * size}": size for size in (1, 2, 4, 8) for sign in ("", "u")},
    **{"int1": 1, "float16": 2, "bfloat16": 2, "float32": 4, "float64": 8},
}
#: After the random words, `x` has this many small numbers in each of the types that a dot takes.
SMALL_COUNT = 1 << 14
SMALL_DTYPES = ("float64", "float32", "float16", "bfloat16", "int8", "float8e5")


def small_start(dtype: str) -> int:
    """The word at which those of `dtype` start. Each type has the room of the widest."""
    return INPUT_WORDS + 2 * SMALL_COUNT * SMALL_DTYPES.index(dtype)


def small(dtype: str) -> str:
    return f"(x + {small_start(dtype)}).to(tl.pointer_type(tl.{dtype}))"


def bytes_of(dtype: str) -> int:
    return 1 if dtype == "float8e5" else BYTES[dtype]


def is_integer(dtype: str) -> bool:
    return "int" in dtype and dtype != "int1"


def encode(text: str, dtype: str) -> str:
    if dtype == "int1":
        return f"(({text} & 1) != 0)"
    if dtype == "float8e5":  # 1, 2, -1 or -2, since not every target converts to this type.
        return f"(({text} & 132) + 60).to(tl.int8).to(tl.float8e5, bitcast=True)"
    if dtype == "bfloat16":
        return f"{encode(text, 'float32')}.to(tl.bfloat16)"
    if "float" in dtype:
        return f"(({text} & 15) - 7).to(tl.{dtype})"
    if BYTES[dtype] == 8:
        return f"({text}.to(tl.int64) * 1000000007).to(tl.{dtype})"
    return text if dtype == "int32" else f"{text}.to(tl.{dtype})"


def decode(text: str, dtype: str) -> str:
    if dtype == "float8e5":
        return f"{text}.to(tl.int8, bitcast=True).to(tl.int32)"
    if dtype == "bfloat16":
        return f"{text}.to(tl.float32).to(tl.int32)"
    if dtype in ("int64", "uint64"):
        return f"({text} ^ ({text} >> 32)).to(tl.int32)"
    return text if dtype == "int32" else f"{text}.to(tl.int32)"


def along(shape: Shape, axis: int) -> str:
    spread = ", ".join(":" if other == axis else "None" for other in range(len(shape)))
    return f"tl.arange(0, {shape[axis]})" + (f"[{spread}]" if len(shape) > 1 else "")


def numbering(shape: Shape, order: list[int] | None = None) -> Index:
    """Counts the elements, in row-major order of the axes taken in `order`."""
    if not shape:
        return Index("tl.full([], 0, tl.int32)", 0, 0)
    order = order or list(range(len(shape)))
    strides = row_major(tuple(shape[axis] for axis in order))
    terms = [
        along(shape, axis) + (f" * {stride}" if stride > 1 else "")
        for axis, stride in zip(order, strides, strict=True)
    ]
    return Index(f"({' + '.join(terms)})", 0, math.prod(shape) - 1)


def scalar(scope: Scope) -> Index:
    """A small number that is known only at run time."""
    words = [word.name for word in scope.words if not word.shape]
    if words and scope.chance(0.3):
        high = scope.pick(1, 3, 15)
        return Index(f"({scope.pick(*words)} & {high})", 0, high)
    return scope.pick(*scope.scalars)


def position(scope: Scope, count: int) -> Index:
    """A scalar below `count`, constant or not."""
    if scope.chance(0.4):
        number = scope.between(0, count - 1)
        return Index(str(number), number, number)
    return wrap(scope, scalar(scope), count)


def condition(scope: Scope) -> str:
    number = scalar(scope)
    return f"{number.text} {scope.pick('<', '>=', '!=')} {scope.between(number.low + 1, number.high)}"


def fresh(scope: Scope, shape: Shape) -> str:
    order = scope.shuffled(len(shape)) if scope.chance(0.2) else None
    start = scope.pick(0, 16, 1024) if scope.chance(0.7) else scope.between(0, 999)
    return keep(scope, f"tl.load(x + {start} + {numbering(shape, order).text})", shape)


def keep(scope: Scope, text: str, shape: Shape) -> str:
    name = scope.let("v", text)
    scope.words.append(Word(name, shape))
    return name


def word(scope: Scope, shape: Shape) -> str:
    """An expression of exactly this shape."""
    names = [word.name for word in scope.words if word.shape == shape]
    first = scope.pick(*names[-3:]) if names and scope.chance(0.9) else fresh(scope, shape)
    if scope.chance(0.5):
        return first
    second = scope.pick(*names, scalar(scope).text, numbering(shape).text, str(scope.between(2, 99)))
    return f"({first} {scope.pick('+', '-', '^')} {second})"


def mask(scope: Scope, shape: Shape) -> str:
    if not shape or scope.chance(0.1):
        # Triton's interpreter turns a bare comparison of scalars into integers when it broadcasts it.
        return f"tl.where({condition(scope)}, True, False)"
    count, each = math.prod(shape), numbering(shape).text
    axis = scope.between(0, len(shape) - 1)
    match scope.between(0, 5):
        case 0:
            return (
                f"({each} {scope.pick('<', '<=', '>', '>=')} {scope.between(0, count) & ~scope.pick(0, 15)})"
            )
        case 1:
            return f"({each} {scope.pick('+', '-')} {scalar(scope).text} < {count // 2})"
        case 2 if shape[axis] > 1:
            return f"({along(shape, axis)} {scope.pick('<', '>=', '>', '!=')} {scalar(scope).text})"
        case 3:
            return f"({each} {scope.pick('%', '&', '//')} {scope.pick(2, 3, 4, 12)} != 0)"
        case _:
            return f"(({word(scope, shape)} & {scope.pick(1, 6)}) != 0)"


def _changed(scope: Scope, index: Index, shape: Shape) -> Index:
    text, low, high, distinct = index
    ones = (1 << max(high, 1).bit_length()) - 1
    match scope.between(0, 13):
        case 0 | 1:
            shift = scalar(scope)
            return Index(f"({text} + {shift.text})", low + shift.low, high + shift.high, distinct)
        case 2:
            step = scope.pick(-16, -3, -1, 1, 2, 4, 16, 33)
            return Index(f"({text} + {step})", low + step, high + step, distinct)
        case 3:
            factor = scope.pick(2, 3, 4)
            return Index(f"({text} * {factor})", low * factor, high * factor, distinct)
        case 4:
            return Index(f"({high} - {text})", 0, high - low, distinct)
        case 5 if low >= 0:
            other = scope.pick(str(scope.between(1, ones)), f"({scalar(scope).text} & {ones})")
            return Index(f"({text} ^ {other})", 0, ones, distinct)
        case 6 if low >= 0:
            odd = scope.pick("5", f"(2 * {scalar(scope).text} + 1)")
            return Index(f"({text} * {odd} & {ones})", 0, ones, distinct)
        case 7 if low >= 0:
            return Index(f"(({text} + {scalar(scope).text}) % {high + 1})", 0, high, distinct)
        # Triton miscompiles a comparison with the remainder of a negative range, so none is divided.
        case 8 if low >= 0:
            divisor = scope.pick(2, 3, 4, 32)
            return Index(f"({text} // {divisor})", low // divisor, high // divisor, not shape)
        case 9 if low >= 0:
            period = scope.pick(4, 12, 16, 64)
            return Index(f"({text} % {period})", 0, period - 1, not shape)
        case 10:
            bits = scope.between(1, 3)
            shifted = Index(f"({text} >> {bits})", low >> bits, high >> bits, not shape)
            spread = Index(
                f"({text} << {bits} | {scope.pick(0, 1)})", low << bits, (high << bits) + 1, distinct
            )
            return scope.pick(shifted, spread)
        case 11:
            dtype, least, most = scope.pick(("uint8", 0, 255), ("int8", -128, 127), ("int16", -32768, 32767))
            kept = least <= low and high <= most
            # Triton takes a range that wraps for a rising one, and miscompiles comparisons. This adds zero.
            narrowed = f"({text}{'' if kept else ' ^ program >> 1'}).to(tl.{dtype}).to(tl.int32)"
            return Index(narrowed, low, high, distinct) if kept else Index(narrowed, least, most, not shape)
        case 12:
            step = scope.pick(1, 4, 16)
            return Index(f"tl.where({condition(scope)}, {text}, {text} + {step})", low, high + step, distinct)
        case _:
            return index


def index(scope: Scope, shape: Shape, start: Index | None = None) -> Index:
    """An index that starts as `start`, or has this shape. It need not fit any buffer."""
    if start is None and scope.chance(0.2):
        high = scope.pick(0, 7, 255, 4095)
        return Index(f"({word(scope, shape)} & {high})", 0, high, not shape)
    found = start or numbering(shape, scope.shuffled(len(shape)) if scope.chance(0.3) else None)
    for _ in range(scope.pick(0, 0, 1, 1, 2, 3)):
        found = _changed(scope, found, shape)
    return found


def wrap(scope: Scope, index: Index, count: int) -> Index:
    """Bring an index below `count` by arithmetic."""
    if index.low < 0:
        index = Index(f"({index.text} + {-index.low})", 0, index.high - index.low, index.distinct)
    if index.high < count:
        return index
    forms = [f"({index.text} % {count})", f"tl.minimum({index.text}, {count - 1})"]
    if count & (count - 1) == 0:
        forms.append(f"({index.text} & {count - 1})")
    return Index(scope.pick(*forms), 0, count - 1, index.distinct and index.high - index.low < 1)


def fit(scope: Scope, index: Index, count: int) -> tuple[Index, list[str]]:
    """Name an index, and give the masks under which it is below `count`."""
    if scope.chance(0.4) or index.low >= count or index.high < 0:
        index = wrap(scope, index, count)
    name = scope.let("i", index.text)
    masks = [f"({name} >= 0)"] * (index.low < 0) + [f"({name} < {count})"] * (index.high >= count)
    return index._replace(text=name), masks


def observe(scope: Scope, text: str, shape: Shape) -> None:
    """Make a value part of the program's results."""
    order = scope.shuffled(len(shape)) if scope.chance(0.2) else None
    scope.lines.append(f"tl.store({scope.claim(math.prod(shape))} + {numbering(shape, order).text}, {text})")


def result(scope: Scope, text: str, shape: Shape, dtype: str = "int32") -> None:
    """Keep a value of any type for later statements, and usually observe it."""
    name = keep(scope, decode(scope.let("t", text) if dtype != "int32" else text, dtype), shape)
    if scope.chance(0.85):
        observe(scope, name, shape)
