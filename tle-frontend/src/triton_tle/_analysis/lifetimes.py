"""When each buffer holds data that will still be read."""

from __future__ import annotations

from xdsl.ir import Operation

from triton_tle._analysis.flow import LOOPS
from triton_tle._ir.dialect import AllocOp, TleOp
from triton_tle._ir.host import Module, ancestors, callee, walk


def allocations(module: Module) -> dict[int, AllocOp]:
    return {op["id"]: op for op in walk(module.root) if isinstance(op, AllocOp)}


def buffers_of(op: TleOp) -> tuple[int, ...]:
    """The buffers that the op itself may touch."""
    scratch = op["scratch"]
    return (op["buffers"] or ()) + (() if scratch is None else (scratch,))


def lifetimes(module: Module) -> dict[int, range]:
    """For each buffer that is accessed, an interval of the kernel's ops in program order.

    A call counts as an access to all that its callee touches. A loop that does not hold the allocation
    keeps the buffer alive throughout, since one iteration may read what another wrote.
    """
    functions = module.functions
    in_function: dict[Operation, set[int]] = {}

    def touched(op: Operation) -> set[int]:
        if op.name != "tt.call":
            return set(buffers_of(op)) if isinstance(op, TleOp) else set()
        function = functions[callee(op)]
        if function not in in_function:
            in_function[function] = {buffer for inner in walk(function) for buffer in touched(inner)}
        return in_function[function]

    ops = walk(module.kernel)
    starts = {op: position for position, op in enumerate(ops)}
    around = {op["id"]: set(ancestors(op)) for op in ops if isinstance(op, AllocOp)}
    found: dict[int, range] = {}
    for op in ops:
        if not isinstance(op, TleOp) and op.name != "tt.call":
            continue
        loops = [parent for parent in ancestors(op) if parent.name in LOOPS]
        for buffer in touched(op):
            whole = next((loop for loop in reversed(loops) if loop not in around.get(buffer, ())), op)
            start, stop = starts[whole], starts[whole.next_op or whole]
            known = found.get(buffer, range(start, stop))
            found[buffer] = range(min(known.start, start), max(known.stop, stop))
    return found
