"""Hooks into the stages of Triton's backends, and their options."""

from __future__ import annotations

import copy
import functools
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import triton.backends
from triton.compiler import CompiledKernel

from triton_tle._interface import Stage, Target

#: An MLIR module, as Triton's bindings hold it.
TritonModule: TypeAlias = Any
#: A frozen dataclass of the backend's, with `num_warps`, `num_stages` and fields of its own.
Options: TypeAlias = Any
Metadata: TypeAlias = dict[str, Any]

#: Where Python notes the warnings that it has shown, so that an autotuner's many compiles show each once.
_shown: dict[Any, Any] = {}


def backends() -> dict[str, type]:
    """The compiler of each backend but our own."""
    return {name: backend.compiler for name, backend in triton.backends.backends.items() if name != "tle"}


def wrap(
    backend: Any,
    fingerprint: Callable[[Target], str],
    adapt: Callable[[Target, dict[str, Stage], Options], None],
) -> None:
    """Let `adapt` change the stages of each compile, and add a `fingerprint` to the key of Triton's cache."""
    if hasattr(backend.add_stages, "tle"):  # It inherits from a backend that is wrapped already.
        return
    stock_hash, stock_add_stages = backend.hash, backend.add_stages

    @functools.wraps(stock_hash)
    def hash_(self: Any) -> str:
        return f"{stock_hash(self)}-tle-{fingerprint(self.target)}"

    @functools.wraps(stock_add_stages)
    def add_stages(
        self: Any, stages: dict[str, Stage], options: Options, *args: object, **kwargs: object
    ) -> None:
        # The stages keep this copy, so it can still be changed once TLE shows up in the kernel.
        options = copy.copy(options)
        stock_add_stages(self, stages, options, *args, **kwargs)
        adapt(self.target, stages, options)

    vars(add_stages)["tle"] = True
    backend.hash, backend.add_stages = hash_, add_stages


def override(options: Options, metadata: Metadata, values: Mapping[str, object]) -> None:
    """For the stages that have yet to run."""
    for name, value in values.items():
        object.__setattr__(options, name, value)
        metadata[name] = value


def link(options: Options, name: str, library: Path) -> None:
    object.__setattr__(options, "extern_libs", (*(options.extern_libs or ()), (name, str(library))))


def show_warnings() -> None:
    """Give the warnings in a kernel's metadata whenever it is compiled, or taken from the cache."""
    stock_init = CompiledKernel.__init__

    @functools.wraps(stock_init)
    def init(self: Any, *args: object, **kwargs: object) -> None:
        stock_init(self, *args, **kwargs)
        for warning in getattr(self.metadata, "tle_warnings", ()):
            warnings.warn_explicit(
                warning["message"], UserWarning, warning["file"], warning["line"], registry=_shown
            )

    CompiledKernel.__init__ = init
