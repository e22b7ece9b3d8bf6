"""Keeps FlagTree's compiler working when our `triton.experimental.tle` takes the place of its own."""

from __future__ import annotations

from importlib.machinery import PathFinder

import triton.experimental
from triton.compiler.code_generator import CodeGenerator


def own_modules() -> list[str]:
    """The folder of FlagTree's own TLE. Its backends always import modules from it, such as `raw`."""
    specs = (PathFinder.find_spec("tle", [folder]) for folder in triton.experimental.__path__)
    return [folder for spec in specs if spec for folder in spec.submodule_search_locations or ()]


def allow_all_primitives() -> None:
    """Its code generator holds each builtin to the list of those that its own TLE has for the GPU."""
    if hasattr(CodeGenerator, "_require_tle_primitive"):
        CodeGenerator._require_tle_primitive = lambda self, primitive: None
