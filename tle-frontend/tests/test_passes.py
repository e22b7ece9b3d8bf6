"""IR in, IR out: each case in `passes/NAME.mlir` goes through the pass NAME, and then through filecheck.

A case is a module's functions or, if it has none, the body of a kernel with the arguments in `KERNEL`.
"""

import io
import re
from pathlib import Path

import pytest
from filecheck.finput import FInput
from filecheck.matcher import Matcher
from filecheck.options import parse_argv_options
from filecheck.parser import Parser, pattern_for_opts
from xdsl.utils.exceptions import VerifyException

from triton_tle._analysis.flow import Flow
from triton_tle._analysis.layout import Layout
from triton_tle._analysis.provenance import Provenance
from triton_tle._errors import KernelError, LimitError
from triton_tle._ir.dialect import TleOp
from triton_tle._ir.host import type_, walk
from triton_tle._ir.reader import read
from triton_tle._ir.writer import write
from triton_tle._passes.check_rules import check_rules
from triton_tle._passes.insert_barriers import insert_barriers
from triton_tle._passes.place_buffers import place_buffers
from triton_tle._passes.raise_accesses import raise_accesses

KERNEL = """
"tt.func"() <{{sym_name = "kernel"}}> ({{
^bb0(%n: i32, %on: i1, %global: !tt.ptr<i32>):
{}
"tt.return"() : () -> ()
}}) : () -> ()
"""


class FourWarps(dict):
    """Every vector is dealt out to 128 threads in turn."""

    def __missing__(self, text):
        shape = type_(text).shape
        blocked = "sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]"
        return Layout.parse(shape, blocked, lambda: True) if shape else Layout.scalar(32, 4)


def provenance(module):
    flow = Flow(module)
    origins = Provenance(module, flow)
    check_rules(module, flow, origins)
    raise_accesses(module, flow, origins, 16)


PASSES = {
    "verifiers": lambda module: None,
    "provenance": provenance,
    "placement": lambda module: place_buffers(module, 65536),
    "barriers": lambda module: insert_barriers(module, FourWarps()),
}


def cases():
    for name in PASSES:
        text = Path(__file__).with_name("passes").joinpath(f"{name}.mlir").read_text(encoding="utf-8")
        _, *parts = re.split(r"(?m)^// --- (.*)$", text)
        for title, case in zip(parts[::2], parts[1::2], strict=True):
            yield pytest.param(name, case, id=f"{name}: {title}")


def run(name, case):
    functions = case if '"tt.func"' in case else KERNEL.format(case)
    module = read(f'"builtin.module"() ({{\n{functions}\n}}) : () -> ()')
    try:
        PASSES[name](module)
        for op in walk(module.root):
            if isinstance(op, TleOp):
                op.verify()
    except (KernelError, LimitError, VerifyException) as error:
        return f"error: {error}"
    return write(module)


def matches(case, output):
    options = parse_argv_options(["filecheck", "case"])
    checks = Parser(options, io.StringIO(case), *pattern_for_opts(options))
    return Matcher(options, FInput("output", output), checks).run() == 0


@pytest.mark.parametrize("name, case", list(cases()))
def test_pass(name, case):
    output = run(name, case)
    assert output.startswith("error") == ("CHECK: error" in case), output
    assert matches(case, output), output


def test_filecheck_can_fail():
    assert not matches("// CHECK: tle.barrier\n", "tle.load\n")
    assert not matches("// CHECK: a\n// CHECK-NOT: b\n// CHECK: c\n", "a\nb\nc\n")


def test_branches_of_any_dialect_keep_their_successors():
    body = """
    "llvm.br"(%n)[^loop] : (i32) -> ()
    ^loop(%i: i32):
    "llvm.cond_br"(%on, %i)[^loop, ^end] : (i1, i32) -> ()
    ^end:
    """
    text = run("verifiers", body)
    assert re.findall(r'"llvm\.\w+"\(.*?\)\[(.*)\]', text) == ["^bb2", "^bb2, ^bb3"]
