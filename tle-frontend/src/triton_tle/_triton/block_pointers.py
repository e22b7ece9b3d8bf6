"""Triton 3.8 turns a block pointer into plain pointers as it reads the kernel. This keeps the block in view.

For an offline backend that asks, a 2-D load becomes a `BlockLoadOp` in disguise. That backend must turn these
into the ops of earlier releases with `restore_block_loads`, and replace them all before Triton sees the
module.
"""

from __future__ import annotations

import functools
from typing import Any

import triton.language as tl

from triton_tle._ir.ops.blocks import BlockLoadOp
from triton_tle._ir.pins import Record, body_symbol
from triton_tle._triton.stages import TritonModule

#: The key of `codegen_fns` by which a backend asks.
_BLOCKS = "tle.blocks"


def keeping_blocks(codegen_fns: dict[str, Any]) -> dict[str, Any]:
    """What a backend's `get_codegen_implementation` returns, to ask for that."""
    _install()
    return {**codegen_fns, _BLOCKS: True}


def loads_blocks(module: TritonModule) -> bool:
    """Whether it may load a block pointer or a tensor descriptor."""
    found: set[str | None] = set()
    module.walk(lambda op: found.update((op.get_name(), op.get_str_attr("symbol"))))
    return not found.isdisjoint(("tt.make_tensor_ptr", "tt.descriptor_load", BlockLoadOp.name))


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
        fields = [field.handle for field in (self.base, *self.shape, *self.strides, *self.offsets)]
        properties = {"checked": sorted(checked), "padding": option.get("padding_option") or ""}
        record = Record(len(fields), 0, True, list(map(int, loaded.shape)), properties).text()
        call = functools.partial(builder.create_extern_elementwise, "")
        pin = call(record, BlockLoadOp.name, fields, builder.get_int32_ty(), False)
        pins = builder.create_splat(loaded.type.with_element_ty(tl.int32).to_ir(builder), pin)
        block = call("", body_symbol(BlockLoadOp.name), [pins], loaded.type.to_ir(builder), False)
        return tl.tensor(block, loaded.type)

    pointer.load = load
