"""When each buffer of the arena holds data that will still be read."""

from __future__ import annotations

from collections.abc import Container, Iterable

from xdsl.ir import Operation

from triton_tle._ir.module import Module, ancestors, find, walk
from triton_tle._ir.ops import tt
from triton_tle._ir.ops.base import Op
from triton_tle._ir.ops.shared import AllocOp
from triton_tle._ir.ops.tle import TleOp
from triton_tle._ir.regions import Regions


def allocations(module: Module) -> dict[int, AllocOp]:
    return {op.id: op for op in find(module.root, AllocOp)}


def live_ranges(module: Module) -> dict[int, range]:
    """For each buffer that is accessed, an interval of the kernel's ops in program order.

    A call counts as an access to all that its callee touches.
    """
    functions = module.functions
    in_function: dict[Operation, set[int]] = {}

    def touched(op: Operation) -> Iterable[int]:
        if not isinstance(op, tt.Call):
            return op.touched_buffers() if isinstance(op, TleOp) else ()
        function = functions[op.callee]
        if function not in in_function:
            in_function[function] = {buffer for inner in walk(function) for buffer in touched(inner)}
        return in_function[function]

    ops = walk(module.kernel)
    starts: dict[Operation, int] = {op: position for position, op in enumerate(ops)}
    around = {op.id: set(ancestors(op)) for op in ops if isinstance(op, AllocOp)}
    found: dict[int, range] = {}
    for op in ops:
        for buffer in touched(op):
            whole = _alive_throughout(op, around.get(buffer, ()))
            start, stop = starts[whole], starts[whole.next_op or whole]
            known = found.get(buffer, range(start, stop))
            found[buffer] = range(min(known.start, start), max(known.stop, stop))
    return found


def _alive_throughout(access: Op, around_allocation: Container[Op]) -> Op:
    """The outermost op around an access for all of which its buffer must live.

    One iteration of a loop may read what another wrote, unless each allocates anew. Concurrent regions have
    no order, so a buffer of one is alive together with those of all the others.
    """
    whole = access
    for parent in ancestors(access):
        repeats = parent.REGIONS is Regions.LOOPING and parent not in around_allocation
        if repeats or parent.REGIONS is Regions.CONCURRENT:
            whole = parent
    return whole
