"""Attaches to Intel's own Triton, which makes block reads itself."""

from __future__ import annotations

import re
from typing import Any, ClassVar

from triton import CompilationError
from xdsl.ir import SSAValue

from tle_intel._blocks import remarks
from tle_intel._blocks.loads import Load
from tle_intel._blocks.rewrite import Read, rewrite_loads
from tle_intel._limits import LANES
from triton_tle import ir
from triton_tle.plugin import Stage

#: Intel's option for the size of a sub-group has had both names.
_LANE_OPTIONS = ("warp_size", "threads_per_warp")
#: A call that returns its argument, and what replaces it.
ANNOTATION = (
    r"(?:tail )?call (?:\w+ )*i32 @llvm\.annotation\S*\(i32 (.*), ptr null, ptr null, i32 0\)(?: #\d+)?",
    r"add i32 \1, 0",
)


class _HandOver:
    lowers: ClassVar[bool] = False

    def read(self, build: ir.Builder, read: Read) -> None:
        return None

    def ordinary(self, build: ir.Builder, load: Load) -> SSAValue:
        return load.ordinary(build)


def guarding_loads(stock: Stage) -> Stage:
    """Wraps `ttir`, so that it gets as block loads only those that may be block reads."""

    def stage(module: Any, metadata: dict[str, Any]) -> Any:
        module = rewrite_loads(module, metadata, _HandOver())
        remarks.show(metadata[remarks.KEY])
        return stock(module, metadata)

    return stage


def with_sixteen_lanes(stock: Stage, options: Any) -> Stage:
    """Wraps `ttgir`, for kernels that use TLE."""

    def stage(module: Any, metadata: dict[str, Any]) -> Any:
        if not ir.uses_tle(module):
            return stock(module, metadata)
        for name in _LANE_OPTIONS:
            if hasattr(options, name):
                object.__setattr__(options, name, LANES)
                metadata[name] = LANES
        module = stock(module, metadata)
        if (lanes := module.get_int_attr("ttg.threads-per-warp")) != LANES:
            raise CompilationError(
                None,
                None,
                f"TLE needs sub-groups of {LANES}, but Intel's compiler chose {lanes} for this kernel. "
                "On some GPUs it does that for tl.dot: move the dot to a kernel without TLE.",
            )
        return module

    return stage


def without_annotations(stock: Stage) -> Stage:
    """Wraps `llir`. The mark that tells the emulator where TLE's buffers start crashes Intel's driver."""

    def stage(module: Any, metadata: dict[str, Any]) -> Any:
        text = stock(module, metadata)
        return re.sub(*ANNOTATION, text) if "tle_buffers" in metadata else text

    return stage
