"""Makes every access to a buffer in tensor memory find each element in the same thread.

The buffer takes the spread of its busiest accesses, which then move no data between threads. Triton
converts the layout for the others.
"""

from __future__ import annotations

from collections import Counter

from xdsl.ir import SSAValue

from triton_tle._analysis.flow import LOOPS
from triton_tle._analysis.layout import Layout, Layouts
from triton_tle._analysis.tmem_columns import Family, families
from triton_tle._analysis.tmem_lifetimes import Lifetimes
from triton_tle._ir.builder import Builder, replace
from triton_tle._ir.dialect import TmemAccessOp, TmemLoadOp, TmemStoreOp
from triton_tle._ir.host import Module, Type, ancestors, producer, tensor, unconverted
from triton_tle._ir.source import error
from triton_tle._passes.constants import repeat_as, repeated_element
from triton_tle._semantic.checks import row_major

#: For each bit of a thread's index, how far it moves the element in row-major order.
Spread = tuple[int, ...]

# A guess at the iterations of a loop.
_LOOP_WEIGHT = 16
# The neighbours that a thread holds where no access has a spread that will do.
_VECTOR = 4


def spread_tensor_memory(module: Module, layouts: Layouts, threads: int) -> None:
    for family in families(Lifetimes(module), threads):
        accesses = [op for op in family.ops if isinstance(op, TmemAccessOp)]
        votes: Counter[Spread] = Counter()
        for op in accesses:
            spread = _spread(layouts[op.data_type.data])
            if _suits(spread, family) and not (isinstance(op, TmemStoreOp) and repeated_element(op.value)):
                votes[spread] += _LOOP_WEIGHT ** sum(parent.name in LOOPS for parent in ancestors(op))
        chosen = max(votes, key=votes.__getitem__, default=_plain(family))
        for op in accesses:
            layout, data = layouts[op.data_type.data], op.data_type
            if _spread(layout) != chosen:
                data = tensor(data.shape, data.element, _encoding(data, chosen, len(layout.lanes)))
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


def _encoding(data: Type, spread: Spread, lane_bits: int) -> str:
    def bases(offsets: Spread) -> list[list[int]]:
        axes = list(zip(row_major(data.shape), data.shape, strict=True))
        return [[offset // stride % size for stride, size in axes] for offset in offsets]

    registers = tuple(1 << bit for bit in range(data.size.bit_length() - 1) if 1 << bit not in spread)
    lanes, warps = bases(spread[:lane_bits]), bases(spread[lane_bits:])
    return f"#ttg.linear<{{register = {bases(registers)}, lane = {lanes}, warp = {warps}, block = []}}>"


def _in_layout(build: Builder, value: SSAValue, wanted: Type) -> SSAValue:
    source = unconverted(value)
    if wanted in (value.type, source.type):
        return value if value.type == wanted else source
    if fill := repeated_element(source):
        return repeat_as(build, fill, wanted)
    return build.value("ttg.convert_layout", [source], wanted)


def _rebuild(module: Module, op: TmemAccessOp, data: Type, share: int) -> None:
    """The same access with one handle, on integers in the layout of `data`."""
    build = Builder(op)
    # Each thread's handle will be its own address, which a change of layout would give to another.
    splat = producer(unconverted(op.operands[0]), "tt.splat")
    if splat is None:
        raise error(module, op, "Triton has rewritten this buffer's handle; please report the kernel")
    handle = splat.operands[0]
    integers = data.of(f"i{8 * data.bytes}")
    if isinstance(op, TmemStoreOp):
        value = build.convert(_in_layout(build, op.value, data), integers.element)
        build.tle(TmemStoreOp, [handle, value], [], share=share)
        replace(op)
    else:
        loaded = build.tle(TmemLoadOp, [handle], [integers], share=share).result
        replace(op, [_in_layout(build, build.convert(loaded, data.element), op.data_type)])
