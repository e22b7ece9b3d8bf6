"""The arena: one allocation of Triton's own, alive throughout the kernel, that holds every buffer.

Triton's allocator therefore keeps all its scratch memory clear of ours, that of callees included.
"""

from __future__ import annotations

from typing import cast

from xdsl.ir import Operation, SSAValue

from triton_tle._analysis.flow import returns
from triton_tle._ir import syntax
from triton_tle._ir.builder import Builder
from triton_tle._ir.host import HostOp, Module, callee, function_of, locate, location, type_, type_of, walk
from triton_tle._lowering.threads import Target, Thread

_ROW = 16
#: What Triton itself relies on at the start of shared memory.
_BASE_ALIGNMENT = 1024
_ENCODING = "#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>"


class Arena:
    def __init__(self, module: Module, target: Target, size: int, alignment: int) -> None:
        self._module = module
        kernel = module.kernel
        thread = Thread(cast(Operation, kernel.regions[0].blocks[0].first_op), target, location(kernel))
        self._addresses = {kernel: self._allocate(thread, size, alignment) if size else thread.constant(0)}

    def _allocate(self, thread: Thread, size: int, alignment: int) -> SSAValue:
        # A larger alignment than that of shared memory itself is reached at run time, within spare room.
        spare = max(alignment - _BASE_ALIGNMENT, 0)
        size, static = size + spare, alignment - spare
        # Only the first dimension of Triton's buffers may be any number.
        rows = type_(f"!ttg.memdesc<{-(-size // _ROW)}x{_ROW}xi8, {_ENCODING}, #ttg.shared_memory, mutable>")
        memory = thread.value("ttg.local_alloc", [], rows, f"alignment = {static} : i32")
        for end in returns(self._module.kernel):
            Builder(end).host("ttg.local_dealloc", [memory], [])
        pointer = thread.field(thread.opened(memory, ["ptr<3>", "i32", "i32"]), 0, "!llvm.ptr<3>")
        address = thread.value("llvm.ptrtoint", [pointer], type_("i32"))
        if spare:
            address = thread.arith("andi", thread.arith("addi", address, alignment - 1), -alignment)
        return cast(SSAValue, thread.vendor.announce_arena(thread, address))

    def address(self, op: Operation) -> SSAValue:
        """The arena's `i32` address in the function of `op`, which gains an argument for it if need be."""
        function = function_of(op)
        if function not in self._addresses:
            self._addresses[function] = _add_argument(function)
            for call in walk(self._module.root):
                if call.name == "tt.call" and callee(call) == function.string("sym_name"):
                    call.operands = [*call.operands, self.address(call)]
        return self._addresses[function]


def _add_argument(function: HostOp) -> SSAValue:
    entry = function.regions[0].blocks[0]
    argument = entry.insert_arg(type_("i32"), len(entry.args))
    locate(argument, location(function))
    properties = dict(syntax.entries(function.property_text))
    signature = properties["function_type"]
    inputs = ", ".join(type_of(value).data for value in entry.args)
    properties["function_type"] = f"({inputs}){signature[syntax.closing(signature) :]}"
    if "arg_attrs" in properties:
        properties["arg_attrs"] = f"[{', '.join([*syntax.split(properties['arg_attrs'][1:-1]), '{}'])}]"
    function.property_text = syntax.dictionary(properties)
    return argument
