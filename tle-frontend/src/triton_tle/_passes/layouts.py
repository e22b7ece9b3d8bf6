"""Finds out which thread holds which element, in the layouts that Triton chose."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from functools import partial

from triton_tle._analysis import exchanges
from triton_tle._ir import source, syntax
from triton_tle._ir.layout import Layout, Layouts
from triton_tle._ir.module import Module, walk
from triton_tle._ir.ops.base import Op
from triton_tle._ir.ops.tle import TleOp
from triton_tle._ir.types import Encoding, Type, type_, type_of
from triton_tle._passes.context import Context

_WARPS = '"ttg.num-warps"'


def read_layouts(module: Module, context: Context) -> None:
    """Set `context.layouts` for the `tle` ops, and for those of Triton's that may hold a barrier."""
    ops = [op for op in walk(module.root) if isinstance(op, TleOp) or exchanges.is_candidate(op)]
    by_warps: dict[int, dict[Type, Op]] = defaultdict(dict)
    for op in ops:
        kinds = (type_of(value) for value in (*op.operands, *op.results))
        by_warps[context.scopes.of(op).warps].update((kind, op) for kind in kinds if kind.shape)
    layouts = {}
    for warps, owners in by_warps.items():
        found = _ask_triton(module, context, warps, owners)
        for kind, op in owners.items():
            layouts[kind.data] = layout = found[kind.of("i32").data]
            if not layout.is_simple:
                raise source.error(
                    module, op, f"TLE cannot work in the layout of {kind.data}; please report it"
                )
    context.layouts = Layouts(context.scopes, layouts)


def _ask_triton(module: Module, context: Context, warps: int, kinds: Iterable[Type]) -> dict[str, Layout]:
    """Types that differ only in their elements share a layout, so each is asked for as `i32`."""
    tensors = {kind.of("i32").data: kind.shape for kind in kinds}
    if not tensors:
        return {}
    aliases = (f"{name} = {value}" for name, value in module.aliases.items() if not name.startswith("#loc"))
    attributes = syntax.dictionary(syntax.entries(module.root.attribute_text) | {_WARPS: f"{warps} : i32"})
    spelled = context.triton.spell_out(aliases, attributes, tensors)
    repeats = partial(context.triton.repeats_registers, module.root.attribute_text)
    return {
        text: Layout.parse(shape, Encoding.parse(type_(plain).encoding), repeats)
        for (text, shape), plain in zip(tensors.items(), spelled, strict=True)
    }
