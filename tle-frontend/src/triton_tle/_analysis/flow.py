"""How values travel through loops, branches and calls."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import cast

from xdsl.ir import Block, Operation, SSAValue

from triton_tle._ir.host import HostOp, Module, ancestors, callee, walk

LOOPS = ("scf.for", "scf.while")


def _terminator(op: Operation, region: int) -> Sequence[SSAValue]:
    last = op.regions[region].blocks[0].last_op if op.regions[region].blocks else None
    return last.operands if last else ()


def entry_arguments(op: Operation, region: int = 0) -> Sequence[SSAValue]:
    return op.regions[region].blocks[0].args


def returns(function: Operation) -> list[Operation]:
    last = (block.last_op for block in function.regions[0].blocks)
    return [op for op in last if op is not None and op.name == "tt.return"]


def branches(op: Operation) -> list[tuple[Block, Sequence[SSAValue]]]:
    """Where a terminator may go, with the arguments that it passes."""
    if op.name != "cf.cond_br":
        return [(block, op.operands) for block in op.successors]
    split = 1 + cast(HostOp, op).integers("operandSegmentSizes")[1]
    return [(op.successors[0], op.operands[1:split]), (op.successors[1], op.operands[split:])]


class Flow:
    """The edges from each value to the block arguments and results that may take it on."""

    def __init__(self, module: Module) -> None:
        self.sources: dict[SSAValue, list[SSAValue]] = defaultdict(list)
        self.targets: dict[SSAValue, list[SSAValue]] = defaultdict(list)
        #: The calls of each function.
        self.calls: dict[Operation, list[Operation]] = defaultdict(list)
        self._functions = module.functions
        for op in walk(module.root):
            if op.name.startswith(("scf.", "cf.", "tt.call")):
                self._add(op)

    def _link(self, sources: Sequence[SSAValue], *target_lists: Sequence[SSAValue]) -> None:
        for targets in target_lists:
            for source, target in zip(sources, targets, strict=False):
                self.sources[target].append(source)
                self.targets[source].append(target)

    def _add(self, op: Operation) -> None:
        if op.name == "scf.for":
            for sources in (op.operands[3:], _terminator(op, 0)):
                self._link(sources, entry_arguments(op)[1:], op.results)
        elif op.name == "scf.while":
            for sources in (op.operands, _terminator(op, 1)):
                self._link(sources, entry_arguments(op))
            self._link(_terminator(op, 0)[1:], entry_arguments(op, 1), op.results)
        elif op.name == "scf.if":
            for region in (0, 1):
                self._link(_terminator(op, region), op.results)
        elif op.successors:
            for block, values in branches(op):
                self._link(values, block.args)
        elif op.name == "tt.call":
            function = self._functions[callee(op)]
            self.calls[function].append(op)
            self._link(op.operands, entry_arguments(function))
            for end in returns(function):
                self._link(end.operands, op.results)


def only_forwards(op: Operation) -> bool:
    """Whether the op's operands reach its results through `Flow`'s edges alone."""
    return op.name.startswith(("scf.", "cf.")) or op.name in ("tt.call", "tt.return")


def needed_by_writes(module: Module) -> set[Operation]:
    """The ops whose results some store or atomic certainly depends on."""
    flow = Flow(module)
    needed: set[Operation] = set()
    seen: set[SSAValue] = set()
    pending: list[SSAValue] = []
    for op in walk(module.root):
        if op.name.endswith("store") or "atomic" in op.name:
            pending += op.operands
            pending += [parent.operands[0] for parent in ancestors(op) if parent.name == "scf.if"]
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
