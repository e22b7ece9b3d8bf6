"""Finds the loads with which a loop may wait for another program, and which may never see its write.

Programs start in order here, so a wait for an earlier one ends at its first look. It must therefore be told
from the code. The backward slice of a loop's exits holds all that can end the loop. If nothing in the slice
advances, such as a counter or a pointer that is chased, only a change in the memory that it reads can.
"""

import functools
import re
from collections.abc import Callable, Iterable, Iterator
from enum import IntEnum
from typing import NamedTuple

from . import types
from .effects import Access, Caches, Effect, access_of
from .flow import Flow
from .syntax import Function, Instruction, Module

_NAME = re.compile(r"%[\w.$-]+")
#: A value that goes round a loop through only these soon stops changing.
_SETTLING = frozenset(
    {
        *("phi", "select", "freeze", "and", "or", "icmp", "fcmp"),
        *("trunc", "zext", "sext", "bitcast", "addrspacecast", "inttoptr", "ptrtoint"),
        *("extractelement", "insertelement", "shufflevector", "extractvalue", "insertvalue"),
    }
)


class Likelihood(IntEnum):
    """As `Poll` in `polls.h`."""

    #: The loop may also end by other means, so the runtime must see it wait.
    POSSIBLE = 1
    CERTAIN = 2


class Poll(NamedTuple):
    likelihood: Likelihood
    #: The load to mend, and then the loop's branches, in case the load has lost its line. A first look
    #: before the loop stands for the one inside it.
    places: tuple[Instruction, ...]
    #: Whether the loop never repeats the load, as when the compiler has moved it out.
    hoisted: bool = False


class _Node:
    """An instruction in its block."""

    def __init__(self, instruction: Instruction, block: str, classify: Callable[[Instruction], Access]):
        self.instruction, self.block, self._classify = instruction, block, classify

    @functools.cached_property
    def access(self) -> Access:
        return self._classify(self.instruction)

    def has(self, effect: Effect) -> bool:
        return effect in self.access.effect

    @property
    def reads_global(self) -> bool:
        return self.has(Effect.READ) and not self.has(Effect.SHARED)


def find_polls(
    function: Function, graph: Flow, module: Module, caches: Caches, on_buffer: Callable[[Instruction], bool]
) -> dict[Instruction, Poll]:
    """`on_buffer` tells an access to one of TLE's buffers from one to Triton's scratch memory."""
    if not graph.loops:
        return {}
    finder = _Finder(function, graph, lambda instruction: access_of(instruction, module, caches), on_buffer)
    found = [pair for header in graph.loops for pair in finder.polls(header)]
    return dict(sorted(found, key=lambda pair: pair[1].likelihood))


