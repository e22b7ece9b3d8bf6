"""Recognises the stores to a staged buffer that a copy engine can do, and takes their loads apart."""

from __future__ import annotations

from dataclasses import dataclass
from typing import cast

from xdsl.ir import Operation, SSAValue

from tle_nvidia._ops import EXPECT_BYTES, TMA_IN, effects
from tle_nvidia._overlap import ragged
from triton_tle import ir

CP_ASYNC = "ttg.async_copy_global_to_local"
_LEAST_BYTES = 4
#: Of the properties of a load, those that `cp.async` has too.
_KEPT = ("cache", "evict")
_USED_AGAIN = ir.Reason("the loaded values have another use", "read them from the slot instead")
_SEPARATED = ir.Reason(
    "a branch, a barrier or a write to global memory lies between its load and its store", "use tle.gpu.copy"
)
_OTHER_LAYOUT = ir.Reason(
    "TMA would lay it out differently from the buffer", "fill the buffer from descriptors of one block shape"
)


def writes_global(op: ir.Op) -> bool:
    """Whether `op` may change what a copy in flight has yet to read, or tell others that they may."""
    return bool(effects(op) & (ir.Effect.WRITES_GLOBAL | ir.Effect.UNKNOWN))


def _reaches(source: Operation, store: Operation) -> bool:
    """Whether reading global memory at `store` gives what reading it at `source` does."""
    op = source.next_op
    while op is not None and op is not store:
        parts = (cast(ir.Op, op), *ir.walk(op))
        if any(writes_global(part) or ir.Effect.SYNCHRONISES in effects(part) for part in parts):
            return False
        op = op.next_op
    return op is store


def _used_once(value: SSAValue) -> bool:
    return len(list(value.uses)) == 1


@dataclass
class FromPointers:
    operands: list[SSAValue]
    properties: dict[str, str]

    def start(self, build: ir.Builder, view: SSAValue) -> None:
        pointers, *mask = self.operands
        segments = {"operandSegmentSizes": f"array<i32: 1, 1, {len(mask)}, 0>"}
        token = ir.type_("!ttg.async.token")
        properties = ir.syntax.dictionary(self.properties | segments)
        copy = build.value(CP_ASYNC, [pointers, view, *mask], token, properties)
        build.value("ttg.async_commit_group", [copy], token)


def source_of(module: ir.Module, staged: ir.Tile, store: ir.HostOp) -> Source | ir.Reason:
    """How an engine can do the store, or why none can."""
    value = store.operands[0]
    if load := ir.producer(value, "tt.load"):
        return _from_pointers(module, staged, store, load)
    if ir.producer(value, "ttg.local_load"):
        return _from_descriptor(store)
    return ir.Reason(
        "its values are cast, reshaped or filled on the way",
        "copy them as they are, with a fill of zero, and change them after reading the slot",
    )


