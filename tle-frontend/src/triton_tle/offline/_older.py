"""Rewrites what Triton's LLVM prints so that an older LLVM reads it. Only promises and hints are lost."""

from __future__ import annotations

import re

from triton_tle.llvm import respell_floats

_HINTS = re.compile(
    r" (?:(?:captures|range|nofpclass|dereferenceable|dereferenceable_or_null|dead_on_return)\([^()]*\)"
    r"|initializes\(.*?\)\)|dead_on_return|dead_on_unwind|inreg|nofree|noundef|writable"
    r"|samesign|nneg|disjoint|nusw|#\d+)(?=[ ,)]|$)"
)
_FLAGS_ON_NEW_OPS = re.compile(
    r"\b(trunc|getelementptr(?: inbounds)?|fpext|fptrunc|[su]itofp)"
    r"(?: (?:nuw|nsw|fast|nnan|ninf|nsz|arcp|contract|afn|reassoc))+(?= )"
)


def older(line: str) -> str:
    """`line` holds no quoted text that looks like code."""
    line = _FLAGS_ON_NEW_OPS.sub(r"\1", _HINTS.sub("", line)).replace(" ptrtoaddr ", " ptrtoint ")
    return respell_floats(line)