class _Finder:
    def __init__(
        self,
        function: Function,
        graph: Flow,
        classify: Callable[[Instruction], Access],
        on_buffer: Callable[[Instruction], bool],
    ) -> None:
        self._graph, self._on_buffer = graph, on_buffer
        self._pointers = {p.text for p in function.parameters if types.is_pointer(p.type)}
        self._blocks = {
            label: [_Node(instruction, label, classify) for instruction in function.blocks[label]]
            for label in graph.order
        }
        self._nodes = [node for block in self._blocks.values() for node in block]
        self._definitions = {node.instruction.result: node for node in self._nodes}
        self._rank = {label: index for index, label in enumerate(graph.order)}

    def polls(self, header: str) -> Iterator[tuple[Instruction, Poll]]:
        body = self._graph.loops[header]
        branches = [self._blocks[label][-1] for label in sorted(body, key=self._rank.__getitem__)]

        def places(load: _Node) -> tuple[Instruction, ...]:
            return tuple(node.instruction for node in (load, *branches))

        exits = [
            branch
            for branch in branches
            if not body.issuperset(re.findall(r"label %([\w.$-]+)", branch.instruction.operands))
        ]
        deciding = self._slice(exits, lambda node: self._inputs(node) if node.block in body else ())
        inside = [node for node in deciding if node.block in body]
        before = [node for node in deciding if node.block not in body]
        reads = [node for node in inside if node.reads_global]
        if not reads:
            # Nothing that the loop does can end it: it was entered, or not, for good.
            constant = not any(node.instruction.opcode == "call" or node.access.effect for node in inside)
            if constant and not self._advances(header, inside):
                for node in self._reads_behind(before if exits else self._guards(header)):
                    if not node.has(Effect.WRITE):
                        yield node.instruction, Poll(Likelihood.CERTAIN, places(node), hoisted=True)
            return

        loop = [node for label in body for node in self._blocks[label]]
        stale = [node for node in reads if node.has(Effect.CACHED)]
        if stale and any(node.has(Effect.INVALIDATE) or node.has(Effect.UNKNOWN) for node in loop):
            stale = [node for node in stale if node.has(Effect.NON_COHERENT)]
        if not stale:
            return
        only_waits = (
            len(stale) == len(reads)
            and not any(node.has(Effect.SHARED) and self._on_buffer(node.instruction) for node in inside)
            and not self._advances(header, inside)
            and not self._writes_to(loop, stale)
        )
        for node in stale:
            likelihood = Likelihood.CERTAIN if only_waits else Likelihood.POSSIBLE
            yield node.instruction, Poll(likelihood, places(node))
        # If a first look before the loop finds the write, the loop's own load never runs.
        repeated = {self._unmasked(node): node for node in stale}
        for look in self._reads_behind(before + self._guards(header)) if only_waits else ():
            if load := repeated.get(self._unmasked(look)):
                yield look.instruction, Poll(Likelihood.CERTAIN, places(load))

    def _slice(self, start: Iterable[_Node], inputs: Callable[[_Node], Iterable[_Node]]) -> list[_Node]:
        found = dict.fromkeys(start)
        pending = list(found)
        while pending:
            for node in inputs(pending.pop()):
                if node not in found:
                    found[node] = None
                    pending.append(node)
        return list(found)

    def _defining(self, *operands: str) -> list[_Node]:
        names = _NAME.findall(re.sub(r"label %[\w.$-]+", "", " ".join(operands)))
        return [self._definitions[name] for name in names if name in self._definitions]

    def _inputs(self, node: _Node) -> list[_Node]:
        """All that a value depends on: through operands, through branches and through shared memory."""
        inputs = self._defining(node.instruction.operands)
        if node.instruction.opcode == "phi" and node.block not in self._graph.loops:
            return inputs + self._deciders(node.block)
        return inputs + self._exchanged[node] if node.has(Effect.READ | Effect.SHARED) else inputs

    def _forward(self, label: str) -> set[str]:
        """The predecessors of a block, but for a loop's latches."""
        earlier = self._graph.predecessors[label]
        return {other for other in earlier if self._rank.get(other, len(self._rank)) < self._rank[label]}

    def _deciders(self, label: str) -> list[_Node]:
        """The branches from the block's immediate dominator on, which choose the way into it."""
        frontier, branches = self._forward(label), []
        while frontier:
            latest = max(frontier, key=self._rank.__getitem__)
            frontier.remove(latest)
            branches.append(self._blocks[latest][-1])
            if frontier:
                frontier |= self._forward(latest)
        return branches

    @functools.cached_property
    def _exchanged(self) -> dict[_Node, list[_Node]]:
        """The stores behind each shared load. A reduction or layout change stores, waits and then loads."""
        stores: list[_Node] = []
        behind, loaded = {}, False
        for node in (node for node in self._nodes if node.has(Effect.SHARED)):
            if node.has(Effect.READ):
                behind[node], loaded = stores, True
            elif loaded:
                stores, loaded = [node], False
            else:
                stores.append(node)
        return behind

    def _advances(self, header: str, inside: list[_Node]) -> bool:
        """Whether one of the values that the loop carries is computed from its own last value."""
        members = set(inside)

        def sources(node: _Node) -> Iterator[tuple[_Node, bool]]:
            """Where the value's bits come from, and whether it changes them. A mask only chooses."""
            opcode, operands = node.instruction.opcode, node.instruction.operands
            if node.reads_global:
                yield from ((source, True) for source in self._defining(*node.access.address))
            elif node.has(Effect.READ):
                yield from ((store, False) for store in self._exchanged[node])
            else:
                chosen = types.split(operands)[1:] if opcode == "select" else [operands]
                changes = opcode not in _SETTLING and not node.has(Effect.WRITE)
                yield from ((source, changes) for source in self._defining(*chosen))

        for phi in (node for node in inside if node.block == header and node.instruction.opcode == "phi"):
            # LLVM makes the counter of a loop with two rounds a flag, which the first round sets.
            incoming = re.findall(r"\[ (\S+), %(\S+) \]", phi.instruction.operands)
            if any(label in self._graph.loops[header] and "%" not in value for value, label in incoming):
                return True
            seen, pending = set(), [(phi, False)]
            while pending:
                node, changed = pending.pop()
                for source, changes in sources(node):
                    step = source, changed or changes
                    if step == (phi, True):
                        return True
                    if source in members and step not in seen:
                        seen.add(step)
                        pending.append(step)
        return False

    def _tensors(self, accesses: Iterable[_Node]) -> set[str]:
        """The pointer arguments that the addresses come from. A loaded pointer may be any of them."""
        address = [operand for node in accesses for operand in node.access.address]
        parts = self._slice(
            self._defining(*address),
            lambda node: () if node.has(Effect.READ) else self._defining(node.instruction.operands),
        )
        text = " ".join([*address, *(n.instruction.operands for n in parts if not n.has(Effect.READ))])
        return self._pointers.intersection(_NAME.findall(text)) or self._pointers

    def _writes_to(self, loop: list[_Node], reads: list[_Node]) -> bool:
        """Whether the loop may itself change what it reads."""
        writes = (node for node in loop if node.has(Effect.WRITE) and not node.has(Effect.SHARED))
        polled = self._tensors(reads)
        return any(polled & self._tensors([node]) for node in writes)

    def _unmasked(self, access: _Node) -> tuple[str, ...]:
        """An address, less the `select` with which a buffer access sends a masked lane out of bounds."""

        def unmasked(operand: str) -> str:
            node = self._definitions.get(operand)
            if node is None or node.instruction.opcode != "select":
                return operand
            arms = _NAME.findall(" ".join(types.split(node.instruction.operands)[1:]))
            return str(arms[0]) if len(arms) == 1 else operand

        return tuple(map(unmasked, access.access.address))

    def _guards(self, header: str) -> list[_Node]:
        """The branches that decide whether a loop is entered."""
        guards = []
        for label in self._forward(header):
            while self._blocks[label][-1].instruction.operands.startswith("label"):
                if len(earlier := self._forward(label)) != 1:
                    break
                (label,) = earlier
            guards.append(self._blocks[label][-1])
        return guards

    def _reads_behind(self, values: list[_Node]) -> list[_Node]:
        behind = self._slice(values, lambda node: () if node.reads_global else self._inputs(node))
        return [node for node in behind if node.reads_global]
