"""Per-thread code inside Triton's IR.

Triton lowers a tensor to a struct of the elements that a thread holds. Casting to that struct here
exposes those registers as scalars, and the two casts cancel when Triton's own lowering runs.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import cast

from xdsl.ir import Block, Operation, Region, SSAValue

from triton_tle._analysis.layout import Layout, Layouts
from triton_tle._ir import syntax
from triton_tle._ir.builder import Builder
from triton_tle._ir.host import AXIS_HINTS, HostOp, Type, constant, host_op, producer, type_, type_of
from triton_tle.plugin import Emitter, Lowering, Value

_CAST = "builtin.unrealized_conversion_cast"


def struct(elements: Iterable[str]) -> Type:
    return type_(f"!llvm.struct<({', '.join(elements)})>")


@dataclass
class Target:
    """What the lowering of all ops in a module shares."""

    lowering: Lowering
    layouts: Layouts
    vector_bytes: int
    #: The name and properties of Triton's barrier.
    barrier: tuple[str, str]
    #: The scalars of each tensor that was put together from them.
    packed: dict[SSAValue, list[SSAValue]] = field(default_factory=dict)


class Thread(Builder):
    """Builds one thread's share of an op. This is the `plugin.Emitter` that vendors get."""

    def __init__(self, anchor: Operation, target: Target, where: str | None = None) -> None:
        super().__init__(anchor, where)
        self.target, self.vendor = target, target.lowering
        self._constants: dict[tuple[int, Type], SSAValue] = {}

    def type_of(self, value: SSAValue) -> str:
        return type_of(value).data

    def full(self, number: int, like: Type) -> SSAValue:
        if (number, like) not in self._constants:
            self._constants[number, like] = super().full(number, like)
        return self._constants[number, like]

    def constant(self, number: int, type: str = "i32") -> SSAValue:
        return self.convert(self.full(number, type_(f"i{type_(type).bits}")), type)

    def cast(self, value: SSAValue, type: str) -> SSAValue:
        return self.convert(value, type)

    def regroup(self, values: Sequence[SSAValue], type: str) -> list[SSAValue]:
        old, new = type_of(values[0]), type_(type)
        if old is new:
            return list(values)
        count = max(old.bits, new.bits) // min(old.bits, new.bits)
        if old.bits > new.bits:
            vectors = (self.value("llvm.bitcast", [v], type_(f"vector<{count}x{type}>")) for v in values)
            return [
                self.value("llvm.extractelement", [v, self.constant(i)], new)
                for v in vectors
                for i in range(count)
            ]
        words = []
        for start in range(0, len(values), count):
            vector = self.value("llvm.mlir.undef", [], type_(f"vector<{count}x{old.data}>"))
            for index, value in enumerate(values[start : start + count]):
                vector = self.value(
                    "llvm.insertelement", [vector, value, self.constant(index)], type_of(vector)
                )
            words.append(self.value("llvm.bitcast", [vector], new))
        return words

    def call(self, symbol: str, arguments: Sequence[SSAValue], result: str) -> SSAValue:
        return self.extern(symbol, arguments, type_(result), pure=False)

    def asm(
        self, text: str, constraints: str, arguments: Sequence[SSAValue], results: Sequence[str] = ()
    ) -> list[SSAValue]:
        properties = (
            f"asm_string = {syntax.quote(text)}, constraints = {syntax.quote(constraints)}, has_side_effects"
        )
        types = [struct(results)] if len(results) > 1 else [type_(result) for result in results]
        values = self.host("llvm.inline_asm", arguments, types, properties).results
        return (
            [self.field(values[0], i, result) for i, result in enumerate(results)]
            if results[1:]
            else list(values)
        )

    def op(self, name: str, operands: Sequence[SSAValue], result: str = "", properties: str = "") -> Value:
        op = self.host(name, operands, [type_(result)] if result else [], properties)
        return op.results[0] if result else None

    def when(
        self,
        mask: SSAValue | None,
        build: Callable[[Emitter], Sequence[SSAValue]],
        otherwise: Sequence[SSAValue] = (),
    ) -> list[SSAValue]:
        if mask is None:
            return list(build(self))
        ends = [host_op("scf.yield").create(operands=otherwise) for _ in range(2)]
        regions = [Region(Block([end])) for end in ends]
        branch = self.host("scf.if", [mask], [type_of(value) for value in otherwise], regions=regions)
        ends[0].operands = build(Thread(ends[0], self.target, self._where))
        return list(branch.results)

    def repeat(
        self, start: SSAValue, build: Callable[[Emitter, SSAValue], tuple[SSAValue, SSAValue]]
    ) -> SSAValue:
        body, back = (Block(arg_types=[start.type]) for _ in range(2))
        body.add_op(end := host_op("scf.condition").create())
        back.add_op(host_op("scf.yield").create(operands=back.args))
        loop = self.host("scf.while", [start], [type_of(start)], regions=[Region(body), Region(back)])
        inner = Thread(end, self.target, self._where)
        value, done = build(inner, body.args[0])
        end.operands = [inner.arith("xori", done, 1), value]
        return loop.results[0]

    def field(self, value: SSAValue, index: int, element: str) -> SSAValue:
        return self.value("llvm.extractvalue", [value], type_(element), f"position = array<i64: {index}>")

    def opened(self, value: SSAValue, fields: Iterable[str]) -> SSAValue:
        """The struct that Triton will lower `value` to."""
        return self.value(_CAST, [value], struct(fields))

    def registers(self, value: SSAValue) -> Registers:
        return Registers(self, value)

    def pack(self, scalars: Mapping[int, SSAValue], like: Type) -> SSAValue:
        """The tensor with these scalars in its distinct registers."""
        if not like.shape:
            return scalars[0]
        layout = self.target.layouts[like.data]
        values = [scalars[number & ~layout.replica_registers] for number in range(layout.register_count)]
        fields = self.value("llvm.mlir.undef", [], struct([like.element] * len(values)))
        for index, value in enumerate(values):
            fields = self.value(
                "llvm.insertvalue", [fields, value], type_of(fields), f"position = array<i64: {index}>"
            )
        packed = self.value(_CAST, [fields], like)
        # Triton 3.5 would give a matrix what it knows of the struct, which has one dimension, and abort.
        ones = f"dense<1> : tensor<{len(like.shape)}xi32>"
        cast(HostOp, packed.owner).attribute_text = syntax.dictionary(dict.fromkeys(AXIS_HINTS, ones))
        self.target.packed[packed] = values
        return packed

    @cached_property
    def id(self) -> SSAValue:
        return self.vendor.thread_id(self)  # type: ignore[no-any-return]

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

    def lane(self, layout: Layout, without: int = 0) -> SSAValue:
        return self.arith("andi", self.id, layout.lane_mask & ~without)

    def barrier(self) -> None:
        name, properties = self.target.barrier
        self.host(name, [], [], properties)


class Registers:
    """A tensor's elements in this thread. Only those that are asked for are extracted."""

    def __init__(self, thread: Thread, value: SSAValue) -> None:
        self._thread, self._value, self._type = thread, value, type_of(value)
        self._known = dict(enumerate(thread.target.packed.get(value, ())))
        #: The value of all of them, if that is a known integer.
        self.constant = constant(value)

    @cached_property
    def _fields(self) -> SSAValue:
        count = self._thread.target.layouts[self._type.data].register_count
        return self._thread.opened(self._value, [self._type.element] * count)

    def __getitem__(self, number: int) -> SSAValue:
        if not self._type.shape:
            return self._value
        if self.constant is not None:
            return self._thread.constant(self.constant, self._type.element)
        if splat := producer(self._value, "tt.splat"):
            return splat.operands[0]
        if number not in self._known:
            self._known[number] = self._thread.field(self._fields, number, self._type.element)
        return self._known[number]
