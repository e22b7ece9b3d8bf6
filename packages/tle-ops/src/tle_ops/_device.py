"""What operators need to know about the device that runs them."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, NamedTuple

import torch
import triton


class Device(NamedTuple):
    lanes: int = 32
    processors: int = 64
    shared_bytes: int = 64 * 1024
    #: The most threads in a program.
    threads: int = 1024
    #: The cache modifier that a volatile load needs to see other programs' writes.
    uncached: str = ""

    def warps(self, threads: int) -> int:
        return max(min(threads, self.threads) // self.lanes, 1)


#: By Triton's backend. The others honour `volatile`, and NVIDIA's refuses a modifier beside it.
_UNCACHED = {"hip": ".cv"}

_module = functools.cache(torch.get_device_module)


def selected(place: torch.device) -> contextlib.AbstractContextManager[object]:
    """A context in which Triton launches on `place`."""
    if place.index is None or _module(place.type).current_device() == place.index:
        return contextlib.nullcontext()
    context: contextlib.AbstractContextManager[object] = _module(place.type).device(place.index)
    return context


def active_driver(place: torch.device) -> Any:
    """Triton's driver, or `None` under its interpreter."""
    if triton.knobs.runtime.interpret:
        return None
    try:
        return triton.runtime.driver.active
    except RuntimeError as error:
        raise _unreachable(place) from error


@functools.lru_cache(maxsize=64)
def describe(driver: Any, place: torch.device) -> Device:
    """The limits of `place`, which must be selected. Raises if `driver` cannot run kernels there."""
    if driver is None:
        return Device()
    if driver.get_active_torch_device().type != place.type:
        raise _unreachable(place)
    properties = driver.utils.get_device_properties(driver.get_current_device())
    target = driver.get_current_target()
    lanes = target.warp_size
    return Device(
        lanes=lanes,
        # A reduction gathers the results of all warps in one.
        threads=min(Device().threads, lanes * lanes),
        processors=properties.get("multiprocessor_count", Device().processors),
        shared_bytes=properties["max_shared_mem"],
        uncached=_UNCACHED.get(target.backend, ""),
    )


def _unreachable(place: torch.device) -> RuntimeError:
    return RuntimeError(
        f"Triton cannot run kernels on a tensor on '{place}'; move it to a GPU, "
        "or set TRITON_INTERPRET=1 before importing Triton to run on the CPU"
    )
