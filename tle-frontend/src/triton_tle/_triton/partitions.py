"""Has Triton's code generator compile each partition's function, and its helpers, apart from the others."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import triton.language as tl
from triton.language import core
from triton.runtime.jit import JITFunction, KernelInterface

from triton_tle._triton import markers
from triton_tle._triton.builtins import Kernel

# Triton makes one `codegen_fns` a compile, so a count that is kept there is the same in every compile.
_FORKS_KEY = "tle.forks"


class _Context:
    """Triton's `caller_context`. Each function that the partition calls inherits it."""

    def __init__(self, fork: int, index: int, warps: int | None) -> None:
        self._fork, self._index, self.warps = fork, index, warps
        self._entered = False

    def mangle(self) -> str:
        return f"_fork{self._fork}_partition{self._index}"

    def initialize_callee(self, function: Any, builder: Any) -> None:
        if self.warps is not None:
            function.set_attr("tle.warps", builder.get_int32_attr(self.warps))
        if not self._entered:  # The first callee is the partition's own function.
            self._entered = True
            function.set_attr("noinline", builder.get_bool_attr(self._index > 0))
            if self._index:
                function.set_attr("tle.worker", builder.get_int32_attr(self._index))


class Fork:
    """One call of `warp_specialize` in a kernel that is being compiled."""

    def __init__(self, kernel: Kernel) -> None:
        self._generator = kernel.generator
        markers.enable(self._generator)
        shared = self._generator.builder.codegen_fns
        self._number = shared[_FORKS_KEY] = shared.get(_FORKS_KEY, 0) + 1

    def call(self, function: Any, arguments: Sequence[Any], index: int = 0, warps: int | None = None) -> Any:
        """Call the default partition, or worker `index`, counted from 1, which has `warps`."""
        context = _Context(self._number, index, warps)
        return self._generator.call_JitFunction(function, list(arguments), {}, caller_context=context)


def in_partition(kernel: Kernel) -> bool:
    return isinstance(kernel.generator.caller_context, _Context)


def warps(kernel: Kernel) -> int:
    """Those that will run the code which is being compiled: a worker's, or else the launch's."""
    own = kernel.generator.caller_context.warps if in_partition(kernel) else None
    return int(own or kernel.generator.builder.options.num_warps)


def is_jit_function(value: object, kernel: Kernel) -> bool:
    return isinstance(value, KernelInterface if kernel.interpreted else JITFunction) and callable(value)


def items(value: Any) -> list[Any] | None:
    """The items of a tuple or list, which keep their constexprs and field names. None for anything else."""
    while isinstance(value, tl.constexpr):
        value = value.value
    return list(value) if isinstance(value, (tuple, list, core.tuple)) else None
