"""Puts together a module from several of Triton's layout runs, since one run has one number of warps."""

from __future__ import annotations

import re

from triton_tle._ir.attributes import WARPS_ATTRIBUTE
from triton_tle._ir.builder import Builder, detach, erase
from triton_tle._ir.module import Module, location
from triton_tle._ir.reader import read

_DEFINED = re.compile(r"^(#\w+) = ", re.MULTILINE)
#: A string, which must stay as it is, or the name of an alias.
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|#\w+\b(?![.<])')


def worker_warps(module: Module) -> set[int]:
    return {warps for function in module.functions.values() for warps in function.integers(WARPS_ATTRIBUTE)}


def adopt_workers(module: Module, warps: int, text: str) -> None:
    """Take the functions that run on this many warps from `text`, the module as it was laid out for them."""
    # Each print numbers its aliases anew.
    names = {name: f"{name}_{warps}" for name in _DEFINED.findall(text)}
    other = read(_TOKEN.sub(lambda token: names.get(token[0], token[0]), text))
    module.aliases.update(other.aliases)
    own = module.functions
    for name, function in other.functions.items():
        if function.integers(WARPS_ATTRIBUTE) == [warps]:
            detach(function)
            Builder(own[name], location(function)).insert(function)
            erase(own[name])
