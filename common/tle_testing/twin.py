"""Tells whether a failure to compile is Triton's own.

A kernel's *twin* has its buffers in global memory, Triton's own scans, and no TLE. It is only compiled.
"""

import contextlib
import tempfile

import pytest

from triton_tle._compile import pipeline
from triton_tle._compile.driver import _Compile
from triton_tle._ir.builder import Builder, replace
from triton_tle._ir.module import function_of, walk
from triton_tle._ir.ops.registers import CumsumOp
from triton_tle._ir.ops.shared import AllocOp
from triton_tle._ir.ops.tle import TleOp
from triton_tle._ir.types import type_, type_of
from triton_tle._passes.raising.markers import raise_markers
from triton_tle._passes.raising.tiles import expand_tiles

_SPACING = 1 << 20


def _without_tle(module, context):
    raise_markers(module, context)
    expand_tiles(module, context)
    for op in walk(module.root):
        build = Builder(op)
        if isinstance(op, AllocOp):
            arguments = function_of(op).regions[0].blocks[0].args
            memory = next(value for value in arguments if type_of(value).pointee)
            offset = build.full(_SPACING * (op["id"] + 1), type_("i32"))
            start = build.value("tt.addptr", [memory, offset], type_of(memory))
            replace(op, [build.value("tt.bitcast", [start], type_of(op.pointer))])
        elif isinstance(op, CumsumOp):
            add = "arith.addi" if type_of(op.input).is_integer else "arith.addf"
            replace(op, [build.along(kind, op.input, op.axis, add) for kind in ("tt.scan", "tt.reduce")])
        elif isinstance(op, TleOp):
            replace(op, op.operands)


@contextlib.contextmanager
def skipping_tritons_own_failures(compile_again):
    """If the block fails to compile a kernel, and `compile_again` fails on its twin, skip the test."""
    try:
        yield
    except RuntimeError as error:
        if type(error) is not RuntimeError:  # The emulator's errors, say.
            raise
        with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as cache:
            patch.setenv("TRITON_CACHE_DIR", cache)
            patch.setattr(pipeline, "before_layouts", lambda vendor: [("twin", _without_tle)])
            patch.setattr(pipeline, "after_layouts", list)
            patch.setattr(_Compile, "link", _Compile.unchanged)
            try:
                compile_again()
            except RuntimeError as own:
                if str(own) == str(error):
                    pytest.skip(f"Triton fails with the buffers in global memory too: {own}")
        raise
