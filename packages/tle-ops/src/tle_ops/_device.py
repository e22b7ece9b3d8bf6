"""What operators need to know about the device that runs them."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import torch
import triton

import triton_tle.language as tle
from tle_ops._sizes import floor_power
from triton_tle.plugin import backend_for


class Device(NamedTuple):
    #: The lanes in a warp of a kernel that uses TLE.
    lanes: int = 32
    processors: int = 64
    shared_bytes: int = 64 * 1024
    #: The most threads in a program.
    threads: int = 1024
    #: Whether a volatile load is sure to see other programs' writes. If not, only an atomic is. PTX defines
    #: `ld.volatile` as a relaxed load of system scope, but elsewhere it may hit a stale cache line.
    coherent_volatile: bool = False
    #: The lanes in a warp of a kernel without TLE, if they differ.
    host_lanes: int | None = None
    #: The most programs in a cluster.
    cluster: int = 1
    #: Whether Triton takes a limit on each thread's registers, as `maxnreg`.
    limits_registers: bool = False

    def warps(self, threads: int) -> int:
        return max(min(threads, self.threads) // self.lanes, 1)

    def without_tle(self) -> Device:
        """The device as a kernel of plain Triton gets it."""
        return self._replace(lanes=self.host_lanes or self.lanes)


#: A cluster must fit one of the groups that the processors come in, and a GPU has at most this many.
_CLUSTERS = 8

_UNCHANGED = contextlib.nullcontext()
_module = functools.cache(torch.get_device_module)


@functools.cache
def _current(place: torch.device) -> Callable[[], int] | None:
    """What tells the current device of this kind, unless `place` can only be that."""
    if place.index is None or _module(place.type).device_count() == 1:
        return None
    return cast(Callable[[], int], _module(place.type).current_device)


def is_nvidia(vendor: object) -> bool:
    """The wheel tells, and not Triton's backend, because other vendors call theirs "cuda" too."""
    return type(vendor).__module__.partition(".")[0] == "tle_nvidia"


def is_selected(place: torch.device) -> bool:
    return (current := _current(place)) is None or current() == place.index


def selected(place: torch.device) -> contextlib.AbstractContextManager[object]:
    """A context in which Triton launches on `place`."""
    if is_selected(place):
        return _UNCHANGED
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
    """The limits of `place`, which is selected, or meta for `warmup`. Raises if `driver` cannot reach it."""
    if driver is None:
        return Device()
    if place.type not in (driver.get_active_torch_device().type, "meta"):
        raise _unreachable(place)
    return _limits(driver)


def _limits(driver: Any) -> Device:
    properties = driver.utils.get_device_properties(driver.get_current_device())
    target = driver.get_current_target()
    lanes, threads, shared_bytes = target.warp_size, Device().threads, properties["max_shared_mem"]
    processors, clusters = properties.get("multiprocessor_count", Device().processors), [1]
    # Without a vendor, the compiler refuses the first kernel that uses TLE, and says what to install.
    if vendor := backend_for(target):
        lanes, limits = vendor.target.warp_size, vendor.limits
        threads = min(threads, limits.launch_threads or limits.threads)
        shared_bytes = min(shared_bytes, limits.shared_bytes)
        if limits.meshes and hasattr(tle, "device_mesh"):
            clusters += [size for size in limits.meshes.cluster_sizes if _CLUSTERS * size <= processors]
    return Device(
        lanes=lanes,
        host_lanes=target.warp_size,
        # A reduction gathers the results of all warps in one.
        threads=floor_power(min(threads, lanes * lanes)),
        processors=processors,
        shared_bytes=shared_bytes,
        cluster=floor_power(max(clusters)),
        coherent_volatile=is_nvidia(vendor),
        limits_registers=is_nvidia(vendor),
    )


def _unreachable(place: torch.device) -> RuntimeError:
    return RuntimeError(
        f"Triton cannot run kernels on a tensor on '{place}'; move it to a GPU, "
        "or set TRITON_INTERPRET=1 before importing Triton to run on the CPU"
    )
