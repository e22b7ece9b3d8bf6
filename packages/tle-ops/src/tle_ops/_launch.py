"""Launches a kernel again without the cost of Triton's dispatch, which exceeds that of a small kernel."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import torch


class Kind(NamedTuple):
    """What Triton's backends specialise a kernel on, for a tensor argument."""

    dtype: torch.dtype
    aligned: bool
    under_2_gib: bool


def kind_of(tensor: torch.Tensor | None) -> Kind | None:
    if tensor is None:
        return None
    return Kind(tensor.dtype, tensor.data_ptr() % 16 == 0, tensor.untyped_storage().nbytes() < 2**31)


class Launch:
    """A kernel with its grid and all but its leading tensor arguments.

    Every call must pass tensors of the same `Kind` as the first, on the same driver and device.
    """

    def __init__(self, kernel: Any, programs: int, warps: int, *arguments: object) -> None:
        self._kernel, self._grid, self._warps, self._arguments = kernel, (programs, 1, 1), warps, arguments
        self._run: Callable[..., None] | None = None

    def __call__(self, *tensors: torch.Tensor | None) -> None:
        if self._run is not None:
            self._run(*tensors, *self._arguments)
            return
        compiled = self._kernel[self._grid](*tensors, *self._arguments, num_warps=self._warps)
        if compiled is not None:  # The interpreter compiles nothing.
            self._run = compiled[self._grid]
