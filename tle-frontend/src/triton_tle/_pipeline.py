"""The order of TLE's passes. Triton's layout passes run between the two halves."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from triton_tle._analysis import exchanges
from triton_tle._analysis.flow import Flow
from triton_tle._analysis.layout import Layout, Layouts
from triton_tle._analysis.preferences import preferences
from triton_tle._analysis.provenance import Provenance
from triton_tle._host import probes
from triton_tle._host.bridge import Bridge
from triton_tle._ir import source
from triton_tle._ir.dialect import TleOp, TmemOp
from triton_tle._ir.host import Module, type_of, walk
from triton_tle._ir.reader import read
from triton_tle._ir.writer import write
from triton_tle._lowering.lower import lower
from triton_tle._lowering.threads import Target
from triton_tle._lowering.tiles import lower_tiles
from triton_tle._passes.align_frames import align_frames
from triton_tle._passes.carriers import park, unpark
from triton_tle._passes.check_pins import Pins
from triton_tle._passes.check_rules import check_rules
from triton_tle._passes.constants import hide_masks, restore_constants
from triton_tle._passes.expand_tiles import expand_tiles
from triton_tle._passes.insert_barriers import insert_barriers
from triton_tle._passes.isolate_calls import isolate_calls
from triton_tle._passes.mark_convergent import mark_convergent
from triton_tle._passes.park_tiles import drop_hints, park_tiles
from triton_tle._passes.pin_loops import pin_loops
from triton_tle._passes.place_buffers import place_buffers
from triton_tle._passes.place_tensor_memory import check_tensor_memory, place_tensor_memory
from triton_tle._passes.raise_accesses import raise_accesses
from triton_tle._passes.raise_markers import raise_markers
from triton_tle._passes.reserve_scratch import reserve_scratch
from triton_tle._passes.shield_factors import shield_factors, unshield_factors
from triton_tle._passes.spread_tensor_memory import spread_tensor_memory
from triton_tle._passes.warn_of_rounding import warn_of_rounding
from triton_tle._report import report
from triton_tle._semantic.checks import BUFFER_ALIGNMENT
from triton_tle.plugin import Backend


class Program:
    def __init__(
        self, vendor: Backend, warps: int, bridge: Bridge, repeats_registers: Callable[[str], bool]
    ) -> None:
        """`repeats_registers` asks the host, given the attributes of a module."""
        self._repeats_registers = repeats_registers
        #: Whether the host must not pipeline some loop.
        self.pins_loops = False
        self._vendor, self._limits, self._warps, self._bridge = vendor, vendor.limits, warps, bridge
        self._threads = warps * vendor.target.warp_size
        self._vector_bytes = min(self._limits.vector_bytes, BUFFER_ALIGNMENT)

    def before_layouts(self, text: str, metadata: dict[str, Any]) -> str:
        module = self._read(text)
        raise_markers(module)
        metadata["tle_warnings"] = [*warn_of_rounding(module), *self._warn_of_threads(module)]
        flow = Flow(module)
        origins = Provenance(module, flow)
        check_rules(module, flow, origins)
        check_tensor_memory(module, self._threads, self._limits.tensor_memory)
        raise_accesses(module, flow, origins, self._vector_bytes)
        self._verify(module, "tle-raise")
        for name, run in self._vendor.passes.items():
            run(module)
            self._verify(module, name)
        place_buffers(module, self._limits.shared_bytes)  # To refuse now what cannot fit; it is redone below.
        expand_tiles(module)
        drop_hints(module, self._limits.shared_bytes if self._limits.tiles else 0)
        self.pins_loops = pin_loops(module)
        if self._limits.tiles:
            park_tiles(module, self._vector_bytes)
        park(module, preferences(module, self._threads, self._vector_bytes))
        shield_factors(module)
        hide_masks(module)
        self._pins = Pins(module)
        return write(module)

    def after_layouts(self, text: str, metadata: dict[str, Any]) -> str:
        module = self._read(text)
        self._pins.check(module)
        unshield_factors(module)
        restore_constants(module)
        unpark(module)
        tiles, metadata["tle_tiles"] = lower_tiles(module)
        if tiles:
            self._verify(module, "tle-lower-tiles")
            self._vendor.overlap(module, tiles)
        metadata["tle_tensor_memory"] = self._place_tensor_memory(module)
        layouts = self._layouts(module)
        reserve_scratch(module, layouts)
        placed = place_buffers(module, self._limits.shared_bytes)
        if placed or tiles:
            isolate_calls(module, probes.barrier())
        insert_barriers(module, layouts)
        self._verify(module, "tle-insert-barriers")
        metadata.update(report(module, placed, layouts))
        target = Target(self._vendor.lowering, layouts, self._vector_bytes, probes.barrier())
        lower(module, target, placed)
        mark_convergent(module)
        if placed or tiles:
            align_frames(module)
        return write(module)

    def _warn_of_threads(self, module: Module) -> list[dict[str, Any]]:
        most = self._limits.launch_threads
        if most is None or self._threads <= most:
            return []
        message = (
            f"this kernel has {self._threads} threads, and its GPU's runtime is known to launch only {most}; "
            f"if the launch fails with OutOfResources, use num_warps={most // self._vendor.target.warp_size}"
        )
        file, line, _ = source.position(module, module.kernel)
        return [{"file": file, "line": line, "message": message}]

    def _place_tensor_memory(self, module: Module) -> list[dict[str, Any]]:
        memory, lowering = self._limits.tensor_memory, self._vendor.lowering.tensor_memory
        if not memory or not lowering or not any(isinstance(op, TmemOp) for op in walk(module.root)):
            return []
        spread_tensor_memory(module, self._layouts(module), self._threads)
        hosted = lowering.host_allocates({op.name for op in walk(module.root)})
        return place_tensor_memory(module, self._threads, memory, hosted)

    def _read(self, text: str) -> Module:
        module = read(text)
        module.library = self._bridge.library
        return module

    def _verify(self, module: Module, after: str) -> None:
        if self._bridge.dumps:
            print(f"// -----// IR Dump After {after} //----- //\n{write(module)}", file=sys.stderr)
        for op in walk(module.root):
            if isinstance(op, TleOp):
                op.verify_()

    def _layouts(self, module: Module) -> Layouts:
        ops = [op for op in walk(module.root) if isinstance(op, TleOp) or exchanges.is_candidate(op)]
        types = {type_of(value): op for op in ops for value in (*op.operands, *op.results)}
        # Types that differ only in their elements share a layout.
        tensors = {type_.of("i32").data: type_.shape for type_ in types if type_.shape}
        aliases = (
            f"{name} = {value}" for name, value in module.aliases.items() if not name.startswith("#loc")
        )
        spelled = self._bridge.spell_out(aliases, module.root.attribute_text, tensors)
        found = {
            text: Layout.parse(shape, encoding, partial(self._repeats_registers, module.root.attribute_text))
            for (text, shape), encoding in zip(tensors.items(), spelled, strict=True)
        }
        found["i32"] = Layout.scalar(self._vendor.target.warp_size, self._warps)
        layouts = {type_.data: found[type_.of("i32").data] for type_ in types}
        for type_, op in types.items():
            if not layouts[type_.data].is_simple:
                raise source.error(
                    module, op, f"TLE cannot work in the layout of {type_.data}; please report it"
                )
        return layouts
