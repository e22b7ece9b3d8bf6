"""Tells who is reading an attribute, for the few attributes whose answer depends on that."""

from __future__ import annotations

import dis
import sys
from typing import NamedTuple


class Caller(NamedTuple):
    module: str
    function: str
    #: Whether it wrote `owner.name`, rather than a call such as `hasattr`.
    uses_dot: bool

    @property
    def package(self) -> str:
        return self.module.partition(".")[0]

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
    code = frame.f_code
    uses_dot = dis.opname[code.co_code[frame.f_lasti]] in ("LOAD_ATTR", "LOAD_METHOD")
    return Caller(str(frame.f_globals.get("__name__")), code.co_name, uses_dot)
