"""What became of each block load, for the kernel's metadata and for Triton's diagnostics."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from typing import Literal, TypedDict

from tle_intel._blocks.rules import RULES

#: The key of a compiled kernel's metadata.
KEY = "tle_block_loads"


class Remark(TypedDict):
    location: str
    #: "host" is a load that Intel's Triton gets as it was written, because the rules cannot be checked.
    path: Literal["block", "guarded", "ordinary", "host"]
    #: The rule that failed, or those that the guard checks.
    rules: list[str]
    #: How each sub-group reads its part, on the offline target.
    tiles: str


def describe(remark: Remark) -> str:
    rules, tiles = remark["rules"], f" ({remark['tiles']})" if remark["tiles"] else ""
    if remark["path"] == "block":
        text = f"block read{tiles}: every rule is proven"
    elif remark["path"] == "guarded":
        text = f"block read{tiles}, or ordinary loads if a run-time check fails: {', '.join(rules)}"
    else:
        path = "ordinary loads" if remark["path"] == "ordinary" else "left to Intel's compiler, unchecked"
        text = f"{path}: the rule '{rules[0]}' asks that {RULES[rules[0]]}"
    return f"{remark['location']}: remark: {text}"


def show(remarks: Iterable[Remark]) -> None:
    if "remarks" in os.environ.get("MLIR_ENABLE_DIAGNOSTICS", ""):
        for remark in remarks:
            print(describe(remark), file=sys.stderr)
