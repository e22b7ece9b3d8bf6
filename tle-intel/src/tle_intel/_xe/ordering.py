"""Keeps a program's accesses to global memory in order, where we changed which thread makes them.

A kernel that updates a block in place counts on the thread that read an element being the one that writes
it, or on the barriers round a dot's shared memory. With block reads and DPAS it has neither.
"""

from __future__ import annotations

from collections.abc import Set
from typing import cast

from xdsl.ir import Operation

from tle_intel._xe.reads import BLOCK_READ
from triton_tle import ir

_WRITES = ("tt.store", "tt.atomic_rmw", "tt.atomic_cas", "tt.call")


def is_block_read(op: Operation) -> bool:
    return op.name == "llvm.inline_asm" and cast(ir.HostOp, op).string("asm_string").startswith(BLOCK_READ)


def _place(first: Operation, second: Operation, in_order: bool) -> Operation | None:
    """The op to put a barrier before, outside all loops that hold only `second`; none if it cannot follow."""
    around = set(ir.ancestors(first))
    if not in_order and around.isdisjoint(ir.loops_around(second)):
        return None
    return next(op for op in (second, *ir.ancestors(second)) if op.parent_op() in around)


def insert_barriers(module: ir.Module, moved: Set[Operation]) -> None:
    """`moved` are the stores that took one of our layouts. A callee may hold anything."""
    for function in module.functions.values():
        accesses = [op for op in ir.walk(function) if op.name in ("tt.load", *_WRITES) or is_block_read(op)]
        order = {op: number for number, op in enumerate(accesses)}
        ours = {op for op in accesses if op in moved or op.name == "tt.call" or is_block_read(op)}
        writes = [op for op in accesses if op.name in _WRITES]
        # In a loop, a write of ours also conflicts with itself.
        conflicts = [(write, other) for write in writes for other in (accesses if write in ours else ours)]
        places = {
            _place(first, second, order[first] < order[second])
            for pair in conflicts
            for first, second in (pair, pair[::-1])
        }
        name, properties = ir.BARRIER
        separated = False
        for op in ir.walk(function):
            # One barrier serves a run of reads.
            separated &= op.prev_op is not None and not op.prev_op.regions and op.prev_op.name not in _WRITES
            if op in places and not (separated and is_block_read(op)):
                ir.Builder(op).host(name, [], [], properties)
                separated = True
