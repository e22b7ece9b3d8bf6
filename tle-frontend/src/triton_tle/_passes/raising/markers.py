"""Turns the language's marker calls into ops of the `tle` dialect."""

from __future__ import annotations

import json
from itertools import count

from triton_tle._ir import source
from triton_tle._ir.attributes import CONCURRENT_ATTRIBUTE, PROPERTIES_ATTRIBUTE
from triton_tle._ir.builder import Builder, replace
from triton_tle._ir.module import Module, find
from triton_tle._ir.ops import tt
from triton_tle._ir.ops.tle import OPS, ConcurrentOp
from triton_tle._ir.types import type_of
from triton_tle._passes.context import Context


def raise_markers(module: Module, context: Context) -> None:
    """An op that declares an `id` is numbered, and one with a `label` is named after its variable."""
    ids = count()
    for call in find(module.root, tt.Call):
        if call.get(PROPERTIES_ATTRIBUTE) is None:
            continue
        kind = OPS[".".join(call.callee.split(".")[:2])]
        values, declared = (
            json.loads(call.string(PROPERTIES_ATTRIBUTE)),
            kind.get_irdl_definition().properties,
        )
        if "id" in declared:
            values["id"] = next(ids)
        if "label" in declared:
            values["label"] = source.variable(module, call) or values.get("label", "buffer")
        raised = Builder(call).tle(kind, call.operands, list(map(type_of, call.results)), **values)
        replace(call, raised.results)
        if isinstance(raised, ConcurrentOp):
            module.root.set_attributes({CONCURRENT_ATTRIBUTE: ""})
    for function in module.functions.values():
        if not function.regions[0].blocks and function.symbol.startswith("tle."):
            replace(function)
