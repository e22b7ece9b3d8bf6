"""Copies rows whose mask may end anywhere, such as `columns < n`.

Triton's `cp.async` takes one mask for all the bytes that it moves, which leaves it single elements here. The
instruction itself can read just the first bytes of a piece and fill the rest with zeros, so we issue it.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import SSAValue

from triton_tle import ir

#: A matrix with more rows is laid out as several boxes of TMA's.
_BOX_ROWS = 256
#: An `nvmma_shared` swizzle moves pieces of 16 bytes, by the number of their line of 128.
_PIECE_BITS, _LINE_BITS = 4, 7


def is_supported(module: ir.Module, staged: ir.Tile, values: ir.Type, vector: int) -> bool:
    """Whether one thread holds each element, and `_offsets` knows where each piece goes."""
    blocked, shared = module.encoding(values.encoding), _encoding(module, staged)
    spans = zip(*map(blocked.integers, ("sizePerThread", "threadsPerWarp", "warpsPerCTA")), strict=True)
    if any(a * b * c > size for (a, b, c), size in zip(spans, values.shape, strict=True)):
        return False
    if shared.kind == "nvmma_shared":
        swizzled = shared.integer("swizzlingByteWidth") > 0 and shared.fields.get("fp4Padded") != "true"
        return swizzled and len(values.shape) == 2 and values.shape[0] <= _BOX_ROWS
    return shared.kind == "swizzled_shared" and shared.integer("vec") >= vector


def _encoding(module: ir.Module, staged: ir.Tile) -> ir.Encoding:
    return module.encoding(ir.MemDesc.of(staged.allocation.results[0]).encoding)


@dataclass
class Ragged:
    module: ir.Module
    staged: ir.Tile
    pointers: SSAValue
    #: In each aligned run of `vector` elements, those that it sets come first.
    mask: SSAValue
    vector: int

    def start(self, build: ir.Builder, view: SSAValue) -> None:
        thread, width = ir.ThreadBuilder(build.anchor, build.location), self.staged.type.bytes
        count, size = self.staged.type.size // self.staged.scope.threads, self.vector * width
        sources = thread.opened(build.convert(self.pointers, "i64"), ["i64"] * count)
        offsets = thread.opened(self._offsets(build), ["i32"] * count)
        masks, slot = thread.opened(self.mask, ["i1"] * count), thread.address_of(view)
        text = f"cp.async.{'cg' if size == 16 else 'ca'}.shared.global [$0], [$1], {size}, $2;"
        for first in range(0, count, self.vector):
            present = thread.constant(0)
            for index in range(self.vector):
                is_set = thread.field(masks, first + index, "i1")
                present = thread.select(is_set, thread.constant((index + 1) * width), present)
            address = thread.arith("addi", slot, thread.field(offsets, first, "i32"))
            thread.assembly(text, "r,l,r,~{memory}", [address, thread.field(sources, first, "i64"), present])
        thread.assembly("cp.async.commit_group;", "~{memory}", [])

    def _offsets(self, build: ir.Builder) -> SSAValue:
        """Of each element in its slot, in bytes."""
        kind, shared = self.staged.type, _encoding(self.module, self.staged)
        like = ir.type_of(self.mask).of("i32")
        if len(kind.shape) == 1:
            return build.arith("muli", build.range(like), kind.bytes)
        row, column = (_index(build, like, dim) for dim in (0, 1))
        byte, row_bytes = build.arith("muli", column, kind.bytes), kind.shape[1] * kind.bytes
        if shared.kind == "swizzled_shared":
            phase = build.arith("divui", row, shared.integer("perPhase"))
            phase = build.arith("remui", phase, shared.integer("maxPhase"))
            moved = build.arith(
                "remui", build.arith("muli", phase, shared.integer("vec") * kind.bytes), row_bytes
            )
            return build.arith("addi", build.arith("muli", row, row_bytes), build.arith("xori", byte, moved))
        # Panels of this width lie one after another.
        width = shared.integer("swizzlingByteWidth")
        row = build.arith("addi", build.arith("muli", build.arith("divui", byte, width), kind.shape[0]), row)
        plain = build.arith("addi", build.arith("muli", row, width), build.arith("remui", byte, width))
        phase = build.arith("remui", build.arith("shrui", plain, _LINE_BITS), width >> _PIECE_BITS)
        return build.arith("xori", plain, build.arith("shli", phase, _PIECE_BITS))


def _index(build: ir.Builder, like: ir.Type, dim: int) -> SSAValue:
    """Each element's coordinate along one dimension of a matrix."""
    sliced = ir.Encoding("slice").where(dim=1 - dim, parent=like.encoding)
    numbers = build.range(ir.tensor((like.shape[dim],), "i32", str(sliced)))
    line = ir.tensor((1, like.shape[1]) if dim else (like.shape[0], 1), "i32", like.encoding)
    numbers = build.value("tt.expand_dims", [numbers], line, f"axis = {1 - dim} : i32")
    return build.value("tt.broadcast", [numbers], like)
