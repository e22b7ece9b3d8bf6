"""Launches a kernel again without the cost of Triton's dispatch, which exceeds that of a small kernel."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

import torch
import triton

from tle_ops._device import is_nvidia
from triton_tle.plugin import backend_for

#: While `warmup` sets it, a launch gives it the kernel, its arguments and its options, and runs nothing.
REHEARSAL: ContextVar[Callable[[Any, tuple[object, ...], dict[str, object]], None] | None]
REHEARSAL = ContextVar("rehearsal", default=None)
#: From this many bytes on, a storage is beyond the buffer instructions of some GPUs.
LARGE_STORAGE = 1 << 31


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
    return _kind(tensor.dtype, tensor.data_ptr() % 16 == 0, tensor.untyped_storage().nbytes() < LARGE_STORAGE)


class Launch:
    """A kernel with its grid and all but its leading arguments, which are tensors or floats.

    Every call must pass tensors of the same `Kind` as the first, on the same driver and device.
    """

    def __init__(self, kernel: Any, programs: int, warps: int, *arguments: object, **options: object) -> None:
        self._kernel, self._grid, self._warps, self._arguments = kernel, (programs, 1, 1), warps, arguments
        self._options = options
        self._run: Callable[[tuple[object, ...]], None] | None = None

    def __call__(self, *tensors: torch.Tensor | float | None) -> None:
        if self._run is not None:
            self._run(tensors + self._arguments)
        elif rehearse := REHEARSAL.get():
            rehearse(self._kernel, (*tensors, *self._arguments), {"num_warps": self._warps, **self._options})
        elif compiled := launch(
            self._kernel, self._grid, self._warps, *tensors, *self._arguments, **self._options
        ):
            self._run = _runner(compiled, self._grid)


def _runner(compiled: Any, grid: tuple[int, ...]) -> Callable[[tuple[object, ...]], None]:
    """Triton's own looks up the device and calls even empty launch hooks, which doubles a launch's cost."""
    stock: Callable[..., None] = compiled[grid]
    if not is_nvidia(backend_for(compiled.metadata.target)):
        # Another vendor's Triton may call its launcher differently.
        return lambda arguments: stock(*arguments)
    driver, knobs, start = triton.runtime.driver.active, triton.knobs.runtime, compiled.run
    stream_of, device = driver.get_current_stream, driver.get_current_device()
    kernel = compiled.function, compiled.packed_metadata, None, None, None

    def run(arguments: tuple[object, ...]) -> None:
        before, after = knobs.launch_enter_hook, knobs.launch_exit_hook
        if getattr(before, "calls", before) or getattr(after, "calls", after):
            stock(*arguments)
        else:
            start(*grid, stream_of(device), *kernel, *arguments)

    return run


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
