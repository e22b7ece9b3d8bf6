"""Lets a vendor's stage look at a module of Triton's, and run Triton's passes on it."""

from __future__ import annotations

from triton._C.libtriton import ir, passes

from triton_tle._triton import markers, probes
from triton_tle._triton.stages import TritonModule

#: The name and the properties of the op that synchronises a program.
BARRIER = probes.barrier()

_PASSES = {
    "inline": passes.common.add_inliner,
    "canonicalize": passes.common.add_canonicalizer,
    "cse": passes.common.add_cse,
    "symbol-dce": passes.common.add_symbol_dce,
    "assign-layouts": passes.ttir.add_convert_to_ttgpuir,
    "remove-layout-conversions": passes.ttgpuir.add_remove_layout_conversions,
}


def uses_tle(module: TritonModule) -> bool:
    return markers.present(module)


def op_names(module: TritonModule) -> set[str]:
    """Far quicker than `rewritten`, so it can tell whether that is needed."""
    names: set[str] = set()
    module.walk(lambda op: names.add(op.get_name()))
    return names


def run_passes(module: TritonModule, *steps: str | tuple[object, ...]) -> None:
    """Each step is the name of one of Triton's passes, alone or followed by its arguments."""
    manager = ir.pass_manager(module.context)
    manager.enable_debug()
    for step in steps:
        name, *arguments = (step,) if isinstance(step, str) else step
        _PASSES[str(name)](manager, *arguments)
    # Triton 3.5 takes no name for the run.
    manager.run(module, *["tle"] * ("str" in manager.run.__doc__))
