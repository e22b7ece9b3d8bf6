"""Source positions, from LLVM's debug metadata."""

import os
import re
from typing import NamedTuple

from .syntax import unescape


class Position(NamedTuple):
    file: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


UNKNOWN = Position("<unknown>", 0, 0)
_FIELD = re.compile(r'(\w+): (?:!(\d+)|(\d+)|"([^"]*)")')


class Positions:
    def __init__(self, metadata: dict[int, str]) -> None:
        self._metadata = metadata
        self._frames: dict[int | None, tuple[Position, ...]] = {None: ()}

    def frames(self, location: int | None) -> tuple[Position, ...]:
        """The position of an instruction, then those of the calls through which it was inlined."""
        if location not in self._frames:
            node = self._node(str(location))
            file = self._node(self._node(node["scope"]).get("file", ""))
            path = unescape(os.path.join(file.get("directory", ""), file.get("filename", UNKNOWN.file)))
            position = Position(path, int(node.get("line", 0)), int(node.get("column", 0)))
            caller = int(node["inlinedAt"]) if "inlinedAt" in node else None
            self._frames[location] = (position, *self.frames(caller))
        return self._frames[location]

    def _node(self, number: str) -> dict[str, str]:
        text = self._metadata[int(number)] if number else ""
        return {key: "".join(values) for key, *values in _FIELD.findall(text)}
