"""MLIR's `arith` and `math` dialects, and its undefined value."""

from __future__ import annotations

import re

from triton_tle._ir.effects import Effect, Trait
from triton_tle._ir.ops.base import OpaqueOp, declare, view
from triton_tle._ir.types import type_of

_PLAIN = Trait.PURE | Trait.ELEMENTWISE | Trait.NO_SCRATCH
_INTEGER = re.compile(r"(?:dense<)?(true|false|-?\d+)\b")

#: The values of `arith.cmpi`'s predicate.
PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")

declare("arith.* math.*", traits=_PLAIN)
declare("arith.extsi arith.extui", traits=_PLAIN, forwards=(0,))


class _Arithmetic(OpaqueOp):
    EFFECTS, TRAITS = Effect.NONE, _PLAIN


@view
class Truncate(_Arithmetic):
    name, FORWARDS = "arith.trunci", (0,)


@view
class Select(_Arithmetic):
    name, FORWARDS = "arith.select", (1, 2)


@view
class Compare(_Arithmetic):
    name = "arith.cmpi"

    @property
    def predicate(self) -> str:
        return PREDICATES[self.integers("predicate")[0]]


@view
class Constant(_Arithmetic):
    name = "arith.constant"

    @property
    def is_uniform(self) -> bool:
        """Whether it is a scalar, or a tensor that repeats one."""
        return not (self.get("value") or "").startswith(("dense<[", 'dense<"'))

    @property
    def is_zero(self) -> bool:
        """Whether no element has a bit set."""
        literal = (self.get("value") or "").partition(" : ")[0].removeprefix("dense<").removesuffix(">")
        return literal in ("0", "0.000000e+00")

    @property
    def integer(self) -> int | None:
        """The integer that every element equals."""
        literal = _INTEGER.match(self.get("value") or "") if type_of(self.results[0]).is_integer else None
        if literal is None:
            return None
        return {"true": 1, "false": 0}[literal[1]] if literal[1].isalpha() else int(literal[1])


@view
class Poison(OpaqueOp):
    name, EFFECTS = "ub.poison", Effect.NONE
