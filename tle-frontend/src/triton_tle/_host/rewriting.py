"""Lets a vendor's stage look at a module of Triton's, run Triton's passes on it, and edit it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from triton._C.libtriton import ir, passes

from triton_tle._host import markers, probes
from triton_tle._host.bridge import Bridge
from triton_tle._ir.host import Module
from triton_tle._ir.reader import read
from triton_tle._ir.writer import write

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


def uses_tle(module: Any) -> bool:
    return markers.present(module)


def op_names(module: Any) -> set[str]:
    """Far quicker than `rewritten`, so it can tell whether that is needed."""
    names: set[str] = set()
    module.walk(lambda op: names.add(op.get_name()))
    return names


def run_passes(module: Any, *steps: str | tuple[Any, ...]) -> None:
    """Each step is the name of one of Triton's passes, alone or followed by its arguments."""
    manager = ir.pass_manager(module.context)
    manager.enable_debug()
    for step in steps:
        name, *arguments = (step,) if isinstance(step, str) else step
        _PASSES[name](manager, *arguments)
    # Triton 3.5 takes no name for the run.
    manager.run(module, *["tle"] * ("str" in manager.run.__doc__))


def rewritten(module: Any, rewrite: Callable[[Module], None]) -> Any:
    """The module as `rewrite` leaves it. The one that was given is unusable afterwards."""
    bridge = Bridge(module.context)
    ours = read(bridge.print(module))
    ours.library = bridge.library
    rewrite(ours)
    return bridge.parse(write(ours))
