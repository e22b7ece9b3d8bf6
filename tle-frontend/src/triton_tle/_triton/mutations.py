"""Lets `torch.compile` see which tensors a kernel with TLE writes.

It follows the stores in Triton's IR back to the arguments, and through every call. At a marker, which has no
body, it would give up with a warning and take all tensors as written.
"""

from __future__ import annotations

import functools
from typing import Any

from triton._C.libtriton import ir
from triton.compiler import ASTSource

from triton_tle._triton import markers
from triton_tle._triton.callers import caller

#: A pointer that has been in a buffer cannot be followed. Giving up is then the safe answer.
_UNTRACEABLE = ("!tt.ptr<!tt.ptr", "tt.int_to_ptr")


def _give_markers_bodies(module: Any) -> None:
    """No marker touches global memory, so a body that only returns tells the truth about it."""
    declared: list[str] = []
    results: dict[str, list[Any]] = {}

    def note(op: Any) -> None:
        if op.get_name() == "tt.func" and op.get_region(0).empty():
            declared.append(op.get_str_attr("sym_name"))
        elif op.get_name() == "tt.call":
            types = [op.get_result(index).get_type() for index in range(op.get_num_results())]
            results[op.get_flat_symbol_ref_attr("callee")] = types

    module.walk(note)
    builder = ir.builder(module.context)
    for name in filter(results.__contains__, declared):
        builder.set_insertion_point_to_start(module.get_function(name).add_entry_block())
        builder.ret([builder.create_poison(type_) for type_ in results[name]])


def install() -> None:
    stock_make_ir = ASTSource.make_ir

    @functools.wraps(stock_make_ir)
    def make_ir(*args: object, **kwargs: object) -> Any:
        module, asker = stock_make_ir(*args, **kwargs), caller()
        # torch analyses this module and throws it away. It compiles another.
        if (asker.package, asker.function) == ("torch", "generate_ttir") and markers.present(module):
            text = str(module)
            if not any(sign in text for sign in _UNTRACEABLE):
                _give_markers_bodies(module)
        return module

    ASTSource.make_ir = make_ir