def _from_pointers(
    module: ir.Module, staged: ir.Tile, store: ir.HostOp, load: ir.HostOp
) -> FromPointers | ragged.Ragged | ir.Reason:
    """`cp.async` moves 4 to 16 adjacent bytes, and fills with zeros alone."""
    kind = ir.type_of(load.results[0])
    held, least = _held_together(module, kind), max(_LEAST_BYTES // kind.bytes, 1)
    aligned, prefix, uniform = (min(elements, held) for elements in staged.copies.get(store, (0, 0, 0)))
    if load.get("isVolatile") == "true":
        return ir.Reason("its load is volatile", "drop volatile=True")
    if not _used_once(load.results[0]):
        return _USED_AGAIN
    if not all(map(_is_zero, load.operands[2:])):
        return ir.Reason("it fills with something other than zero", "apply tl.where after reading the slot")
    if not _reaches(load, store):
        return _SEPARATED
    if not staged.row_major:
        return ir.Reason("a dot needs the buffer column by column", "transpose the matrix in global memory")
    if staged.copies.get(store, (0,))[0] < least:
        return ir.Reason(
            f"its rows are not provably adjacent and aligned to {_LEAST_BYTES} bytes",
            "make the strides multiples of 16, or state what holds with tl.multiple_of and tl.max_contiguous",
        )
    if aligned < least:
        return ir.Reason(f"no thread gets {_LEAST_BYTES} adjacent bytes", "use larger slots or fewer warps")
    if uniform < prefix >= least and ragged.is_supported(module, staged, kind, prefix):
        return ragged.Ragged(module, staged, load.operands[0], load.operands[1], prefix)
    if uniform < least:
        return ir.Reason(
            f"its mask may change within {_LEAST_BYTES} bytes",
            "mask whole rows or `columns < n`, in slots of at most 256 rows",
        )
    properties = {key: text for key in _KEPT if (text := load.get(key))}
    return FromPointers(list(load.operands[:2]), properties | {"contiguity": f"{uniform} : i32"})


def _held_together(module: ir.Module, type_: ir.Type) -> int:
    """How many neighbours in a row one thread holds."""
    encoding = module.encoding(type_.encoding)
    along_rows = encoding.kind == "blocked" and encoding.integers("order")[0] == len(type_.shape) - 1
    return encoding.integers("sizePerThread")[-1] if along_rows else 1


def _is_zero(value: SSAValue) -> bool:
    if same := ir.producer(value, "tt.bitcast", "tt.splat", "ttg.convert_layout"):
        return _is_zero(same.operands[0])
    literal = ir.producer(value, "arith.constant")
    text = (literal and literal.get("value")) or ""
    return text.partition(" : ")[0].removeprefix("dense<").removesuffix(">") in ("0", "0.000000e+00")


@dataclass
class FromDescriptor:
    """Triton's own ops for a descriptor's load, which ends in a buffer and an mbarrier of their own."""

    copy: ir.HostOp
    size: int
    buffer: SSAValue
    barrier: SSAValue

    def start(self, build: ir.Builder, view: SSAValue, barrier: SSAValue) -> None:
        operands = [
            {self.buffer: view, self.barrier: barrier}.get(value, value) for value in self.copy.operands
        ]
        build.host(self.copy.name, operands, [], self.copy.property_text)

    def detach(self) -> None:
        """Take the ops out of the kernel. They keep their operands, and so keep those alive."""
        users = {use.operation for descriptor in (self.barrier, self.buffer) for use in descriptor.uses}
        for op in (*users, self.barrier.owner, self.buffer.owner):
            ir.detach(cast(Operation, op))


Source = FromPointers | ragged.Ragged | FromDescriptor


def _from_descriptor(store: ir.HostOp) -> FromDescriptor | ir.Reason:
    value, view = store.operands
    load = cast(Operation, value.owner)
    if not _used_once(value) or not ir.producer(buffer := load.operands[0], "ttg.local_alloc"):
        return _USED_AGAIN
    others = [use.operation for use in buffer.uses if use.operation is not load]
    if [op.name for op in others] != [TMA_IN]:
        return _USED_AGAIN
    if _form(buffer) != _form(view):
        return _OTHER_LAYOUT
    if not _reaches(others[0], store):
        return _SEPARATED
    copy = cast(ir.HostOp, others[0])
    barrier = next(v for v in copy.operands if v is not buffer and ir.MemDesc.describes(v))
    users = {use.operation.name: use.operation for use in barrier.uses}
    if not ir.producer(barrier, "ttg.local_alloc") or len(users) != len(list(barrier.uses)):
        return _USED_AGAIN
    return FromDescriptor(copy, cast(ir.HostOp, users[EXPECT_BYTES]).integers("size")[0], buffer, barrier)


def _form(descriptor: SSAValue) -> tuple[object, ...]:
    """What must agree for one descriptor to take another's place."""
    memory = ir.MemDesc.of(descriptor)
    return memory.shape, memory.element, memory.encoding
