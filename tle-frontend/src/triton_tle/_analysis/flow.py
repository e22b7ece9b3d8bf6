"""How values travel through loops, branches and calls."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from xdsl.ir import Operation, SSAValue

from triton_tle._ir.effects import WRITES, Effect, Trait
from triton_tle._ir.module import Module, ancestors, holder, walk
from triton_tle._ir.ops import arith, tt
from triton_tle._ir.ops.base import Op
from triton_tle._ir.regions import Edge, Regions

#: An op, and the position of one of its operands.
Operand = tuple[Operation, int]


class Flow:
    """The edges of a whole module, from each value to the block arguments and results that may take it on."""

    def __init__(self, module: Module) -> None:
        self.sources: dict[SSAValue, list[SSAValue]] = defaultdict(list)
        self.targets: dict[SSAValue, list[SSAValue]] = defaultdict(list)
        #: The calls of each function.
        self.calls: dict[Operation, list[tt.Call]] = defaultdict(list)
        functions = module.functions
        for op in walk(module.root):
            edges = op.edges()
            if isinstance(op, tt.Call):
                function = functions[op.callee]
                self.calls[function].append(op)
                edges = [
                    Edge(op, 0, function.body().args),
                    *(Edge(end, 0, op.results) for end in function.returns),
                ]
            for edge in edges:
                for source, target in zip(edge.sources, edge.targets, strict=False):
                    self.sources[target].append(source)
                    self.targets[source].append(target)


def only_forwards(op: Op) -> bool:
    """Whether the op's operands reach other values along `Flow`'s edges alone."""
    return Trait.CONTROL in op.TRAITS


def feeding(value: SSAValue) -> list[Operand]:
    """The operands of which `value` is one, as a loop, a branch or a select decides. Empty for any other.

    Unlike `Flow`, this looks at the IR as it is now, so it serves a pass that edits loops as it goes.
    """
    op = holder(value)
    if isinstance(op, arith.Select):
        return [(op, index) for index in op.FORWARDS]
    return [
        (edge.op, edge.first + index)
        for edge in op.edges()
        for index, target in enumerate(edge.targets)
        if target is value
    ]


def incoming(value: SSAValue) -> list[SSAValue]:
    """The values of the operands `feeding` it."""
    return [op.operands[index] for op, index in feeding(value)]


def reach(value: SSAValue, step: Callable[[SSAValue], Iterable[SSAValue]]) -> Iterator[SSAValue]:
    """`value`, and all that repeated steps lead to."""
    pending, seen = [value], {value}
    while pending:
        yield (value := pending.pop())
        fresh = [source for source in dict.fromkeys(step(value)) if source not in seen]
        seen.update(fresh)
        pending += fresh


def needed_by_writes(module: Module, effects: Callable[[Op], Effect]) -> set[Operation]:
    """The ops whose results some store or atomic certainly depends on."""
    flow = Flow(module)
    needed: set[Operation] = set()
    seen: set[SSAValue] = set()
    pending: list[SSAValue] = []
    for op in walk(module.root):
        if (own := effects(op)) and own & WRITES and Effect.ASYNCHRONOUS not in own:
            pending += op.operands
            pending += [parent.operands[0] for parent in ancestors(op) if parent.REGIONS is Regions.BRANCHING]
    while pending:
        value = pending.pop()
        if value in seen:
            continue
        seen.add(value)
        if value in flow.sources:
            pending += flow.sources[value]
        elif isinstance(value.owner, Operation):
            needed.add(value.owner)
            pending += value.owner.operands
    return needed
