"""Makes Triton's scratch memory in a callee safe beside the arena and tiles, which move it from byte 0."""

from __future__ import annotations

from typing import cast

from xdsl.ir import Operation

from triton_tle._ir import syntax
from triton_tle._ir.builder import Builder
from triton_tle._ir.host import HostOp, Module, callee, function_of, walk

_NO_SCRATCH = (
    *("arith.", "math.", "scf.", "cf.", "tle.", "tt.addptr", "tt.bitcast", "tt.broadcast", "tt.expand_dims"),
    *("tt.get_", "tt.int_to_ptr", "tt.load", "tt.make_range", "tt.ptr_to_int", "tt.return", "tt.splat"),
    "tt.store",
)


def isolate_calls(module: Module, barrier: tuple[str, str]) -> None:
    """A call gets a `barrier` on each side: some Tritons order its scratch memory as if it were at byte 0."""
    functions = module.functions
    calls = [op for op in walk(module.root) if op.name == "tt.call"]
    # Triton reserves room for a callee, but starts it there only if the *caller* has an offset too.
    # Its allocator overwrites the offsets of the calls.
    for op in {*calls, *map(function_of, calls)}:
        attributes = syntax.entries(cast(HostOp, op).attribute_text) | {"allocation.offset": "0 : i32"}
        cast(HostOp, op).attribute_text = syntax.dictionary(attributes)
    for call in calls:
        if not all(op.name.startswith(_NO_SCRATCH) for op in walk(functions[callee(call)])):
            for anchor in (call, cast(Operation, call.next_op)):
                Builder(anchor).host(barrier[0], [], [], barrier[1])
