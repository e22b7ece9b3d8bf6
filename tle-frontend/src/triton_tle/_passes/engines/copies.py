"""Copies that a barrier or a pipe waits for in place of the threads that start them."""

from __future__ import annotations

from xdsl.ir import SSAValue

from triton_tle._analysis.flow import Flow
from triton_tle._analysis.liveness import allocations
from triton_tle._analysis.slots import stored
from triton_tle._analysis.source_rows import source_vector
from triton_tle._analysis.stability import Stability, writes
from triton_tle._ir import source
from triton_tle._ir.builder import Builder, replace
from triton_tle._ir.module import Module, before, constant, defining, find, following, location, users
from triton_tle._ir.ops import llvm, tt
from triton_tle._ir.ops.engines import BulkLoadOp, BulkStoreOp, ClearOp, CopyOp
from triton_tle._ir.ops.shared import StoreOp
from triton_tle._ir.ops.signals import ArriveOp
from triton_tle._ir.types import type_
from triton_tle._passes.context import Context
from triton_tle._passes.engines.dots import is_zero
from triton_tle._passes.engines.swizzles import Swizzles
from triton_tle._passes.engines.uses import Use, is_current
from triton_tle._passes.first_element import first_element

#: A thread copies no fewer bytes at once.
_LEAST_BYTES = 4


def clear_masked_slots(module: Module, stability: Stability) -> None:
    """Start a buffer at zero if a pipe's writer may skip some of its elements.

    Kernels skip the rows of invalid keys, and give those a weight of 0 in a dot. Whatever another kernel left
    there could be a NaN, which would spread. Not if a peer writes to it, as that may come first.
    """
    for number, buffer in allocations(module).items():
        if any(op.remote and writes(op) for op in stability.accesses[number]):
            continue
        stores = (op for op in stability.accesses[number] if isinstance(op, StoreOp))
        if any(stability.hold(op, "writer") and not constant(op.mask) for op in stores):
            Builder(following(buffer), location(buffer)).tle(ClearOp, [], [], buffers=[number])


def _operands(build: Builder, use: Use, descriptor: SSAValue) -> list[SSAValue]:
    """Triton lowers a descriptor to a pointer. A pin takes neither, so it travels as a number."""
    pointer = build.value(llvm.Cast.name, [descriptor], type_("!llvm.ptr"))
    return [
        first_element(build, use.access.address),
        build.value(llvm.PtrToInt.name, [pointer], type_("i64")),
    ]


def _describe(use: Use, swizzles: Swizzles) -> dict[str, object]:
    sizes = {"rows": use.shape.rows, "row_bytes": use.shape.row_bytes}
    return sizes | {
        "buffers": [swizzles.take(use)],
        "known": use.access.known,
        "element_bytes": use.access.data_type.bytes,
    }


def load(
    module: Module,
    use: Use,
    block: tt.DescriptorLoad,
    arrival: ArriveOp,
    swizzles: Swizzles,
    optional: None,
) -> None:
    store, (descriptor, *at) = use.access, block.operands
    # A pipe's cell is known before the slot is. That of `copy` may be computed after the store.
    build = Builder(arrival if arrival.call == "copy" else store, location(store))
    operands = [*_operands(build, use, descriptor), arrival.cell, *at]
    build.tle(BulkLoadOp, operands, [], cells=arrival.buffers, **_describe(use, swizzles))
    allocations(module)[store.buffers[0]].exclusive = 1
    replace(store)
    if block.results[0].first_use is None:
        replace(block)


def store(use: Use, block: tt.DescriptorStore, swizzles: Swizzles, optional: None) -> None:
    build, (descriptor, _, *at) = Builder(block), block.operands
    build.tle(BulkStoreOp, [*_operands(build, use, descriptor), *at], [], **_describe(use, swizzles))
    replace(block)


def mark_thread_copies(module: Module, stability: Stability, vector_bytes: int) -> None:
    """Mark each store to a pipe's stage that a load feeds. Triton has yet to give both a layout."""
    flow, buffers = Flow(module), allocations(module)
    for op in find(module.root, StoreOp):
        load = defining(stored(op), tt.Load)
        if load is None or load.is_volatile or not all(map(is_zero, load.operands[2:])):
            continue
        if op.volatile or op.remote:
            continue
        vector = source_vector(load.results[0], flow, vector_bytes)
        if vector and is_current(load, op) and (commit := stability.commit_of(op)):
            op.ahead = vector, commit.buffers[0]
            for number in op.buffers:
                buffers[number].exclusive = 1


def start_thread_copies(module: Module, context: Context) -> None:
    """Where the load of a marked store has no other use, and its layout allows, the two become a copy."""
    pipes = set()
    for op in find(module.root, StoreOp):
        load = defining(before(op.data[0], tt.Bitcast), tt.Load)
        if op.ahead is None or load is None or not is_current(load, op):
            continue
        if list(users(load.results[0], through=(tt.Bitcast,))) != [op]:
            continue
        kind, (most, pipe) = op.data_type, op.ahead
        limits = [op.vector] if constant(op.mask) else [op.vector, op.uniform]
        most = min(most, *(sizes[-1] if sizes else 1 for sizes in limits))
        vector = len(context.layouts.of(op, kind).neighbours(len(kind.shape) - 1, most))
        if vector * kind.bytes < _LEAST_BYTES:
            continue
        build = Builder(op)
        data = [build.convert(load.pointer, "i64"), load.mask or build.full(1, kind.of("i1"))]
        values = op.values() | {
            "vector": [*[1] * (len(kind.shape) - 1), vector],
            "element": kind.element,
            "ahead": None,
        }
        build.tle(CopyOp, [op.address, op.mask, *data], [], **values)
        context.note_engine("cp.async", source.position(module, op))
        pipes.add(pipe)
        replace(op)
        replace(load)
    for arrival in find(module.root, ArriveOp):
        if arrival.call == "commit" and pipes.intersection(arrival.buffers):
            arrival.after_copies = 1
