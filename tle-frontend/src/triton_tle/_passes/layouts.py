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
    layouts: dict[str, Layout] = {}
    for warps, owners in by_warps.items():
        layouts |= (found := _read(module, context, warps, owners))
        for kind, op in owners.items():
            if not found[kind.of("i32").data].is_simple:
                raise source.error(
                    module, op, f"TLE cannot work in the layout of {kind.data}; please report it"
                )
    context.layouts = Layouts(context.scopes, layouts)


def _read(module: Module, context: Context, warps: int, kinds: Iterable[Type]) -> dict[str, Layout]:
    """Types that differ only in their elements share a layout, so each is read as `i32`."""
    encodings = {kind.of("i32").data: module.encoding(kind.encoding) for kind in kinds}
    if others := {text: type_(text).shape for text, each in encodings.items() if each.kind != "blocked"}:
        aliases = (f"{name} = {value}" for name, value in module.aliases.items() if name[:4] != "#loc")
        attributes = syntax.entries(module.root.attribute_text) | {_WARPS: f"{warps} : i32"}
        spelled = context.triton.spell_out(aliases, syntax.dictionary(attributes), others)
        for text, plain in zip(others, spelled, strict=True):
            encodings[text] = Encoding.parse(type_(plain).encoding)
    repeats = partial(context.triton.repeats_registers, module.root.attribute_text)
    return {text: Layout.parse(type_(text).shape, each, repeats) for text, each in encodings.items()}
