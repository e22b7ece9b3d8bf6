"""The little of MLIR's syntax that is needed to carry its types and attributes as text."""

from __future__ import annotations

import re
from functools import lru_cache

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|->|[<({\[\]})>,]')


def split(text: str) -> list[str]:
    """Cut at the commas that no bracket or string encloses."""
    parts, depth, start = [], 0, 0
    for token in _TOKEN.finditer(text):
        if token[0] in "<({[":
            depth += 1
        elif token[0] in ">)}]":
            depth -= 1
        elif token[0] == "," and depth == 0:
            parts.append(text[start : token.start()].strip())
            start = token.end()
    return [*parts, text[start:].strip()] if text.strip() else []


def closing(text: str) -> int:
    """The position just past the bracket that closes the one at the start of `text`."""
    depth = 0
    for token in _TOKEN.finditer(text):
        depth += (token[0] in "<({[") - (token[0] in ">)}]")
        if depth == 0:
            return token.end()
    raise ValueError(f"unbalanced brackets in {text!r}")


@lru_cache(maxsize=4096)
def entries(text: str) -> dict[str, str]:
    """An attribute dictionary, without its braces. The result is shared: do not change it."""
    return {key: value for key, _, value in (entry.partition(" = ") for entry in split(text))}


def dictionary(items: dict[str, str]) -> str:
    return ", ".join(f"{key} = {value}" if value else key for key, value in items.items())


@lru_cache(maxsize=4096)
def quote(text: str) -> str:
    return '"' + re.sub(r'[^ -~]|["\\]', lambda m: "".join(f"\\{b:02X}" for b in m[0].encode()), text) + '"'


@lru_cache(maxsize=4096)
def unquote(literal: str) -> str:
    def unescape(match: re.Match[bytes]) -> bytes:
        return bytes.fromhex(match[1].decode()) if len(match[1]) == 2 else match[1]

    return re.sub(rb"\\([0-9A-Fa-f]{2}|.)", unescape, literal[1:-1].encode()).decode(errors="replace")


def integers(attribute: str) -> list[int]:
    """The numbers in `3 : i32`, `array<i32: 1, 2>` or `dense<[1, 2]> : tensor<2xi32>`."""
    body = attribute.partition(": ")[2] if attribute.startswith("array") else attribute.partition(" : ")[0]
    return [int(number) for number in re.findall(r"-?\d+", body)]
