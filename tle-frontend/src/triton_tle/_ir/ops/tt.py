"""Triton's `tt` dialect: what a kernel says, before it has layouts."""

from __future__ import annotations

from typing import ClassVar, cast

from xdsl.ir import BlockArgument, SSAValue

from triton_tle._ir import syntax
from triton_tle._ir.effects import Effect, Trait
from triton_tle._ir.ops import scf
from triton_tle._ir.ops.base import OpaqueOp, declare, view
from triton_tle._ir.regions import Regions
from triton_tle._ir.types import Type, type_of

_CHEAP = Trait.PURE | Trait.NO_SCRATCH
_UPDATES = Effect.READS_GLOBAL | Effect.WRITES_GLOBAL

declare("tt.mulhiui tt.approx_divf tt.precise_divf tt.precise_sqrt")
declare("tt.advance tt.make_tensor_descriptor tt.make_tensor_ptr")
declare("tt.reduce.return tt.scan.return tt.map_elementwise.return")
declare("tt.map_elementwise", regions=Regions.SCALAR)
declare("tt.clampf tt.fp_to_fp", traits=Trait.ELEMENTWISE)
declare("tt.get_num_programs tt.get_program_id", traits=Trait.NO_SCRATCH)
declare("tt.histogram", traits=Trait.ANY_LAYOUT)
declare("tt.gather tt.split tt.unsplat", forwards=(0,))
declare("tt.cat tt.join", forwards=(0, 1))
declare("tt.descriptor_gather", Effect.READS_GLOBAL)
declare("tt.descriptor_reduce tt.descriptor_scatter tt.atomic_poll", _UPDATES)


class _Value(OpaqueOp):
    EFFECTS = Effect.NONE


@view
class AddPtr(_Value):
    name, TRAITS, FORWARDS = "tt.addptr", _CHEAP, (0,)


@view
class Bitcast(_Value):
    name, TRAITS, FORWARDS = "tt.bitcast", _CHEAP | Trait.ELEMENTWISE, (0,)


@view
class IntToPtr(_Value):
    name, TRAITS, FORWARDS = "tt.int_to_ptr", _CHEAP, (0,)


@view
class PtrToInt(_Value):
    name, TRAITS, FORWARDS = "tt.ptr_to_int", _CHEAP, (0,)


@view
class MakeRange(_Value):
    name, TRAITS = "tt.make_range", _CHEAP

    @property
    def start(self) -> int:
        return self.integers("start")[0]


class Shaping(_Value):
    TRAITS, FORWARDS = _CHEAP | Trait.SHAPING, (0,)

    @property
    def may_reorder(self) -> bool:
        return self.get("allow_reorder") is not None


@view
class Splat(Shaping):
    name = "tt.splat"


@view
class Broadcast(Shaping):
    name = "tt.broadcast"


@view
class ExpandDims(Shaping):
    name = "tt.expand_dims"


@view
class Reshape(Shaping):
    name, TRAITS = "tt.reshape", Trait.PURE | Trait.SHAPING


@view
class Transpose(Shaping):
    name, TRAITS = "tt.trans", Trait.PURE | Trait.SHAPING


@view
class Dot(_Value):
    name = "tt.dot"

    #: They come before the accumulator.
    FACTORS = 2


@view
class ScaledDot(_Value):
    name = "tt.dot_scaled"


class AlongAxis(_Value):
    REGIONS = Regions.SCALAR

    @property
    def axis(self) -> int:
        return self.integers("axis")[0]


@view
class Reduce(AlongAxis):
    name, TRAITS = "tt.reduce", Trait.PURE


@view
class Scan(AlongAxis):
    name, TRAITS = "tt.scan", Trait.ANY_LAYOUT


@view
class Assert(_Value):
    name, TRAITS = "tt.assert", Trait.ANY_LAYOUT


@view
class Print(_Value):
    name, TRAITS = "tt.print", Trait.ANY_LAYOUT


class Foreign(OpaqueOp):
    """Code that the kernel brings along, applied to each element."""

    @property
    def effects(self) -> Effect:
        return Effect.NONE if self.get("pure") == "true" else Effect.UNKNOWN


