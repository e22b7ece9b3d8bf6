"""Finds out what this Triton's IR is like. Vendors merge from upstream at any time, so no version says."""

from __future__ import annotations

import contextlib
import functools
import re
import tempfile
from collections.abc import Callable
from typing import Any

from triton._C.libtriton import ir

from triton_tle._triton import RELEASE

#: Each thread has four registers for the one element.
_REPEATED = (
    "tensor<1xi32, #ttg.blocked<{{sizePerThread = [4], threadsPerWarp = [{lanes}], warpsPerCTA = [{warps}], "
    "order = [0]}}>>"
)
_PASSES_A_TENSOR = """module attributes {{{attributes}}} {{
  tt.func public @tle_probe() attributes {{noinline = false}} {{
    %zero = arith.constant dense<0> : {type}
    tt.call @tle_probed(%zero) : ({type}) -> ()
    tt.return
  }}
  tt.func private @tle_probed(%value: {type}) attributes {{noinline = true}} {{ tt.return }}
}}"""
_CAPTURES = """module attributes {"ttg.num-warps" = 4 : i32} {
  tt.func @f(%value: i32) {
    ttg.warp_specialize(%value) default { ttg.warp_yield }
    partition0(%captured: i32) num_warps(4) { ttg.warp_return } : (i32) -> ()
    tt.return
  }
}"""
_repeats: dict[object, bool] = {}


def parse(text: str, context: Any) -> Any:
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".mlir") as file:
        print(text, file=file, flush=True)
        module = ir.parse_mlir_module(file.name, context)
    module.context = context
    return module


def _context() -> Any:
    context = ir.context()
    ir.load_dialects(context)
    return context


@functools.cache
def barrier() -> tuple[str, str]:
    """The name and the properties of the op that synchronises a program and orders its shared memory."""
    context = _context()
    builder = ir.builder(context)
    module = builder.create_module()
    function = builder.get_or_insert_function(module, "f", builder.get_function_ty([], []), "public", False)
    module.push_back(function)
    builder.set_insertion_point_to_start(function.add_entry_block())
    builder.create_barrier()
    builder.ret([])
    return ("ttg.barrier", "addrSpace = 1 : i32") if "ttg.barrier" in module.str() else ("gpu.barrier", "")


@functools.cache
def has_pointers_to_pointers() -> bool:
    """Asking for such a type where there is none would abort the process, but the parser only refuses it."""
    try:
        parse("module { tt.func @f(%pointer: !tt.ptr<!tt.ptr<i32>>) { tt.return } }", _context())
    except RuntimeError:
        return False
    return True


@functools.cache
def captures_on_partitions() -> bool:
    """Whether the captures of `ttg.warp_specialize` are operands of the op inside it."""
    taken: dict[str, int] = {}
    module = parse(_CAPTURES, _context())
    module.walk(lambda op: taken.update({op.get_name(): op.get_num_operands()}))
    return not taken["ttg.warp_specialize"]


def repeats_registers(
    target: object, context: Any, lower: Callable[[Any], object], lanes: int, warps: int, attributes: str
) -> bool:
    """Whether a thread holds several copies of an element when its layout repeats it.

    `lower` is the backend's stage that turns a module with `attributes` into LLVM's dialect, in place.
    """
    if repr(target) not in _repeats:
        type_ = _REPEATED.format(lanes=lanes, warps=warps)
        module = parse(_PASSES_A_TENSOR.format(attributes=attributes, type=type_), context)
        with contextlib.suppress(Exception):  # The step that lowers tensors may have run all the same.
            lower(module)
        fields = re.search(r"@tle_probed\(%\w+: !llvm\.struct<\((.*?)\)>", module.str())
        # A wrong guess fails to compile, because our casts then do not cancel. It gives no wrong result.
        _repeats[repr(target)] = "," in fields[1] if fields else RELEASE < (3, 9)
    return _repeats[repr(target)]
