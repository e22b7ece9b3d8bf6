"""What a vendor wheel implements.

A wheel names a `Backend` subclass in the `tle.backends` entry-point group. The frontend decides which
thread touches which address, and where barriers go; the vendor says how one thread does each thing.

Types are written as in MLIR: `"i1"`, `"i32"`, `"f16"`. Memory is moved as integers, and a
shared-memory address is an `i32`. In the public names here, *host* means the installed Triton, and a *tile*
is a staged buffer.
"""

from __future__ import annotations

from triton_tle import _vendors
from triton_tle._interface import (
    INTERFACE,
    Atomic,
    Backend,
    Concurrency,
    Emitter,
    EngineLowering,
    Limits,
    Lowering,
    Meshes,
    MeshLowering,
    Panels,
    Product,
    ReductionLowering,
    SignalLowering,
    Stage,
    Target,
    TensorMemory,
    TensorMemoryLowering,
    Tool,
    Value,
    VoteLowering,
)

__all__ = [
    "INTERFACE",
    "Atomic",
    "Backend",
    "Concurrency",
    "Emitter",
    "EngineLowering",
    "Limits",
    "Lowering",
    "MeshLowering",
    "Meshes",
    "Panels",
    "Product",
    "ReductionLowering",
    "SignalLowering",
    "Stage",
    "Target",
    "TensorMemory",
    "TensorMemoryLowering",
    "Tool",
    "Value",
    "VoteLowering",
    "backend_for",
]


def backend_for(target: Target) -> Backend | None:
    """The installed vendor that serves Triton's `target`. Its own `target` has the lanes of a TLE kernel."""
    return _vendors.find(target)
