"""Launches a kernel again without the cost of Triton's dispatch, which exceeds that of a small kernel."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import triton


class Kind(NamedTuple):
    """What Triton's backends specialise a kernel on, for a tensor argument."""

    dtype: torch.dtype
    aligned: bool
    under_2_gib: bool


#: Looking a named tuple up is several times faster than making it.
_kind = functools.cache(Kind)


def kind_of(tensor: torch.Tensor | None) -> Kind | None:
    if tensor is None:
        return None
    return _kind(tensor.dtype, tensor.data_ptr() % 16 == 0, tensor.untyped_storage().nbytes() < 2**31)


class Launch:
    """A kernel with its grid and all but its leading tensor arguments.

    Every call must pass tensors of the same `Kind` as the first, on the same driver and device.
    """

    def __init__(self, kernel: Any, programs: int, warps: int, *arguments: object, **options: object) -> None:
        self._kernel, self._grid, self._warps, self._arguments = kernel, (programs, 1, 1), warps, arguments
        self._options = options
        self._run: Callable[..., None] | None = None

    def __call__(self, *tensors: torch.Tensor | None) -> None:
        if self._run is not None:
            self._run(*tensors, *self._arguments)
            return
        compiled = launch(self._kernel, self._grid, self._warps, *tensors, *self._arguments, **self._options)
        if compiled is not None:
            self._run = compiled[self._grid]


def launch(kernel: Any, grid: tuple[int, ...], warps: int, *arguments: object, **options: object) -> Any:
    """Launch through Triton's dispatch. Return the compiled kernel, or `None` under the interpreter."""
    run = functools.partial(kernel[grid], *arguments, num_warps=warps, **options)
    compiled = run()
    if not isinstance(kernel, triton.JITFunction):
        return None
    # Triton skips the launch if `jit_cache_hook` returns True, even if the hook has preloaded the kernel.
    if compiled is None and (compiled := run()) is None:
        raise RuntimeError(
            f"tle_ops has no result, because Triton's jit_cache_hook kept the kernel '{kernel.__name__}' "
            "from being compiled; let the hook return False, or preload the kernel"
        )
    # Under `triton.AsyncCompileMode`, this may be a future.
    return compiled.result() if hasattr(compiled, "result") else compiled
