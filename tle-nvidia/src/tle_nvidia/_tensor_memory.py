"""Blackwell's tensor memory, as LLVM's `tcgen05` intrinsics."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from tle_nvidia._limits import WARP
from triton_tle.plugin import Emitter, TensorMemoryLowering, Value

#: A wider access would not fit the 64 registers that each of 1024 threads has.
_MOST_WORDS = 32
#: The widest block that Triton's encoding of tensor memory takes.
_WIDEST_BLOCK = 256
_ALLOC = "ttng.tmem_alloc"


def _intrinsic(emit: Emitter, name: str, operands: Sequence[Value] = (), result: str = "") -> Value:
    """A device library's functions take only scalars, so these are called in place."""
    properties = (
        f'intrin = "llvm.nvvm.tcgen05.{name}", op_bundle_sizes = array<i32>, '
        f"operandSegmentSizes = array<i32: {len(operands)}, 0>"
    )
    return emit.op("llvm.call_intrinsic", operands, result, properties)


def _one_word_a_column() -> str:
    """Triton 3.5 spells it differently. Gluon's class has the fields of the encoding."""
    from triton.experimental.gluon.language.nvidia.blackwell import TensorMemoryLayout

    return "unpacked = true" if "unpacked" in TensorMemoryLayout.__dataclass_fields__ else "colStride = 1"


def _pointer(emit: Emitter, address: Value, column: int) -> Value:
    moved = emit.op("arith.addi", [address, emit.constant(column)], "i32")
    return emit.op("llvm.inttoptr", [moved], "!llvm.ptr<6>")


def _start(emit: Emitter, block: Value) -> Value:
    if emit.type_of(block) == "i32":
        return block
    pointer = emit.op("builtin.unrealized_conversion_cast", [block], "!llvm.ptr<3>")
    return emit.op("llvm.ptrtoint", [pointer], "i32")


class Tcgen05(TensorMemoryLowering):
    def allocate(self, emit: Emitter, words: Sequence[Value], columns: Sequence[int]) -> None:
        for word, count in zip(words, columns, strict=True):
            emit.call("__tle_tmem_alloc", [word, emit.constant(count)], "i32")
        emit.call("__tle_tmem_relinquish", [], "i32")

    def free(self, emit: Emitter, blocks: Sequence[Value], columns: Sequence[int]) -> None:
        for block, count in zip(blocks, columns, strict=True):
            emit.call("__tle_tmem_dealloc", [block, emit.constant(count)], "i32")

    def host_allocates(self, ops: Collection[str]) -> bool:
        return _ALLOC in ops

    def host_columns(self, metadata: Mapping[str, Any]) -> int:
        return int(metadata["tmem_size"] or 0)

    def borrow(self, emit: Emitter, columns: int) -> Value:
        width = min(columns, _WIDEST_BLOCK)
        encoding = f"#ttng.tensor_memory_encoding<blockM = 128, blockN = {width}, {_one_word_a_column()}>"
        block = f"!ttg.memdesc<128x{columns}xf32, {encoding}, #ttng.tensor_memory, mutable>"
        return emit.op(_ALLOC, [], block)

    def give_back(self, emit: Emitter, block: Value) -> None:
        # Triton reuses the columns after the last use of their descriptor.
        emit.asm("// tle.tmem.release $0", "r", [_start(emit, block)])

    def synchronise(self, emit: Emitter, barrier: Callable[[], None]) -> None:
        _intrinsic(emit, "fence.before.thread.sync")
        barrier()
        _intrinsic(emit, "fence.after.thread.sync")

    def address(self, emit: Emitter, block: Value, lane: Value, column: Value) -> Value:
        # All threads of a warp name its first lane, in the upper half of the address.
        first = emit.op("arith.andi", [lane, emit.constant(-WARP)], "i32")
        row = emit.op("arith.shli", [first, emit.constant(16)], "i32")
        return emit.op(
            "arith.addi", [_start(emit, block), emit.op("arith.addi", [row, column], "i32")], "i32"
        )

    def load(self, emit: Emitter, address: Value, count: int) -> list[Value]:
        width, packed = min(count, _MOST_WORDS), emit.constant(0, "i1")
        if count == 1:  # LLVM releases disagree on whether the intrinsics for one word take a vector.
            words = emit.asm("tcgen05.ld.sync.aligned.32x32b.x1.b32 {$0}, [$1];", "=r,r", [address], ["i32"])
        else:
            vectors = (
                _intrinsic(
                    emit,
                    f"ld.32x32b.x{width}",
                    [_pointer(emit, address, column), packed],
                    f"vector<{width}xi32>",
                )
                for column in range(0, count, width)
            )
            words = [
                emit.op("llvm.extractelement", [vector, emit.constant(index)], "i32")
                for vector in vectors
                for index in range(width)
            ]
        _intrinsic(emit, "wait.ld")
        return words

    def store(self, emit: Emitter, address: Value, words: Sequence[Value]) -> None:
        width, packed = min(len(words), _MOST_WORDS), emit.constant(0, "i1")
        if len(words) == 1:
            emit.asm("tcgen05.st.sync.aligned.32x32b.x1.b32 [$0], {$1};", "r,r", [address, *words])
        else:
            type_ = f"vector<{width}xi32>"
            for column in range(0, len(words), width):
                vector = emit.op("llvm.mlir.undef", [], type_)
                for index, word in enumerate(words[column : column + width]):
                    vector = emit.op("llvm.insertelement", [vector, word, emit.constant(index)], type_)
                _intrinsic(emit, f"st.32x32b.x{width}", [_pointer(emit, address, column), vector, packed])
        _intrinsic(emit, "wait.st")
