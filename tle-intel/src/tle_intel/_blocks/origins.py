"""Where a value that passed through a loop, a branch or a select comes from."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import SSAValue

from triton_tle import ir


def origins(value: SSAValue, *through: str) -> list[SSAValue]:
    """The values that `value` may be, looking also at the first operand of the ops named in `through`."""

    def step(value: SSAValue) -> Sequence[SSAValue]:
        op = ir.producer(value, *through)
        return op.operands[:1] if op else ir.incoming(value)

    return [found for found in ir.reach(value, step) if not step(found)]
