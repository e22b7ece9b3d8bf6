"""Builds one thread's share of an op. This is the `plugin.Emitter` that vendors get."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from xdsl.ir import Block, Operation, Region, SSAValue

from triton_tle._interface import Emitter, Lowering, Value
from triton_tle._ir.layout import Layout, Layouts
from triton_tle._ir.module import constant, defining
from triton_tle._ir.ops import scf, tt
from triton_tle._ir.ops.shared import AllocOp
from triton_tle._ir.ops.tle import ExchangingOp
from triton_tle._ir.scope import Scope
from triton_tle._ir.threads import ThreadBuilder
from triton_tle._ir.types import Type, struct, type_, type_of


@dataclass
class LoweringContext:
    """What the lowering of all ops in a module shares."""

    lowering: Lowering
    layouts: Layouts
    vector_bytes: int
    buffers: Mapping[int, AllocOp]
    #: The arena's `i32` address, at the kernel's entry.
    arena: SSAValue = field(init=False)
    #: The scalars of each tensor that was put together from them.
    packed: dict[SSAValue, list[SSAValue]] = field(default_factory=dict)


class Thread(ThreadBuilder):
    def __init__(self, anchor: Operation, context: LoweringContext, where: str | None = None) -> None:
        super().__init__(anchor, where)
        self.context, self.vendor = context, context.lowering

    # What `plugin.Emitter` promises, and `ThreadBuilder` lacks.

    def type_of(self, value: SSAValue) -> str:
        return type_of(value).data

    def cast(self, value: SSAValue, type: str) -> SSAValue:
        return self.convert(value, type)

    def regroup(self, values: Sequence[SSAValue], type: str) -> list[SSAValue]:
        old, new = type_of(values[0]), type_(type)
        if old is new:
            return list(values)
        ratio = max(old.bits, new.bits) // min(old.bits, new.bits)
        if old.bits > new.bits:
            return [part for value in values for part in self.parts(value, ratio, type)]
        return [self.join(values[start : start + ratio], new) for start in range(0, len(values), ratio)]

    def call(self, symbol: str, arguments: Sequence[SSAValue], result: str) -> SSAValue:
        return self.extern(symbol, arguments, type_(result), pure=False)

    def asm(
        self, text: str, constraints: str, arguments: Sequence[SSAValue], results: Sequence[str] = ()
    ) -> list[SSAValue]:
        if len(results) < 2:
            return list(self.assembly(text, constraints, arguments, list(map(type_, results))))
        (whole,) = self.assembly(text, constraints, arguments, [struct(results)])
        return [self.field(whole, index, result) for index, result in enumerate(results)]

    def op(self, name: str, operands: Sequence[SSAValue], result: str = "", properties: str = "") -> Value:
        op = self.opaque(name, operands, [type_(result)] if result else [], properties)
        return op.results[0] if result else None

    def when(
        self,
        mask: SSAValue | None,
        build: Callable[[Emitter], Sequence[SSAValue]],
        otherwise: Sequence[SSAValue] = (),
    ) -> list[SSAValue]:
        if mask is None:
            return list(build(self))
        branch = self.branch(mask, list(map(type_of, otherwise)))
        branch.terminator(1).operands = otherwise
        branch.terminator().operands = build(Thread(branch.terminator(), self.context, self._where))
        return list(branch.results)

    def repeat(
        self, start: SSAValue, build: Callable[[Emitter, SSAValue], tuple[SSAValue, SSAValue]]
    ) -> SSAValue:
        body, back = (Block(arg_types=[start.type]) for _ in range(2))
        body.add_op(end := scf.Condition.create())
        back.add_op(scf.Yield.create(operands=back.args))
        loop = self.opaque(scf.While.name, [start], [type_of(start)], regions=[Region(body), Region(back)])
        inner = Thread(end, self.context, self._where)
        value, done = build(inner, body.args[0])
        end.operands = [inner.arith("xori", done, 1), value]
        return loop.results[0]

    # What the frontend's own lowerings use.

    @cached_property
    def scope(self) -> Scope:
        return self.context.layouts.scopes.of(self.anchor)

    @cached_property
    def id(self) -> SSAValue:
        """The thread's index in its scope."""
        return self.scope.thread_id(self, lambda: self.vendor.thread_id(self))

    def barrier(self) -> None:
        self.scope.barrier(self)

    def address_of_buffer(self, number: int) -> SSAValue:
        return self.arith(
            "addi", self.scope.capture(self.context.arena), self.context.buffers[number]["offset"] or 0
        )

    def scratch(self, op: ExchangingOp) -> SSAValue | None:
        """The address of the op's scratch buffer, if it has one."""
        return None if op.scratch is None else self.address_of_buffer(op.scratch)

    def layout(self, kind: Type) -> Layout:
        return self.context.layouts.of(self.anchor, kind)

    def registers(self, value: SSAValue) -> Registers:
        return Registers(self, value)

    def pack(self, scalars: Mapping[int, SSAValue], like: Type) -> SSAValue:
        """The tensor with these scalars in its distinct registers."""
        if not like.shape:
            return scalars[0]
        layout = self.layout(like)
        values = [scalars[number & ~layout.replica_registers] for number in range(layout.register_count)]
        packed = self.from_registers(values, like)
        self.context.packed[packed] = values
        return packed

    def weigh(self, weights: Mapping[int, int]) -> SSAValue:
        """The sum of the weights, distinct powers of two, of those bits that the thread's index has set."""
        shifts: dict[int, int] = {}
        for bit, weight in weights.items():
            if weight:
                shift = weight.bit_length() - 1 - bit
                shifts[shift] = shifts.get(shift, 0) | 1 << bit
        total = self.constant(0)
        for shift, mask in shifts.items():
            moved = self.arith(
                "shli" if shift >= 0 else "shrui", self.arith("andi", self.id, mask), abs(shift)
            )
            total = self.arith("ori", total, moved)
        return total

    def first_of(self, bits: int) -> SSAValue | None:
        """A mask that picks one of the threads whose indices differ only in `bits`."""
        return self.compare("eq", self.arith("andi", self.id, bits), 0) if bits else None

    def both(self, left: SSAValue | None, right: SSAValue | None) -> SSAValue | None:
        return self.arith("andi", left, right) if left and right else left or right

    def lane(self, without: int = 0) -> SSAValue:
        """The thread's lane, with the bits `without` cleared."""
        return self.arith("andi", self.id, self.scope.lanes - 1 & ~without)


class Registers:
    """A tensor's elements in this thread. Only those that are asked for are extracted."""

    def __init__(self, thread: Thread, value: SSAValue) -> None:
        self._thread, self._value, self._type = thread, value, type_of(value)
        self._known = dict(enumerate(thread.context.packed.get(value, ())))
        #: The value of all of them, if that is a known integer.
        self.constant = constant(value)

    @cached_property
    def _fields(self) -> SSAValue:
        return self._thread.opened(
            self._value, [self._type.element] * self._thread.layout(self._type).register_count
        )

    def __getitem__(self, number: int) -> SSAValue:
        if not self._type.shape:
            return self._value
        if self.constant is not None:
            return self._thread.constant(self.constant, self._type.element)
        if splat := defining(self._value, tt.Splat):
            return splat.operands[0]
        if number not in self._known:
            self._known[number] = self._thread.field(self._fields, number, self._type.element)
        return self._known[number]
