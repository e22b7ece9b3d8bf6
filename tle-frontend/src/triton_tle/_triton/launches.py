"""What happens when Triton loads a kernel with meshes or collectives.

The driver's refusal of a grid or a cluster becomes the error that autotuners and libraries know.
"""

from __future__ import annotations

import functools
import math
from typing import Any, cast

from triton.compiler import CompiledKernel

from triton_tle import _vendors
from triton_tle._errors import ResidencyError
from triton_tle._interface import Backend


class _Launcher:
    """Triton's launcher of a kernel that uses meshes."""

    def __init__(self, stock: Any, cluster: int) -> None:
        self._stock, self._cluster = stock, cluster

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stock, name)

    def __call__(self, *arguments: Any) -> Any:
        try:
            return self._stock(*arguments)
        except RuntimeError as error:
            if "too many blocks in cooperative launch" in str(error):
                advice = "Launch fewer programs, or smaller ones: one for each multiprocessor always fits"
                raise ResidencyError(math.prod(arguments[:3]), "cooperative grid", advice) from error
            if "cluster misconfiguration" in str(error):
                advice = "Use a smaller cluster, or fewer warps and less shared memory"
                raise ResidencyError(self._cluster, "cluster", advice) from error
            raise


def install() -> None:
    stock_load = CompiledKernel._init_handles

    @functools.wraps(stock_load)
    def load(self: Any) -> None:
        loaded = self.module is not None
        stock_load(self)
        if not loaded and (mesh := getattr(self.metadata, "tle_mesh", None)):
            self._run = _Launcher(self._run, mesh["cluster"])
        # An emulator's or an offline driver's handle is no number.
        if not loaded and getattr(self.metadata, "tle_collectives", False) and isinstance(self.function, int):
            cast(Backend, _vendors.find(self.metadata.target)).keep_cache(self.function)

    CompiledKernel._init_handles = load
