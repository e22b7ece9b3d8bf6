"""An op needs a declaration, a builtin and a lowering, and an entry in no list."""

import pytest
import torch
import triton
import triton.language as tl
from xdsl.irdl import operand_def, result_def

import triton_tle.language  # noqa: F401  It puts TLE's passes into Triton.
from triton_tle._codegen.registry import lowers
from triton_tle._ir.ops.tle import TleOp, define, required
from triton_tle._ir.types import Type, type_of
from triton_tle._triton.builtins import builtin

pytestmark = pytest.mark.compiler


@define()
class FromLaneOp(TleOp):
    """Each thread's elements, as the thread on `lane` of its warp holds them."""

    name = "tle.from_lane"

    input = operand_def(Type)
    result = result_def(Type)
    lane = required(int)


@builtin
def from_lane(kernel, input, lane):
    return kernel.marker("tle.from_lane", [input], [input.type], lane=lane)[0]


@lowers(FromLaneOp)
def _from_lane(thread, op):
    kind, held, lane = type_of(op.input), thread.registers(op.input), thread.constant(op.lane)
    registers = thread.layout(kind).distinct_registers
    return [thread.pack({r: thread.vendor.shuffle(thread, held[r], lane) for r in registers}, kind)]


def test_it_runs(target):
    @triton.jit
    def kernel(x, N: tl.constexpr):
        at = x + tl.arange(0, N)
        tl.store(at, from_lane(tl.load(at), 3))

    x = target.randperm(4 * target.lanes)
    expected = torch.repeat_interleave(x[3 :: target.lanes], target.lanes)
    kernel[(1,)](x, len(x), num_warps=4)
    target.expect(x, expected)
