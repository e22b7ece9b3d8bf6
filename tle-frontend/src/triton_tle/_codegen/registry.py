"""Finds the code for each op. A lowering names its op, so that no list of them exists."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.ir import SSAValue

from triton_tle._codegen.emitter import Thread
from triton_tle._ir.layout import Layouts
from triton_tle._ir.ops.tle import Kind, TleOp

Lower = Callable[[Thread, Kind], Sequence[SSAValue]]
ScratchBytes = Callable[[Kind, Layouts], int]

LOWERINGS: dict[type[TleOp], Lower[Any]] = {}
SCRATCH_BYTES: dict[type[TleOp], ScratchBytes[Any]] = {}


def lowers(
    kind: type[Kind], scratch_bytes: ScratchBytes[Kind] | None = None
) -> Callable[[Lower[Kind]], Lower[Kind]]:
    """The function below builds one thread's share of such an op, and returns what replaces its results.

    For an `ExchangingOp`, `scratch_bytes` says how large a buffer it needs in the layouts that it got.
    """

    def decorate(function: Lower[Kind]) -> Lower[Kind]:
        LOWERINGS[kind] = function
        if scratch_bytes:
            SCRATCH_BYTES[kind] = scratch_bytes
        return function

    return decorate
