"""Ends each `wgmma` whose left factor is in registers before the loop's next iteration overwrites them.

Triton's pipeliner splits such a dot along K, and leaves all but the first part running into the next
iteration. Nothing keeps that from computing its factor in the same registers meanwhile, and `ptxas` often
does. On an H200, plain Triton 3.6 then gives wrong sums, at times in only a few runs. See its issue 9433.
"""

from __future__ import annotations

from typing import cast

from xdsl.ir import Operation

from tle_nvidia._ops import DOT, DOT_WAIT
from triton_tle import ir


def _reads_registers(op: Operation | None) -> bool:
    return op is not None and op.name == DOT and not ir.MemDesc.describes(op.operands[0])


def finish_register_factors(module: ir.Module) -> None:
    for dot in filter(_reads_registers, ir.walk(module.root)):
        wait = cast(ir.HostOp, dot.next_op)
        if wait.name != DOT_WAIT or wait.integers("pendings") == [0]:
            continue
        users = [use.operation for result in wait.results for use in result.uses]
        if len(users) == 1 and _reads_registers(users[0]) and users[0].parent is dot.parent:
            ir.replace(wait, wait.operands)  # The next part's wait ends this one too.
        else:
            wait.property_text = "pendings = 0 : i32"
