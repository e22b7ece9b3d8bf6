"""From an op back to the user's source."""

from __future__ import annotations

import linecache
import re
from collections.abc import Iterator
from typing import NamedTuple

from xdsl.ir import Operation

from triton_tle._errors import KernelError
from triton_tle._ir import syntax
from triton_tle._ir.module import Module, location

_PART = re.compile(r'(#\w+)|("(?:[^"\\]|\\.)*")(?::(\d+):(\d+))?')


class Position(NamedTuple):
    file: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


def _parts(module: Module, text: str) -> Iterator[Position | str]:
    """The names and positions in a location, callee before caller."""
    for alias, string, line, column in _PART.findall(text):
        if alias:
            yield from _parts(module, module.aliases.get(alias, ""))
        elif line:
            yield Position(syntax.unquote(string), int(line), int(column))
        else:
            yield syntax.unquote(string)


def positions(module: Module, op: Operation) -> Iterator[Position]:
    return (part for part in _parts(module, location(op)) if isinstance(part, Position))


def position(module: Module, op: Operation) -> Position:
    """The innermost position that is the user's."""
    own = (found for found in positions(module, op) if not found.file.startswith(module.library))
    return next(own, Position("<unknown>", 0, 0))


def is_in_library(module: Module, op: Operation) -> bool:
    """Whether a builtin's own code made it, so that no advice about it would help the user."""
    return next(positions(module, op), Position("", 0, 0)).file.startswith(module.library)


def variable(module: Module, op: Operation) -> str:
    """The name that the op's result was assigned to, if any."""
    first = next(_parts(module, location(op)), "")
    return first if isinstance(first, str) else ""


def error(module: Module, op: Operation, message: str) -> KernelError:
    at = position(module, op)
    return KernelError(f"{at}: {message}\n    {linecache.getline(at.file, at.line).strip()}")
