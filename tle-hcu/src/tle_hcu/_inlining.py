"""Inlines the helpers that the user did not mark `noinline`.

Triton marks `noinline` whatever its own inliner left. Such a function finds shared memory through a table
of dynamic LDS offsets, which Hygon's compiler is not known to fill in.
"""

from __future__ import annotations

import re
from typing import Any

from triton_tle.plugin import Stage

_NAME = r'@("[^"]+"|[\w.$-]+)'
_MAY_INLINE = re.compile(rf"tt\.func private {_NAME}\(.*\bnoinline = false")
_DEFINITION = re.compile(rf"(?m)^(define .*?{_NAME}\(.*) #(\d+)")
_GROUP = re.compile(r"(?m)^attributes #(\d+) = \{(.*)\}$")


def inlining_helpers(stock: Stage) -> Stage:
    def stage(module: Any, metadata: dict[str, Any]) -> Any:
        helpers = _MAY_INLINE.findall(str(module)) if "tle_buffers" in metadata else []
        return always_inline(stock(module, metadata), {name.strip('"') for name in helpers})

    return stage


def always_inline(ir: str, helpers: set[str]) -> str:
    """Give each of these functions its attributes in place, since a group may also serve others."""
    groups = dict(_GROUP.findall(ir))

    def mark(definition: re.Match[str]) -> str:
        head, name, group = definition.groups()
        if name.strip('"') not in helpers:
            return definition[0]
        return f"{head} alwaysinline {groups[group].replace(' noinline ', ' ').strip()}"

    return _DEFINITION.sub(mark, ir)
