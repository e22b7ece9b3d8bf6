"""Finds the vendor wheels, and fingerprints the code that decides what a kernel compiles to."""

from __future__ import annotations

import hashlib
import sys
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import NamedTuple

from triton_tle._interface import INTERFACE, Backend, Target
from triton_tle._packaging import store
from triton_tle._packaging.manifest import PluginError


@cache
def installed() -> dict[str, type[Backend] | Exception]:
    """Each vendor's class, or why it does not load: a broken wheel must not stop other kernels."""
    found: dict[str, type[Backend] | Exception] = {}
    for entry in sorted(entry_points(group="tle.backends"), key=lambda entry: entry.name):
        try:
            found[entry.name] = vendor = entry.load()
            if vendor.interface != INTERFACE:
                raise ImportError(
                    f"it needs plugin interface {vendor.interface}, and tle-frontend has {INTERFACE}"
                )
        except Exception as error:
            found[entry.name] = error
    return found


def working() -> list[type[Backend]]:
    return [vendor for vendor in installed().values() if not isinstance(vendor, Exception)]


def find(target: Target) -> Backend | None:
    for name, vendor in installed().items():
        try:
            if not isinstance(vendor, Exception) and vendor.supports(target):
                return vendor(target)
        except Exception as error:
            installed()[name] = error
    return None


class _AnyTarget(NamedTuple):
    backend: str = ""
    arch: str = ""
    warp_size: int = 0


def embedded_library(name: str) -> Path:
    vendor = installed().get(name)
    if vendor is None:
        raise PluginError(f"tle-{name} is not installed; install that wheel first")
    if isinstance(vendor, Exception):
        raise PluginError(f"tle-{name} failed to load: {vendor!r}; reinstall it")
    return vendor(_AnyTarget()).device_library


@cache
def plugin(vendor: type[Backend]) -> store.Plugin:
    """The device library that this process links, checked against its manifest."""
    name = next(name for name, found in installed().items() if found is vendor)
    return store.active(name, embedded_library(name))


def offline_host(target: Target) -> type | None:
    vendor = find(target)
    return vendor.offline_host() if vendor else None


def why_unsupported(target: Target) -> str | None:
    """What the installed wheel of the GPU's own vendor says against it."""
    reasons = (getattr(vendor, "why_not", lambda _: None)(target) for vendor in working())
    return next(filter(None, reasons), None)


def why_missing(target: Target, backend_name: str) -> str:
    if reason := why_unsupported(target):
        return (
            f"this kernel uses TLE, but {reason}. Use a kernel without TLE on this GPU, or run this one on "
            "the CPU with TRITON_INTERPRET=1."
        )
    wheels = ", ".join(
        f"tle-{name}" + (f" (failed to load: {vendor!r})" if isinstance(vendor, Exception) else "")
        for name, vendor in installed().items()
    )
    return (
        f"this kernel uses TLE, but no installed vendor wheel supports {target.backend}:{target.arch} "
        f"(installed: {wheels or 'none'}). Install the tle-<vendor> wheel for Triton's "
        f"'{backend_name}' backend, or run on the CPU with TRITON_INTERPRET=1."
    )


@cache
def _digest(path: Path) -> bytes:
    files = sorted([*path.rglob("*.py"), *path.rglob("*.ll")]) if path.is_dir() else [path]
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).digest()


def fingerprint(target: Target) -> str:
    """Changes with the frontend's code, the vendor's code and the device library."""
    paths = [Path(__file__).parent]
    if vendor := find(target):
        root = sys.modules[type(vendor).__module__.partition(".")[0]]
        source = Path(str(root.__file__))
        paths.append(source.parent if hasattr(root, "__path__") else source)
        try:
            paths.append(plugin(type(vendor)).library)
        except PluginError:  # Only a kernel that uses TLE fails for it, and must not be found in the cache.
            return "no plugin"
    return hashlib.sha256(b"".join(map(_digest, paths))).hexdigest()
