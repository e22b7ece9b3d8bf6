"""Compiles host LLVM IR with llvmlite."""

import ctypes
import functools
from typing import Any

import llvmlite.binding as llvm

from .. import _runtime
from .._errors import UnsupportedError
from .builder import RUNTIME_PREFIX
from .translate import CONSTANTS, ENTRY

_HALF_ROUTINES = ("truncsfbf2", "truncdfbf2", "truncsfhf2", "truncdfhf2", "extendhfsf2")
# The bfloat conversions in these flush subnormals, and results should not depend on the host.
_UNWANTED_FEATURES = ("avx512", "avx10", "avxneconvert", "amx")


@functools.cache
def _host() -> tuple[Any, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.load_library_permanently(_runtime.__file__)
    for name in _HALF_ROUTINES:
        llvm.add_symbol(f"__{name}", llvm.address_of_symbol(RUNTIME_PREFIX + name))
    present = [name for name, on in llvm.get_host_cpu_features().items() if on]
    features = ",".join(f"+{name}" for name in present if not name.startswith(_UNWANTED_FEATURES))
    return llvm.Target.from_triple(llvm.get_process_triple()), features


class Code:
    def __init__(self, ir: str) -> None:
        target, features = _host()
        machine = target.create_target_machine(features=features, opt=1, jit=True)
        header = f'target triple = "{machine.triple}"\ntarget datalayout = "{machine.target_data}"\n'
        try:
            module = llvm.parse_assembly(header + ir)
            module.verify()
        except RuntimeError as error:
            raise UnsupportedError(f"llvmlite's LLVM does not accept the kernel's IR: {error}") from None

        # Triton has optimised the kernel already. Only the registers of inline assembly are left to promote.
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
        self._engine = llvm.create_mcjit_compiler(module, machine)
        self._engine.finalize_object()
        self.entry: int = self._engine.get_function_address(ENTRY)

    def constants(self, count: int) -> list[tuple[int, int]]:
        table = (ctypes.c_uint64 * (2 * count)).from_address(self._engine.get_global_value_address(CONSTANTS))
        return [(start, end - start) for start, end in zip(table[::2], table[1::2], strict=True)]
