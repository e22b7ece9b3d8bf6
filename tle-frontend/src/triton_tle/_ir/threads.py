"""One thread's code, inside Triton's IR.

Triton lowers a tensor to an LLVM struct of the elements that a thread holds. Casting to that struct here
exposes those registers as scalars, and the two casts cancel when Triton's own lowering runs.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from xdsl.ir import Operation, SSAValue

from triton_tle._ir import syntax
from triton_tle._ir.attributes import AXIS_HINTS
from triton_tle._ir.builder import Builder, axis_hints
from triton_tle._ir.ops import llvm
from triton_tle._ir.types import I32, MemDesc, Type, struct, type_, type_of, vector


class ThreadBuilder(Builder):
    """A `Builder` of scalar code, which makes each constant once."""

    def __init__(self, anchor: Operation, where: str | None = None) -> None:
        super().__init__(anchor, where)
        self._constants: dict[tuple[int, str], SSAValue] = {}

    def full(self, number: int, like: Type) -> SSAValue:
        if (number, like.data) not in self._constants:
            self._constants[number, like.data] = super().full(number, like)
        return self._constants[number, like.data]

    def constant(self, number: int, type: str = "i32") -> SSAValue:
        """For a float type, the float with these bits."""
        return self.convert(self.full(number, type_(f"i{type_(type).bits}")), type)

    def assembly(
        self, text: str, constraints: str, arguments: Sequence[SSAValue], types: Sequence[Type] = ()
    ) -> Sequence[SSAValue]:
        """Inline assembly with side effects, in LLVM's syntax. It has one result at most."""
        properties = (
            f"asm_string = {syntax.quote(text)}, constraints = {syntax.quote(constraints)}, has_side_effects"
        )
        return self.opaque("llvm.inline_asm", arguments, types, properties).results

    def opened(self, value: SSAValue, fields: Iterable[str]) -> SSAValue:
        """The struct that Triton will lower `value` to."""
        return self.value(llvm.Cast.name, [value], struct(fields))

    def field(self, value: SSAValue, index: int, element: str) -> SSAValue:
        return self.value("llvm.extractvalue", [value], type_(element), f"position = array<i64: {index}>")

    def from_registers(self, scalars: Sequence[SSAValue], like: Type) -> SSAValue:
        """The tensor of which this thread holds `scalars`."""
        fields = self.value("llvm.mlir.undef", [], struct([like.element] * len(scalars)))
        for index, scalar in enumerate(scalars):
            position = f"position = array<i64: {index}>"
            fields = self.value("llvm.insertvalue", [fields, scalar], type_of(fields), position)
        closed = self.opaque(llvm.Cast.name, [fields], [like])
        # Without hints, Triton 3.5's axis analysis gives a matrix the struct's one dimension, and aborts.
        closed.attribute_text = axis_hints(dict.fromkeys(AXIS_HINTS, [1] * len(like.shape)))
        return closed.results[0]

    def address_of(self, descriptor: SSAValue) -> SSAValue:
        """The `i32` address of a buffer in Triton's own shared memory."""
        fields = self.opened(descriptor, ["ptr<3>", *["i32"] * len(MemDesc.of(descriptor).shape)])
        return self.value("llvm.ptrtoint", [self.field(fields, 0, "!llvm.ptr<3>")], I32)

    def join(self, scalars: Sequence[SSAValue], result: Type) -> SSAValue:
        """The integer or vector with the bits of `scalars`, lowest first."""
        kind = vector(len(scalars), type_of(scalars[0]).data)
        whole = self.value("llvm.mlir.undef", [], kind)
        for index, scalar in enumerate(scalars):
            whole = self.value("llvm.insertelement", [whole, scalar, self.constant(index)], kind)
        return self._reinterpreted(whole, result)

    def parts(self, whole: SSAValue, length: int, element: str) -> list[SSAValue]:
        """The bits of an integer or a vector, as `length` scalars."""
        whole = self._reinterpreted(whole, vector(length, element))
        return [
            self.value("llvm.extractelement", [whole, self.constant(i)], type_(element))
            for i in range(length)
        ]

    def _reinterpreted(self, value: SSAValue, kind: Type) -> SSAValue:
        return value if type_of(value) is kind else self.value("llvm.bitcast", [value], kind)
