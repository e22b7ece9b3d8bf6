"""Moves modules between Triton and xDSL, and answers the passes' questions about Triton's IR."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import triton
from triton._C.libtriton import ir

from triton_tle._errors import KernelError
from triton_tle._interface import Target
from triton_tle._ir.module import Module
from triton_tle._ir.reader import read
from triton_tle._ir.types import Encoding, type_
from triton_tle._ir.writer import write
from triton_tle._shapes import Shape
from triton_tle._triton import probes
from triton_tle._triton.stages import TritonModule

#: MLIR prints the generic form of a module that fails to verify, which an attribute without a dialect
#: prefix makes it do.
_INVALID = "tle_generic"
#: Source files whose lines are Triton's or those of TLE's builtins, not the user's.
_LIBRARY = (
    os.path.dirname(triton.__file__) + os.sep,
    os.path.join(os.path.dirname(os.path.dirname(__file__)), "language", ""),
)
_PLAIN = ("blocked", "linear", "generic_linear")
_MOST_SLICES = 16


def printed(module: TritonModule) -> str:
    """In MLIR's generic form. The module is unusable afterwards."""
    module.set_attr(_INVALID, ir.builder(module.context).get_unit_attr())
    return str(module.str())


def taken(module: TritonModule) -> Module:
    """As our passes see it. The one that was given is unusable afterwards."""
    ours = read(printed(module))
    ours.root.set_attributes({_INVALID: None})
    ours.library = _LIBRARY
    return ours


def given(ours: Module, like: TritonModule) -> TritonModule:
    return probes.parse(write(ours), like.context)


def rewritten(module: TritonModule, rewrite: Callable[[Module], None]) -> TritonModule:
    """The module as `rewrite` leaves it. The one that was given is unusable afterwards."""
    rewrite(ours := taken(module))
    return given(ours, module)


class Bridge:
    """What the passes know as `Triton`. `to_llvm` is the backend's stage that lowers a module's tensors."""

    barrier = staticmethod(probes.barrier)
    captures_on_partitions = staticmethod(probes.captures_on_partitions)

    def __init__(
        self,
        module: TritonModule,
        target: Target,
        warps: int,
        lanes: int,
        to_llvm: Callable[[TritonModule], object],
    ) -> None:
        self._context = module.context
        self._repeats = partial(probes.repeats_registers, target, module.context, to_llvm, lanes, warps)

    def repeats_registers(self, attributes: str) -> bool:
        return self._repeats(attributes)

    def spell_out(self, preamble: Iterable[str], attributes: str, tensors: Mapping[str, Shape]) -> list[str]:
        """Triton gives a reshape that adds dimensions of size 1 a blocked or a linear layout."""
        arguments = ", ".join(f"%{index}: {kind}" for index, kind in enumerate(tensors))
        function = f"tt.func @probe({arguments}) {{ tt.return }}"
        text = "\n".join([*preamble, f"module attributes {{{attributes}}} {{ {function} }}"])
        module, builder = probes.parse(text, self._context), ir.builder(self._context)
        probe = module.get_function("probe")
        builder.set_insertion_point_to_start(builder.new_block())
        return [_spelled(builder, probe.args(index), shape) for index, shape in enumerate(tensors.values())]


def _spelled(builder: Any, value: Any, shape: Shape) -> str:
    """Triton 3.9 answers for a slice with its parent, which may be any layout, so ask until it is plain."""
    for added in range(1, _MOST_SLICES):
        value = builder.create_reshape(value, [*shape, *[1] * added], False)
        if Encoding.parse(type_(text := str(value.get_type())).encoding).kind in _PLAIN:
            return text
    raise KernelError(f"TLE cannot read the layout of {value.get_type()}; please report the kernel")
