"""The order of TLE's passes. Triton's layout passes run between the two halves."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable

from triton_tle._codegen.lower import lower
from triton_tle._codegen.scratch import reserve_scratch
from triton_tle._compile.metadata import (
    describe_kernel,
    describe_signals,
    list_library_calls,
    warn_of_threads,
)
from triton_tle._interface import Backend
from triton_tle._ir.module import Module
from triton_tle._ir.writer import write
from triton_tle._passes.carriers.check import check_pins, number_pins
from triton_tle._passes.carriers.constants import hide_masks, restore_constants
from triton_tle._passes.carriers.floating import land_reads
from triton_tle._passes.carriers.loops import keep_loops_in_order
from triton_tle._passes.carriers.park import park
from triton_tle._passes.carriers.shields import shield_factors, unshield_factors
from triton_tle._passes.carriers.unpark import unpark
from triton_tle._passes.collectives import keep_work_in_loops, note_collectives, shorten_reductions
from triton_tle._passes.context import Context, Pass
from triton_tle._passes.engines.choose import use_engines
from triton_tle._passes.engines.copies import start_thread_copies
from triton_tle._passes.engines.epilogues import keep_sums_in_place, restore_stores
from triton_tle._passes.engines.fragments import arrange_dots
from triton_tle._passes.engines.ordering import check_descriptors, drain_stores, finish_copies, insert_fences
from triton_tle._passes.engines.pending import check_dots
from triton_tle._passes.layouts import read_layouts
from triton_tle._passes.mend import mend
from triton_tle._passes.meshes.barriers import guard_cluster
from triton_tle._passes.meshes.batching import batch_remote_loads
from triton_tle._passes.meshes.launch import plan_launch
from triton_tle._passes.ordered_atomics import order_atomics, stripe_atomics
from triton_tle._passes.partitions.form import form_partitions
from triton_tle._passes.partitions.inline import copy_helpers, inline_helpers
from triton_tle._passes.partitions.limits import check_partitions
from triton_tle._passes.placement.buffers import check_arena, place_buffers
from triton_tle._passes.placement.frames import align_frames
from triton_tle._passes.raising.accesses import raise_accesses
from triton_tle._passes.raising.markers import raise_markers
from triton_tle._passes.raising.phases import continue_phases
from triton_tle._passes.raising.rounding import warn_of_rounding
from triton_tle._passes.raising.signals import drop_flags, trace_slots
from triton_tle._passes.raising.tiles import expand_tiles
from triton_tle._passes.reductions import arrange_reductions
from triton_tle._passes.staging.buffers import stage_buffers
from triton_tle._passes.staging.descriptors import lower_staged_buffers, overlap
from triton_tle._passes.staging.hints import drop_hints
from triton_tle._passes.staging.requests import note_requests
from triton_tle._passes.sync.barriers import insert_barriers
from triton_tle._passes.sync.calls import isolate_calls, mark_convergent
from triton_tle._passes.sync.signals import (
    check_ends,
    count_meetings,
    elect_lanes,
    number_barriers,
    weigh_arrivals,
)
from triton_tle._passes.tmem.place import check_tensor_memory, place_tensor_memory
from triton_tle._passes.tmem.spread import spread_tensor_memory
from triton_tle._passes.verify import verify


def before_layouts(vendor: Backend) -> list[tuple[str, Pass]]:
    own = [(name, _of_vendor(run)) for name, run in vendor.passes.items()]
    return [
        *_named(copy_helpers, raise_markers, note_requests, note_collectives),
        *_named(warn_of_rounding, warn_of_threads, plan_launch),
        *_if_concurrent(check_partitions, check_dots, trace_slots, continue_phases),
        *_named(raise_accesses, order_atomics, check_tensor_memory, verify),
        *own,
        *_if_concurrent(drop_flags, use_engines, keep_sums_in_place),
        *_named(
            batch_remote_loads, check_arena, expand_tiles, drop_hints, stage_buffers, keep_loops_in_order
        ),
        *_named(park, shield_factors, hide_masks, number_pins),
    ]


def after_layouts() -> list[tuple[str, Pass]]:
    return [
        *_named(check_pins, unshield_factors, restore_constants, land_reads, unpark),
        *_named(shorten_reductions, arrange_reductions, stripe_atomics, keep_work_in_loops),
        *_if_concurrent(restore_stores, check_descriptors, inline_helpers, form_partitions),
        *_if_concurrent(check_ends, count_meetings, weigh_arrivals, elect_lanes, number_barriers),
        *_named(lower_staged_buffers, mend, overlap),
        *_named(spread_tensor_memory, place_tensor_memory, read_layouts),
        *_if_concurrent(arrange_dots, start_thread_copies, finish_copies, drain_stores, insert_fences),
        *_named(guard_cluster, reserve_scratch, place_buffers, isolate_calls, insert_barriers),
        *_named(verify, describe_kernel),
        *_if_concurrent(describe_signals),
        *_named(lower, mark_convergent, align_frames, list_library_calls),
    ]


def _named(*passes: Pass) -> list[tuple[str, Pass]]:
    return [(f"tle-{run.__name__.replace('_', '-')}", run) for run in passes]


def _if_concurrent(*passes: Pass) -> list[tuple[str, Pass]]:
    """Passes that have nothing to do in a kernel without partitions, barriers, pipes or `wgmma`."""

    def gated(run: Pass) -> Pass:
        return lambda module, context: run(module, context) if module.is_concurrent else None

    return [(name, gated(run)) for name, run in _named(*passes)]


def _of_vendor(rewrite: Callable[[Module], None]) -> Pass:
    def run(module: Module, context: Context) -> None:
        rewrite(module)
        verify(module, context)

    return run


def run_pipeline(passes: Iterable[tuple[str, Pass]], module: Module, context: Context) -> None:
    """With `MLIR_ENABLE_DUMP`, print the module after each pass, as Triton does after its own."""
    dumps = os.environ.get("MLIR_ENABLE_DUMP", "0") not in ("", "0")
    context.enter(module)
    for name, run in passes:
        run(module, context)
        if dumps:
            print(f"// -----// IR Dump After {name} //----- //\n{write(module)}", file=sys.stderr)
