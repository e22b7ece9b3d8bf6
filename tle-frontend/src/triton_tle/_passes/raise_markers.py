"""Turns the language's marker calls into ops of the `tle` dialect."""

from __future__ import annotations

import json
from itertools import count
from typing import cast

from triton_tle._host.markers import PROPERTIES_ATTRIBUTE
from triton_tle._ir import source
from triton_tle._ir.builder import Builder, replace
from triton_tle._ir.dialect import OPS, AllocOp, TmemAllocOp
from triton_tle._ir.host import HostOp, Module, callee, type_of, walk


def raise_markers(module: Module) -> None:
    ids = count()
    for op in walk(module.root):
        if op.name != "tt.call" or cast(HostOp, op).get(PROPERTIES_ATTRIBUTE) is None:
            continue
        kind = OPS[".".join(callee(op).split(".")[:2])]
        values = json.loads(cast(HostOp, op).string(PROPERTIES_ATTRIBUTE))
        if kind is AllocOp:
            values.update(id=next(ids), label=source.variable(module, op) or "buffer")
        if kind is TmemAllocOp:
            values.update(label=source.variable(module, op) or "a buffer")
        raised = Builder(op).tle(kind, op.operands, [type_of(result) for result in op.results], **values)
        replace(op, raised.results)
    for function in module.functions.values():
        if not function.regions[0].blocks and function.string("sym_name").startswith("tle."):
            replace(function)
