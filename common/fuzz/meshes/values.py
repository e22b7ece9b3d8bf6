"""Expressions. A *word* is from 0 to 65535, so nothing overflows and NumPy computes what Triton does."""

from __future__ import annotations

import math

from fuzz.scope import Scope, Shape, Word, row_major

INPUT_WORDS = 8192
BYTES = {"int8": 1, "int16": 2, "int32": 4, "int64": 8, "float16": 2, "float32": 4}


def along(shape: Shape, axis: int) -> str:
    spread = ", ".join(":" if each == axis else "None" for each in range(len(shape)))
    return f"tl.arange(0, {shape[axis]})" + f"[{spread}]" * (len(shape) > 1)


def numbering(shape: Shape) -> str:
    terms = [f"{along(shape, axis)} * {stride}" for axis, stride in enumerate(row_major(shape))]
    return f"({' + '.join(terms).removesuffix(' * 1') or 0})"


def scalar(scope: Scope) -> str:
    known = [each.text for each in scope.scalars] + [each.name for each in scope.words if not each.shape]
    return scope.pick("program", "rank", "three", *known[-3:])


def word(scope: Scope, shape: Shape) -> str:
    terms = [f"{numbering(shape)} * {scope.pick(1, 3, 37)}"] * 2
    terms.append(f"tl.load(x + program * {scope.pick(1, 16)} + {numbering(shape)})")
    terms += [each.name for each in scope.words if each.shape == shape][-2:] * 2
    return f"({scope.pick(*terms)} + {scalar(scope)} * {scope.between(1, 99)} + program & 65535)"


def mask(scope: Scope, shape: Shape) -> str:
    bound = scope.between(0, math.prod(shape))
    return scope.pick(f"({word(scope, shape)} % 3 != 0)", f"({numbering(shape)} < three * 0 + {bound})")


def encode(text: str, dtype: str) -> str:
    """Integers get all their bytes filled. Floats stay small, so that their sums are exact."""
    if dtype == "int64":
        return f"(tl.cast({text}, tl.int64) * {0x7001_0003_0005})"
    return f"tl.cast({text} {'& 63' if 'float' in dtype else '* 32749'}, tl.{dtype})"


def decode(name: str, dtype: str) -> str:
    if dtype == "int64":
        return f"tl.cast(({name} ^ {name} >> 16 ^ {name} >> 32 ^ {name} >> 48) & 65535, tl.int32)"
    return f"({name} ^ {name} >> 16) & 65535" if dtype == "int32" else f"tl.cast({name}, tl.int32) & 65535"


def result(scope: Scope, text: str, shape: Shape, dtype: str = "int32") -> str:
    """Write a value to the results, and keep it as a word."""
    name = scope.let("v", decode(scope.let("t", text), dtype))
    scope.lines.append(f"tl.store({scope.claim(math.prod(shape))} + {numbering(shape)}, {name})")
    scope.words.append(Word(name, shape))
    return name
