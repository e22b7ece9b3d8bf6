"""Lets the vendor correct what Triton's passes got wrong."""

from __future__ import annotations

from triton_tle._ir.module import Module
from triton_tle._passes.context import Context


def mend(module: Module, context: Context) -> None:
    context.vendor.mend(module)
