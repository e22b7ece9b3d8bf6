"""`TLE_HIDE`, by which a user keeps a library from finding a name that it probes for."""

from __future__ import annotations

import functools
import os
from typing import NamedTuple

VARIABLE = "TLE_HIDE"


class Entry(NamedTuple):
    text: str
    name: str
    #: The module or package from which the name is hidden. `None` for all code.
    module: str | None

    def covers(self, name: str, module: str) -> bool:
        return name == self.name and (self.module is None or f"{module}.".startswith(f"{self.module}."))


@functools.lru_cache(1)
def _parse(setting: str) -> tuple[Entry, ...]:
    def entry(text: str) -> Entry:
        name, at, module = (part.strip() for part in text.partition("@"))
        return Entry(text, name.removeprefix("tle.").removeprefix("gpu."), module if at else None)

    return tuple(entry(text.strip()) for text in setting.split(",") if text.strip())


def entries() -> tuple[Entry, ...]:
    return _parse(os.environ.get(VARIABLE, ""))


def why_hidden(name: str, module: str) -> str | None:
    """Why the code in `module` must not find `name`, or None if it may."""
    return next(
        (f"{VARIABLE}={entry.text} hides it" for entry in entries() if entry.covers(name, module)), None
    )


def mistake(entry: Entry, probed: set[str]) -> str | None:
    """Why `entry` hides nothing, if so."""
    if entry.name not in probed:
        return f"{entry.text!r} hides nothing: only {', '.join(sorted(probed))} can be hidden"
    if entry.module is not None and not all(part.isidentifier() for part in entry.module.split(".")):
        return f"{entry.text!r} hides nothing: a module's name must follow the @"
    return None
