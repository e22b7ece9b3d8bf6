"""Hopper's engines: the tensor memory accelerator (TMA), and `wgmma`."""

from __future__ import annotations

from collections.abc import Sequence

from tle_nvidia._assembly import REGISTERS, instruction, listed
from triton_tle.plugin import Emitter, EngineLowering, Panels, Product, Value

#: PTX's name for each element type, and the depth of one instruction on it.
_ELEMENTS = {
    "f16": ("f16", 16),
    "bf16": ("bf16", 16),
    "f32": ("tf32", 8),
    "f8E4M3FN": ("e4m3", 32),
    "f8E5M2": ("e5m2", 32),
    "i8": ("s8", 32),
}
#: A matrix descriptor's code for each width of panel.
_SWIZZLES = {128: 1, 64: 2, 32: 3}
#: Its fields count in units of 16 bytes, within 256 KiB.
_UNIT, _ADDRESSES = 16, 1 << 18
#: A swizzle repeats after this many rows.
_PERIOD = 8


def _descriptor(emit: Emitter, panels: Panels) -> Value:
    """The address, the distance to the next panel, that to the next 8 rows, and the swizzle."""
    address = emit.op("arith.andi", [panels.address, emit.constant(_ADDRESSES - 1)], "i32")
    start = emit.op("arith.divui", [address, emit.constant(_UNIT)], "i32")
    # An instruction never leaves its panel along the depth, so the hardware then ignores that distance.
    panel = 1 if panels.along_depth else panels.stride % _ADDRESSES // _UNIT
    # LLVM would hoist a plain addition out of loops, and keep a register for each instruction's descriptor.
    (low,) = emit.asm(f"add.s32 $0, $1, {panels.offset // _UNIT | panel << 16};", "=r,r", [start], ["i32"])
    high = _PERIOD * panels.width // _UNIT | _SWIZZLES[panels.width] << 30
    (whole,) = emit.regroup([low, emit.constant(high - (high >> 31 << 32))], "i64")
    return whole


def _constraints(emit: Emitter, values: Sequence[Value]) -> list[str]:
    return [REGISTERS[emit.type_of(value)] for value in values]


def _updating(emit: Emitter, text: str, sums: Sequence[Value], inputs: Sequence[Value] = ()) -> list[Value]:
    """An instruction that changes `sums` in place. Its operands are those, and then `inputs`."""
    outputs = [f"={letter}" for letter in _constraints(emit, sums)]
    constraints = [*outputs, *_constraints(emit, inputs), *map(str, range(len(sums)))]
    return emit.asm(text, ",".join(constraints), [*inputs, *sums], [emit.type_of(word) for word in sums])


class Hopper(EngineLowering):
    def fence(self, emit: Emitter) -> None:
        instruction(emit, "fence.proxy.async.shared::cta")

    def expect(self, emit: Emitter, cell: Value, size: int, mask: Value) -> None:
        instruction(emit, f"mbarrier.expect_tx.shared.b64 [$0], {size}", mask, [cell])

    def load(
        self, emit: Emitter, address: Value, descriptor: Value, at: Sequence[Value], cell: Value, mask: Value
    ) -> None:
        name = f"cp.async.bulk.tensor.{len(at)}d.shared::cluster.global.mbarrier::complete_tx::bytes"
        text = f"{name} [$0], [$1, {listed(3, len(at))}], [$2]"
        instruction(emit, text, mask, [address, descriptor, cell, *reversed(at)])

    def store(
        self, emit: Emitter, address: Value, descriptor: Value, at: Sequence[Value], mask: Value
    ) -> None:
        text = (
            f"cp.async.bulk.tensor.{len(at)}d.global.shared::cta.bulk_group [$1, {listed(2, len(at))}], [$0]"
        )
        instruction(emit, text, mask, [address, descriptor, *reversed(at)])
        instruction(emit, "cp.async.bulk.commit_group")

    def drain(self, emit: Emitter) -> None:
        instruction(emit, "cp.async.bulk.wait_group.read 0")

    def renew(self, emit: Emitter, words: Sequence[Value]) -> list[Value]:
        """Copies, since ptxas 12.8 and 12.9 may give the words' own registers away within the loop.

        They do if a wait and another `wgmma` follow. The mask is all ones, but cannot leave the loop.
        """
        (ones,) = instruction(emit, "activemask.b32 $0", other=[emit.constant(0)])
        return [emit.op("arith.andi", [word, ones], "i32") for word in words]

    def open_products(self, emit: Emitter, words: Sequence[Value]) -> None:
        # As inputs, the registers are written before the fence.
        instruction(emit, "wgmma.fence.sync.aligned", None, words)

    def multiply(self, emit: Emitter, product: Product, sums: Sequence[Value] | None) -> list[Value]:
        left, right, total = product.elements
        (first, depth), (second, _) = _ELEMENTS[left], _ELEMENTS[right]
        count = product.columns // (4 if total == "f16" else 2)
        in_memory = [factor for factor in (product.left, product.right) if isinstance(factor, Panels)]
        registers = [] if isinstance(product.left, Panels) else list(product.left)
        inputs = [*registers, *(_descriptor(emit, panels) for panels in in_memory)]
        operands = [
            listed(0, count),
            listed(count, len(registers)) if registers else f"${count}",
            f"${count + len(inputs) - 1}",
            "0" if sums is None else "1",
            *["1", "1"] * (total != "i32"),  # Neither factor is negated.
            *(str(int(not panels.along_depth)) for panels in in_memory if depth == 16),
        ]
        shape, kinds = f"m64n{product.columns}k{depth}", f"{total.replace('i', 's')}.{first}.{second}"
        text = f"wgmma.mma_async.sync.aligned.{shape}.{kinds} {', '.join(operands)};"
        if sums is not None:
            return _updating(emit, text, sums, inputs)
        word = "f32" if total == "f32" else "i32"
        constraints = [*[f"={REGISTERS[word]}"] * count, *_constraints(emit, inputs)]
        return emit.asm(text, ",".join(constraints), inputs, [word] * count)

    def close_products(self, emit: Emitter) -> None:
        instruction(emit, "wgmma.commit_group.sync.aligned")

    def wait_for_products(self, emit: Emitter, pending: int) -> None:
        instruction(emit, f"wgmma.wait_group.sync.aligned {pending}")

    def finished(self, emit: Emitter, sums: Sequence[Value]) -> list[Value]:
        return _updating(emit, "// tle.ready", sums)
