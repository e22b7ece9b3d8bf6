"""Finds the vendor wheels, and fingerprints the code that decides what a kernel compiles to."""

from __future__ import annotations

import hashlib
import sys
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path

from triton_tle.plugin import Backend, Target


@cache
def _installed() -> dict[str, type[Backend] | Exception]:
    """Each vendor's class, or why it does not load: a broken wheel must not stop other kernels."""
    found: dict[str, type[Backend] | Exception] = {}
    for entry in entry_points(group="tle.backends"):
        try:
            found[entry.name] = entry.load()
        except Exception as error:
            found[entry.name] = error
    return found


def working() -> list[type[Backend]]:
    return [vendor for vendor in _installed().values() if not isinstance(vendor, Exception)]


def find(target: Target) -> Backend | None:
    return next((vendor(target) for vendor in working() if vendor.supports(target)), None)


def offline_host(target: Target) -> type | None:
    vendor = find(target)
    return vendor.offline_host() if vendor else None


def why_missing(target: Target, host_backend: str) -> str:
    installed = ", ".join(
        f"tle-{name}" + (f" (failed to load: {vendor!r})" if isinstance(vendor, Exception) else "")
        for name, vendor in _installed().items()
    )
    return (
        f"this kernel uses TLE, but no installed vendor wheel supports {target.backend}:{target.arch} "
        f"(installed: {installed or 'none'}). Install the tle-<vendor> wheel for Triton's "
        f"'{host_backend}' backend, or run on the CPU with TRITON_INTERPRET=1."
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
        paths += [source.parent if hasattr(root, "__path__") else source, vendor.device_library]
    return hashlib.sha256(b"".join(map(_digest, paths))).hexdigest()
