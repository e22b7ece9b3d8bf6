"""Which buffers each pointer, or address held in an integer, may lead into."""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum

from xdsl.ir import Operation, OpResult, SSAValue

from triton_tle._analysis.flow import Flow, only_forwards
from triton_tle._ir.dialect import AllocOp
from triton_tle._ir.host import Module, constant, producer, type_of, walk


class Doubt(Enum):
    MIXED = "may point to shared or to global memory"
    LOST = "may point to shared memory, but its buffer cannot be traced"


Origins = frozenset[AllocOp | Doubt]

#: Ops whose first operand is a pointer that they access.
ACCESSES = ("tt.load", "tt.store", "tt.atomic_rmw", "tt.atomic_cas", "tt.atomic_load", "tt.atomic_store")

# Ops whose results hold the addresses of these operands, rearranged or retyped.
_CARRIES: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(
        [
            "tt.addptr",
            "tt.bitcast",
            "tt.broadcast",
            "tt.expand_dims",
            "tt.gather",
            "tt.int_to_ptr",
            "tt.ptr_to_int",
            "tt.reshape",
            "tt.splat",
            "tt.split",
            "tt.trans",
            "tt.unsplat",
            "arith.extsi",
            "arith.extui",
            "arith.trunci",
            "tle.expect_local",
            "tle.extract_tile",
            "tle.stage",
        ],
        (0,),
    ),
    **dict.fromkeys(("tt.cat", "tt.join", "tle.insert_tile"), (0, 1)),
    "arith.select": (1, 2),
}
# An address stays one when exactly one of these operands is an address, and no other is.
_OFFSETS = {
    **dict.fromkeys(("arith.addi", "arith.andi", "arith.ori", "arith.xori"), (0, 1)),
    "arith.subi": (0,),
}
_INSPECTS = ("arith.cmpi", "tt.print")
_OPAQUE = ("tt.elementwise_inline_asm", "tt.extern_elementwise")

_NOTHING: Origins = frozenset()
_LOST: Origins = frozenset([Doubt.LOST])


class Provenance:
    """Follows addresses forwards from the allocations, so its cost grows with them alone."""

    def __init__(self, module: Module, flow: Flow) -> None:
        self._flow = flow
        self._origins: dict[SSAValue, Origins] = {}
        #: Ops that take a local pointer and do with it something that no pass understands.
        self.unsupported: list[Operation] = []
        self._escapes = False
        ops = walk(module.root)
        self._spread((op.pointer, frozenset([op])) for op in ops if isinstance(op, AllocOp))
        if self._escapes:
            self._spread((value, _LOST) for op in ops for value in op.results if self._from_memory(op, value))
        self._spread([(value, frozenset([Doubt.MIXED])) for value in self._origins if self._is_mixed(value)])

    def __getitem__(self, value: SSAValue) -> Origins:
        """Empty for a value that has nothing to do with shared memory."""
        return self._origins.get(value, _NOTHING)

    def _spread(self, seeds: Iterable[tuple[SSAValue, Origins]]) -> None:
        pending = list(seeds)
        while pending:
            value, origins = pending.pop()
            if origins <= self[value]:
                continue
            origins = self._origins[value] = origins | self[value]
            pending += [(target, origins) for target in self._flow.targets.get(value, ())]
            for use in value.uses:
                passed = self._through(use.operation, use.index, value)
                pending += [(result, passed) for result in use.operation.results]

    def _through(self, op: Operation, index: int, value: SSAValue) -> Origins:
        """What operand `index` adds to the origins of the op's results."""
        if index in _CARRIES.get(op.name, ()):
            return self[value]
        if op.name in _OFFSETS:
            alone = index in _OFFSETS[op.name] and not self[op.operands[1 - index]]
            return self[value] if alone else _LOST
        if op.name == "tt.addptr":
            # The distance between two addresses is a fine offset. An address itself is not.
            return _NOTHING if Doubt.LOST in self[value] else _LOST
        if op.name in (*ACCESSES, "tle.tmem_store"):
            self._escapes |= index > 0
        if op.name in ACCESSES or op.name in _INSPECTS or only_forwards(op):
            return _NOTHING
        if type_of(value).pointee or (op.name in _OPAQUE and Doubt.LOST not in self[value]):
            self.unsupported.append(op)
        return _LOST

    def _from_memory(self, op: Operation, value: SSAValue) -> bool:
        """Whether `value` is a pointer that may be an address which the kernel stored earlier."""
        return bool(type_of(value).pointee) and op.name in (*ACCESSES, "tt.int_to_ptr") and not self[value]

    def _is_mixed(self, value: SSAValue) -> bool:
        inputs = self._flow.sources.get(value, [])
        if not inputs and isinstance(value, OpResult):
            carried = _CARRIES.get(value.op.name, ())
            inputs = [value.op.operands[index] for index in carried] if len(carried) > 1 else []
        return any(not self[source] and not _is_null(source) for source in inputs)


def _is_null(value: SSAValue) -> bool:
    """A placeholder that is never accessed: undefined, or zero."""
    while op := producer(value, "tt.splat", "tt.int_to_ptr"):
        value = op.operands[0]
    return constant(value) == 0 or producer(value, "ub.poison") is not None
