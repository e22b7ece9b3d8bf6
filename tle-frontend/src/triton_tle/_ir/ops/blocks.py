"""The load of a block pointer, for the releases of Triton that have no such op."""

from __future__ import annotations

from xdsl.irdl import result_def, var_operand_def

from triton_tle._ir.effects import Carrier, Effect
from triton_tle._ir.ops.tle import Ints, TleOp, define, required
from triton_tle._ir.types import Type


@define(Effect.READS_GLOBAL, Carrier.FIXED)
class BlockLoadOp(TleOp):
    """A 2-D block. `fields` are the base, and then two each of sizes, strides and offsets."""

    # Not a `tle` op: a vendor's offline backend asks for it, and replaces it before TLE's passes run.
    name = "block.load"

    fields = var_operand_def(Type)
    result = result_def(Type)
    #: The dimensions with a boundary check.
    checked = required(Ints)
    padding = required(str)
