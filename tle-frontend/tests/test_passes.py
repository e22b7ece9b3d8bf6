"""IR in, IR out: each case in `passes/*.mlir` goes through the passes of its `RUN` line, then filecheck.

A case is a module's functions or, if it has none, the body of a kernel with the arguments in `KERNEL`. What
stands before a file's first case holds for all: its `RUN` line, its aliases, and ops with which each body
starts. `ARCH` names the GPU, and `MODULE` the module's attributes. The kernel's metadata is printed after
the IR.
"""

import dataclasses
import io
import json
import re
from pathlib import Path

import pytest
from filecheck.finput import FInput
from filecheck.matcher import Matcher
from filecheck.options import parse_argv_options
from filecheck.parser import Parser, pattern_for_opts
from triton.backends.compiler import GPUTarget
from xdsl.utils.exceptions import VerifyException

from tle_nvidia import Nvidia
from triton_tle._compile import pipeline
from triton_tle._errors import KernelError, LimitError
from triton_tle._ir.module import find
from triton_tle._ir.ops.shared import AllocOp
from triton_tle._ir.ops.tle import TleOp
from triton_tle._ir.reader import read
from triton_tle._ir.types import type_
from triton_tle._ir.writer import write
from triton_tle._passes.context import Context

KERNEL = """
"tt.func"() <{{sym_name = "kernel"}}> ({{
^bb0(%n: i32, %on: i1, %global: !tt.ptr<i32>):
{}
"tt.return"() : () -> ()
}}) : () -> ()
"""


class Vendor(Nvidia):
    """With 64 KiB of shared memory, and a runtime that launches 64 threads."""

    @property
    def limits(self):
        return dataclasses.replace(super().limits, shared_bytes=65536, launch_threads=64)


class Triton:
    """Answers for Triton. A vector without a layout is dealt out to the threads in turn."""

    def barrier(self):
        return "gpu.barrier", ""

    def captures_on_partitions(self):
        return False

    def repeats_registers(self, attributes):
        return True

    def spell_out(self, preamble, attributes, tensors):
        warps = re.search(r'num-warps" = (\d+)', attributes)[1]
        dealt = f"sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [{warps}], order = [0]"
        aliases = dict(line.split(" = ", 1) for line in preamble) | {"": f"#ttg.blocked<{{{dealt}}}>"}
        return [kind.encoded(aliases.get(kind.encoding, kind.encoding)).data for kind in map(type_, tensors)]


PASSES = dict(pipeline.before_layouts(Vendor(GPUTarget("cuda", 90, 32))) + pipeline.after_layouts())


def cases():
    for path in sorted(Path(__file__).with_name("passes").glob("*.mlir")):
        header, *parts = re.split(r"(?m)^// --- (.*)$", path.read_text(encoding="utf-8"))
        for title, case in zip(parts[::2], parts[1::2], strict=True):
            yield pytest.param(header, case, id=f"{path.stem}: {title}")


def setting(name, header, case, default=""):
    """The case's own line overrides that of its file."""
    return [default, *re.findall(rf"(?m)^// {name}:(.*)$", header + case)][-1].strip()


def passes_of(header, case):
    return [f"tle-{name}" for name in setting("RUN", header, case).split()]


def verify(module):
    for op in find(module.root, TleOp):
        op.verify()


def run(header, case):
    aliases, ops = ("".join(re.findall(rf"(?m)^{start}.*\n", header)) for start in ("#", '[%"]'))
    functions = case if '"tt.func"' in case else KERNEL.format(ops + case)
    attributes = setting("MODULE", header, case)
    module = read(f'{aliases}"builtin.module"() ({{\n{functions}\n}}) {{{attributes}}} : () -> ()')
    context = Context(Vendor(GPUTarget("cuda", int(setting("ARCH", header, case, "90")), 32)), 4, Triton())
    try:
        verify(module)
        pipeline.run_pipeline([(name, PASSES[name]) for name in passes_of(header, case)], module, context)
        verify(module)
    except (KernelError, LimitError, VerifyException) as error:
        return f"error: {error}"
    notes = context.metadata | {"calls": sorted(context.calls)}
    return "\n".join([write(module), *(f"{key}: {json.dumps(value)}" for key, value in notes.items())])


def matches(case, output):
    options = parse_argv_options(["filecheck", "case"])
    checks = Parser(options, io.StringIO(case), *pattern_for_opts(options))
    return Matcher(options, FInput("output", output), checks).run() == 0


@pytest.mark.parametrize("header, case", list(cases()))
def test_pass(header, case):
    output = run(header, case)
    assert output.startswith("error") == ("CHECK: error" in case), output
    assert matches(case, output), output


def test_every_pass_has_a_case():
    assert {name for case in cases() for name in passes_of(*case.values)} == set(PASSES)


def test_a_mistyped_property_is_an_error():
    op = AllocOp.make([], [type_("!tt.ptr<i32>")], {"size": 4})
    assert (op["size"], op["offset"]) == (4, None)
    with pytest.raises(KeyError, match="ofset"):
        op["ofset"]
    with pytest.raises(AttributeError, match="no offset yet"):
        _ = op.offset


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
    text = run("// RUN: verify\n", body)
    assert re.findall(r'"llvm\.\w+"\(.*?\)\[(.*)\]', text) == ["^bb2", "^bb2, ^bb3"]
