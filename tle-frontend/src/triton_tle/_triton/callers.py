"""Tells who is reading an attribute, for the few attributes whose answer depends on that."""

from __future__ import annotations

import sys
from typing import NamedTuple


class Caller(NamedTuple):
    package: str
    function: str

    @property
    def is_triton(self) -> bool:
        return self.package in ("triton", "triton_tle")

    @property
    def reads_kernel_source(self) -> bool:
        """Whether Triton is resolving a name that a kernel mentions, rather than running its `hasattr`."""
        return self.package == "triton" and self.function != "call_Function"


def caller() -> Caller:
    """The code that called the function which asks."""
    frame = sys._getframe(2)
    return Caller(str(frame.f_globals.get("__name__")).partition(".")[0], frame.f_code.co_name)
