"""Makes every access to a buffer in tensor memory find each element in the same thread.

The buffer takes the spread of its busiest accesses, which then move no data between threads. Triton
converts the layout for the others.
"""

from __future__ import annotations

from collections import Counter

from xdsl.ir import SSAValue

from triton_tle._ir import source
from triton_tle._ir.builder import Builder, replace
from triton_tle._ir.layout import Layout
from triton_tle._ir.module import Module, defining, find, loops_around, unconverted
from triton_tle._ir.ops import tt
from triton_tle._ir.ops.tmem import TmemAccessOp, TmemLoadOp, TmemOp, TmemStoreOp
from triton_tle._ir.types import Type
from triton_tle._passes.carriers.constants import repeat_as, repeated_element
from triton_tle._passes.context import Context
from triton_tle._passes.layouts import read_layouts
from triton_tle._passes.tmem.columns import Family, families
from triton_tle._passes.tmem.liveness import Liveness
from triton_tle._shapes import Shape, row_major

#: For each bit of a thread's index, how far it moves the element in row-major order.
Spread = tuple[int, ...]

# A guess at the iterations of a loop.
_LOOP_WEIGHT = 16
# The neighbours that a thread holds where no access has a spread that will do.
_VECTOR = 4


def spread_tensor_memory(module: Module, context: Context) -> None:
    if not context.limits.tensor_memory or not find(module.root, TmemOp):
        return
    read_layouts(module, context)
    layouts = context.layouts
    for family in families(Liveness(module), context.scopes.kernel.threads):
        accesses = [op for op in family.ops if isinstance(op, TmemAccessOp)]
        votes: Counter[Spread] = Counter()
        for op in accesses:
            spread = _spread(layouts.of(op, op.data_type))
            if _suits(spread, family) and not (isinstance(op, TmemStoreOp) and repeated_element(op.value)):
                votes[spread] += _LOOP_WEIGHT ** len(loops_around(op))
        chosen = max(votes, key=votes.__getitem__, default=_plain(family))
        for op in accesses:
            layout, data = layouts.of(op, op.data_type), op.data_type
            if _spread(layout) != chosen:
                data = data.encoded(_layout(data, chosen, len(layout.lanes)).encoding)
            _rebuild(module, op, data, family.share)


def _spread(layout: Layout) -> Spread:
    return tuple(map(layout.offset, layout.threads))


def _suits(spread: Spread, family: Family) -> bool:
    """It must repeat with the period, and hold no more copies of an element than it has to."""
    holders = 1 << sum(map(bool, spread))
    return max(spread) < family.period and holders * family.share == family.period


def _plain(family: Family) -> Spread:
    bits = (1 << bit for bit in range(family.threads.bit_length() - 1))
    return tuple(bit * min(family.share, _VECTOR) if bit < family.period else 0 for bit in bits)


def _layout(data: Type, spread: Spread, lane_bits: int) -> Layout:
    def bases(offsets: Spread) -> tuple[Shape, ...]:
        axes = list(zip(row_major(data.shape), data.shape, strict=True))
        return tuple(tuple(offset // stride % size for stride, size in axes) for offset in offsets)

    registers = tuple(1 << bit for bit in range(data.size.bit_length() - 1) if 1 << bit not in spread)
    return Layout(data.shape, bases(registers), bases(spread[:lane_bits]), bases(spread[lane_bits:]))


def _in_layout(build: Builder, value: SSAValue, wanted: Type) -> SSAValue:
    """With one conversion at most, and none for a repeated element."""
    if value.type == wanted:
        return value
    origin = unconverted(value)
    fill = repeated_element(origin) if origin.type != wanted else None
    return repeat_as(build, fill, wanted) if fill else build.in_layout(origin, wanted.encoding)


def _rebuild(module: Module, op: TmemAccessOp, data: Type, share: int) -> None:
    """The same access with one handle, on integers in the layout of `data`."""
    build = Builder(op)
    # Each thread's handle will be its own address, which a change of layout would give to another.
    splat = defining(unconverted(op.operands[0]), tt.Splat)
    if splat is None:
        raise source.error(module, op, "Triton has rewritten this buffer's handle; please report the kernel")
    handle = splat.operands[0]
    integers = data.of(f"i{8 * data.bytes}")
    if isinstance(op, TmemStoreOp):
        value = build.convert(_in_layout(build, op.value, data), integers.element)
        build.tle(TmemStoreOp, [handle, value], [], share=share)
        replace(op)
    else:
        loaded = build.tle(TmemLoadOp, [handle], [integers], share=share).result
        replace(op, [_in_layout(build, build.convert(loaded, data.element), op.data_type)])