@view
class InlineAssembly(Foreign):
    name = "tt.elementwise_inline_asm"


@view
class Extern(Foreign):
    name = "tt.extern_elementwise"

    @property
    def is_pure(self) -> bool:
        return self.get("pure") == "true"

    @property
    def symbol(self) -> str:
        return self.string("symbol")


class PointerAccess(OpaqueOp):
    """A load, store or atomic. Its first operand is the pointer."""

    EFFECTS = _UPDATES
    #: Where its mask is, if it has that many operands.
    MASK: ClassVar[int] = 2

    @property
    def pointer(self) -> SSAValue:
        return self.operands[0]

    @property
    def mask(self) -> SSAValue | None:
        return self.operands[self.MASK] if len(self.operands) > self.MASK else None

    @property
    def data(self) -> list[SSAValue]:
        """The value for masked-off lanes, the value to store, or an atomic's operands."""
        return [value for index, value in enumerate(self.operands) if index not in (0, self.MASK)]

    @property
    def is_volatile(self) -> bool:
        return self.get("isVolatile") == "true"


@view
class Load(PointerAccess):
    name, EFFECTS, TRAITS, MASK = "tt.load", Effect.READS_GLOBAL, Trait.NO_SCRATCH, 1


@view
class Store(PointerAccess):
    name, EFFECTS, TRAITS = "tt.store", Effect.WRITES_GLOBAL, Trait.NO_SCRATCH


@view
class AtomicStore(PointerAccess):
    name, is_volatile = "tt.atomic_store", True


@view
class AtomicLoad(PointerAccess):
    name, is_volatile, MASK = "tt.atomic_load", True, 1


@view
class AtomicUpdate(PointerAccess):
    name = "tt.atomic_rmw"

    # Triton numbers both enumerations from 1.
    @property
    def kind(self) -> str:
        kinds = ("and", "or", "xor", "add", "fadd", "max", "min", "umax", "umin", "xchg")
        return kinds[self.integers("atomic_rmw_op")[0] - 1]

    @property
    def ordering(self) -> str:
        return ("relaxed", "acquire", "release", "acq_rel")[self.integers("sem")[0] - 1]


@view
class CompareAndSwap(AtomicUpdate):
    name, kind, MASK = "tt.atomic_cas", "cas", 3


@view
class DescriptorLoad(OpaqueOp):
    name, EFFECTS = "tt.descriptor_load", Effect.READS_GLOBAL


@view
class DescriptorStore(OpaqueOp):
    name, EFFECTS = "tt.descriptor_store", Effect.WRITES_GLOBAL


@view
class Return(scf.Control):
    name = "tt.return"


@view
class Call(OpaqueOp):
    name, TRAITS = "tt.call", Trait.CONTROL

    @property
    def callee(self) -> str:
        symbol = (self.get("callee") or "")[1:]
        return syntax.unquote(symbol) if symbol.startswith('"') else symbol


@view
class Function(OpaqueOp):
    name, EFFECTS, REGIONS = "tt.func", Effect.NONE, Regions.SEQUENTIAL

    @property
    def symbol(self) -> str:
        return self.string("sym_name")

    @property
    def returns(self) -> list[Return]:
        return [block.last_op for block in self.regions[0].blocks if isinstance(block.last_op, Return)]

    def _argument_attributes(self) -> list[str]:
        return syntax.split((self.get("arg_attrs") or "[]")[1:-1])

    def argument_attribute(self, index: int, key: str) -> str | None:
        listed = self._argument_attributes()
        return syntax.entries(listed[index][1:-1]).get(key) if listed else None

    def add_argument(self, kind: Type) -> BlockArgument:
        """Its calls are left to the caller."""
        entry, signature = self.body(), cast(str, self.get("function_type"))
        argument = entry.insert_arg(kind, len(entry.args))
        inputs = ", ".join(type_of(value).data for value in entry.args)
        self.set_properties({"function_type": f"({inputs}){signature[syntax.closing(signature) :]}"})
        if self.get("arg_attrs") is not None:
            self.set_properties({"arg_attrs": f"[{', '.join([*self._argument_attributes(), '{}'])}]"})
        return argument
