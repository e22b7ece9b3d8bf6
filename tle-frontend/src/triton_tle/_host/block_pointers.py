"""Triton 3.8 turns a block pointer into plain pointers as it reads the kernel. This keeps the block in view.

A 2-D load becomes a marker, for an offline host that asks. That host must turn the markers into the ops
of earlier releases with `restore_block_loads`, and replace them all before Triton sees the module again.
"""

from __future__ import annotations

import functools
import json
from typing import Any, cast

import triton.language as tl
from xdsl.ir import Operation

from triton_tle._ir.builder import Builder, replace
from triton_tle._ir.host import HostOp, Module, type_, type_of, walk

#: The key of `codegen_fns` by which a host asks, and the marker's symbol.
_BLOCKS = "tle.blocks"
_FIELDS = "tle.block_fields"
_PADDING = {"": "", "zero": ", padding = 1 : i32", "nan": ", padding = 2 : i32"}


def keeping_blocks(codegen_fns: dict[str, Any]) -> dict[str, Any]:
    """What a host's `get_codegen_implementation` returns, to ask for the markers."""
    _install()
    return {**codegen_fns, _BLOCKS: True}


def loads_blocks(module: Any) -> bool:
    """Whether it may load a block pointer or a tensor descriptor."""
    found: set[str | None] = set()
    module.walk(lambda op: found.update((op.get_name(), op.get_str_attr("symbol"))))
    return not found.isdisjoint(("tt.make_tensor_ptr", "tt.descriptor_load", _BLOCKS))


@functools.cache
def _install() -> None:
    pointer = getattr(tl.core, "_block_ptr", None)
    if pointer is None:
        return
    stock = pointer.load

    @functools.wraps(stock)
    def load(self: Any, **given: Any) -> Any:
        loaded, builder = stock(self, **given), given["_semantic"].builder
        option = {key: tl.core._unwrap_if_constexpr(value) for key, value in given.items()}
        special = option.get("volatile") or option.get("cache_modifier") == ".cv"
        if _BLOCKS not in builder.codegen_fns or len(loaded.shape) != 2 or special or loaded.dtype.is_int1():
            return loaded
        checked = tl.core._canonicalize_block_ptr_boundary_check(given.get("boundary_check", ()), 2)
        note = json.dumps([sorted(checked), option.get("padding_option") or ""])
        fields = [field.handle for field in (self.base, *self.shape, *self.strides, *self.offsets)]
        pin = builder.create_extern_elementwise("", note, _FIELDS, fields, builder.get_int32_ty(), False)
        pins = builder.create_splat(loaded.type.with_element_ty(tl.int32).to_ir(builder), pin)
        block = builder.create_extern_elementwise("", "", _BLOCKS, [pins], loaded.type.to_ir(builder), False)
        return tl.tensor(block, loaded.type)

    pointer.load = load


def restore_block_loads(module: Module) -> None:
    for op in cast(list[HostOp], walk(module.root)):
        if op.name == "tt.extern_elementwise" and op.string("symbol") == _BLOCKS:
            pin = cast(HostOp, cast(Operation, op.operands[0].owner).operands[0].owner)
            checked, padding = json.loads(pin.string("libpath"))
            build, block = Builder(op), type_of(op.results[0])
            pointer = build.value("tt.make_tensor_ptr", pin.operands, type_(f"!tt.ptr<{block.data}>"))
            dims = f": {', '.join(map(str, checked))}" if checked else ""
            replace(
                op,
                [
                    build.value(
                        "tt.load", [pointer], block, f"boundaryCheck = array<i32{dims}>{_PADDING[padding]}"
                    )
                ],
            )
            replace(pin)
