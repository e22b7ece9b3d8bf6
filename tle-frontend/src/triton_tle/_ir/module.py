"""A module, and ways to find ops and values in it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeVar, cast

from xdsl.ir import Operation, OpResult, SSAValue

from triton_tle._ir.attributes import CONCURRENT_ATTRIBUTE
from triton_tle._ir.effects import Trait
from triton_tle._ir.ops import arith, tt, ttg
from triton_tle._ir.ops.base import Op, OpaqueOp
from triton_tle._ir.regions import Regions
from triton_tle._ir.types import Encoding

Found = TypeVar("Found", bound=Operation)


@dataclass
class Module:
    root: OpaqueOp
    #: The `#alias = ...` lines, by name.
    aliases: dict[str, str]
    #: The folders of source files that are not the user's.
    library: tuple[str, ...] = ()

    @property
    def functions(self) -> dict[str, tt.Function]:
        return {op.symbol: op for op in self.root.body().ops if isinstance(op, tt.Function)}

    @property
    def kernel(self) -> tt.Function:
        return next(op for op in self.functions.values() if op.string("sym_visibility") != "private")

    @property
    def is_concurrent(self) -> bool:
        return self.root.get(CONCURRENT_ATTRIBUTE) is not None

    def encoding(self, text: str) -> Encoding:
        """The encoding that a type names, by an alias or in full."""
        return Encoding.parse(self.aliases.get(text, text))


def location(owner: object) -> str:
    """The source location of an op or block argument, as text such as `#loc3`."""
    return getattr(owner, "source", "unknown")


def locate(owner: object, text: str) -> None:
    vars(owner)["source"] = text


def walk(root: Operation) -> list[Op]:
    """The ops inside `root`, in program order."""
    ops: list[Operation] = []
    for region in root.regions:
        for block in region.blocks:
            op = block.first_op
            while op is not None:
                ops.append(op)
                if op.regions:
                    ops += walk(op)
                op = op._next_op  # The property around it would double the time of a walk.
    return cast(list[Op], ops)


def find(root: Operation, kind: type[Found]) -> list[Found]:
    """The ops of one class inside `root`, in program order."""
    return [op for op in walk(root) if isinstance(op, kind)]


def ancestors(op: Operation) -> Iterator[Op]:
    """The ops around `op`, innermost first."""
    while (block := op.parent) and (region := block.parent) and (parent := region.parent):
        yield cast(Op, op := parent)


def loops_around(op: Operation) -> list[Op]:
    """Innermost first."""
    return [parent for parent in ancestors(op) if parent.REGIONS is Regions.LOOPING]


def function_of(op: Operation) -> tt.Function:
    return next(parent for parent in ancestors(op) if isinstance(parent, tt.Function))


def following(op: Operation) -> Op:
    """The next op. Only a terminator has none."""
    return cast(Op, op.next_op)


def holder(value: SSAValue) -> Op:
    """The op that has `value` as a result, or as an argument of one of its blocks."""
    return cast(Op, value.op if isinstance(value, OpResult) else value.owner.parent_op())


def uses(value: SSAValue) -> list[tuple[Op, int]]:
    """Each op that takes `value`, and the position of that operand."""
    return [(cast(Op, use.operation), use.index) for use in value.uses]


def users(value: SSAValue, through: tuple[type[Op], ...] = ()) -> Iterator[Op]:
    """The ops that take `value`. Those of the classes `through` give way to their own users."""
    for op, _ in uses(value):
        yield from users(op.results[0], through) if isinstance(op, through) else (op,)


def defining(value: SSAValue, *kinds: type[Found]) -> Found | None:
    """The op that gives `value`, if it is of one of these classes."""
    return value.op if isinstance(value, OpResult) and isinstance(value.op, kinds) else None


def producer(value: SSAValue, *names: str) -> OpaqueOp | None:
    """The op that gives `value`, if it has one of these names."""
    return cast(OpaqueOp, value.op) if isinstance(value, OpResult) and value.op.name in names else None


def before(value: SSAValue, *kinds: type[Op]) -> SSAValue:
    """`value` as it was before any ops of these classes, going by their first operands."""
    while op := defining(value, *kinds):
        value = op.operands[0]
    return value


def unconverted(value: SSAValue) -> SSAValue:
    """`value` before any changes of layout."""
    return before(value, ttg.ConvertLayout)


def constant(value: SSAValue) -> int | None:
    """The integer that every element of `value` is known to equal."""
    op = defining(before(value, tt.Splat, ttg.ConvertLayout), arith.Constant)
    return op.integer if op else None


def is_pure(op: Operation) -> bool:
    """Whether Triton may move the op, or recompute it in another layout."""
    return isinstance(op, Op) and op.is_pure


def is_elementwise(op: Operation) -> bool:
    """Whether each element of its result comes from the same element of its operands."""
    return isinstance(op, Op) and Trait.ELEMENTWISE in op.TRAITS
