"""Markers: calls to functions without a body, which stand for `tle` ops in IR that Triton must accept."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

import triton.language as tl
from triton._C.libtriton import ir

from triton_tle._interface import Target
from triton_tle._ir.attributes import MODULE_ATTRIBUTE, PROPERTIES_ATTRIBUTE

# Triton makes one `codegen_fns` a compile, and shares it between the builders of all its functions.
_MODULE_KEY, _TARGET_KEY = "tle.module", "tle.target"


def begin(codegen_fns: dict[str, Any], target: Target) -> None:
    """Start a kernel's code generation."""
    codegen_fns[_TARGET_KEY] = target


def target(builder: Any) -> Target:
    found: Target = builder.codegen_fns[_TARGET_KEY]
    return found


def enable(generator: Any) -> None:
    builder = generator.builder
    if not enabled(builder):
        builder.codegen_fns[_MODULE_KEY] = (generator.module, generator.context)
        generator.module.set_attr(MODULE_ATTRIBUTE, builder.get_int32_attr(1))


def enabled(builder: Any) -> bool:
    """Whether the kernel has used TLE so far."""
    return _MODULE_KEY in builder.codegen_fns


def release(codegen_fns: dict[str, Any]) -> bool:
    """End a kernel's code generation, and say whether it used TLE."""
    return codegen_fns.pop(_MODULE_KEY, None) is not None


def present(module: Any) -> bool:
    return hasattr(module, "get_int_attr") and module.get_int_attr(MODULE_ATTRIBUTE) is not None


def emit(
    builder: Any, op: str, operands: Sequence[Any], results: Sequence[Any], properties: Mapping[str, object]
) -> list[Any]:
    module, context = builder.codegen_fns[_MODULE_KEY]
    inputs = [operand.type for operand in operands]
    # The name depends on the types alone, never on the order of compilation.
    name = ".".join([op, *(type_.mangle() for type_ in inputs), "to", *(type_.mangle() for type_ in results)])
    if not module.has_function(name):
        signature = builder.get_function_ty(
            [type_.to_ir(builder) for type_ in inputs], [type_.to_ir(builder) for type_ in results]
        )
        # A builder of its own, which has no insertion point inside the kernel.
        module.push_back(
            ir.builder(context).get_or_insert_function(module, name, signature, "private", False)
        )
    call = builder.call(module.get_function(name), [operand.handle for operand in operands])
    call.set_attr(PROPERTIES_ATTRIBUTE, builder.get_string_attr(json.dumps(properties)))
    return [tl.tensor(call.get_result(index), type_) for index, type_ in enumerate(results)]
