"""LLVM types, which are kept as their text."""

import functools
import re

from .._errors import UnsupportedError

_FLOAT_BITS = {"half": 16, "bfloat": 16, "float": 32, "double": 64}
_FLOAT_SUFFIXES = {"half": "f16", "bfloat": "bf16", "float": "f32", "double": "f64"}
_PUNCTUATION = re.compile(r"[,()\[\]{}<>]")


def split(text: str) -> list[str]:
    """Split at the commas that are not inside brackets."""
    parts, depth, start = [], 0, 0
    for match in _PUNCTUATION.finditer(text):
        if match[0] != ",":
            depth += 1 if match[0] in "([{<" else -1
        elif depth == 0:
            parts.append(text[start : match.start()].strip())
            start = match.end()
    return [*parts, text[start:].strip()] if text.strip() else []


def closing(text: str, start: int) -> int:
    """The index just past the bracket that closes the one at `start`."""
    depth = 0
    for match in _PUNCTUATION.finditer(text, start):
        depth += (match[0] in "([{<") - (match[0] in ")]}>")
        if depth == 0:
            return match.end()
    raise UnsupportedError(f"unbalanced brackets in LLVM IR: {text}")


def is_float(kind: str) -> bool:
    return kind in _FLOAT_BITS


def is_pointer(kind: str) -> bool:
    return kind.startswith("ptr")


def is_shared(kind: str) -> bool:
    return kind == "ptr addrspace(3)"


@functools.cache
def shape(kind: str) -> tuple[int, str]:
    """The length and element type of a vector; a scalar has length one."""
    match = re.fullmatch(r"<(\d+) x (.+)>", kind)
    return (int(match[1]), match[2]) if match else (1, kind)


def fields(kind: str) -> list[str]:
    """The members of a struct; any other type is its own only member, and void has none."""
    return [] if kind == "void" else split(kind[1:-1]) if kind.startswith("{") else [kind]


@functools.cache
def bits(kind: str) -> int:
    length, element = shape(kind)
    if is_float(element):
        return length * _FLOAT_BITS[element]
    if is_pointer(element):
        return length * 64
    if re.fullmatch(r"i\d+", element):
        return length * int(element[1:])
    raise UnsupportedError(f"the emulator cannot move a value of the LLVM type {kind}")


def size(kind: str) -> int:
    return (bits(kind) + 7) // 8


def suffix(kind: str) -> str:
    """How an overloaded intrinsic's name spells the type."""
    length, element = shape(kind)
    return (f"v{length}" if element != kind else "") + _FLOAT_SUFFIXES.get(element, element)
