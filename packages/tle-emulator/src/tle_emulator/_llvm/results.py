"""Follows the results of an asynchronous instruction, `wgmma`, to the code that computes with them.

The emulator has a product at once, but a GPU has it only after a wait. So each value that holds such a result
gets a companion, a *ticket* that names the instruction, and the first real use hands that to the runtime.
"""

import functools
import re
from typing import NamedTuple

from .builder import Builder
from .syntax import Function, Instruction, Module, Value

_NAME = re.compile(r"%[\w.$-]+")
_INCOMING = re.compile(r"\[ (.*?), (%[\w.$-]+) \]")
# These only move a value between registers, or pack and unpack halves of one.
_MOVES = frozenset(
    {"extractvalue", "insertvalue", "extractelement", "insertelement", "shufflevector"}
    | {"bitcast", "freeze", "select", "phi", "trunc", "zext", "shl", "lshr", "and", "or"}
)
_NO_TICKET = Value("i64", "0")


class Asynchronous(NamedTuple):
    """Patterns for the text of inline assembly."""

    #: Marks the kernels whose results are worth following: those in which the user places the waits.
    marker: str
    #: Starts work whose results come later.
    starts: str
    #: Is all of a piece of assembly that only passes on its tied operands, as a wait does.
    passes: str


class Tickets:
    def __init__(self, function: Function, module: Module, patterns: Asynchronous | None) -> None:
        self._starts: set[Instruction] = set()
        #: For assembly that passes operands on, the operand behind each result.
        self._passed: dict[Instruction, list[str]] = {}
        self._holders: set[str] = set()
        #: For each holder, its ticket or that of each of its members.
        self._tickets: dict[str, list[Value]] = {}
        self._phis: list[tuple[str, Instruction]] = []
        self._redeemed: set[tuple[str, Value]] = set()
        if patterns and any(patterns.marker in text for text in module.strings.values()):
            instructions = [instruction for block in function.blocks.values() for instruction in block]
            for instruction in instructions:
                self._classify(instruction, module, patterns)
            self._find_holders(instructions)

    def _classify(self, instruction: Instruction, module: Module, patterns: Asynchronous) -> None:
        call = module.call(instruction.operands) if instruction.opcode == "call" else None
        if call is None or call.assembly is None:
            return
        text, constraints = call.assembly
        if re.search(patterns.starts, text):
            self._starts.add(instruction)
        elif re.fullmatch(patterns.passes, re.sub(r"//.*", "", text).strip()):
            inputs = [name for name in constraints.split(",") if name and name[0] not in "=~"]
            tied = {int(n): a.text for n, a in zip(inputs, call.arguments, strict=True) if n.isdigit()}
            self._passed[instruction] = [tied.get(index, "") for index in range(constraints.count("="))]

    def _find_holders(self, instructions: list[Instruction]) -> None:
        users: dict[str, list[str]] = {}
        for instruction in instructions:
            if instruction.result and (instruction.opcode in _MOVES or instruction in self._passed):
                for name in _NAME.findall(instruction.operands):
                    users.setdefault(name, []).append(instruction.result)
        pending = [start.result for start in self._starts if start.result]
        while pending:
            if (name := pending.pop()) not in self._holders:
                self._holders.add(name)
                pending += users.get(name, [])

    def _of(self, name: str) -> list[Value]:
        return self._tickets.get(name, [_NO_TICKET])

    def follow(self, b: Builder, label: str, instruction: Instruction) -> None:
        """Emit what must come before an instruction of the block `label`."""
        if not self._holders:
            return
        result, names = instruction.result or "", _NAME.findall(instruction.operands)
        held = dict.fromkeys(t for name in names for t in self._of(name) if t != _NO_TICKET)
        if instruction in self._starts:
            self._tickets[result] = [b.runtime("i64", "ticket", b.site())]
        elif instruction in self._passed:
            self._tickets[result] = [self._of(name)[0] for name in self._passed[instruction]]
        elif instruction.opcode not in _MOVES:
            for ticket in held:
                if (label, ticket) not in self._redeemed:
                    self._redeemed.add((label, ticket))
                    b.runtime("void", "redeem", b.site(), ticket)
        elif result in self._holders and instruction.opcode == "phi":
            self._tickets[result] = [Value("i64", f"%{b.name()}")]
            self._phis.append((label, instruction))
        elif held and instruction.opcode == "extractvalue" and len(members := self._of(names[0])) > 1:
            self._tickets[result] = [members[int(instruction.operands.rpartition(",")[2])]]
        elif held:
            self._tickets[result] = [functools.reduce(lambda x, y: b.intrinsic("umax", x, y), held)]

    def add_phis(self, blocks: dict[str, list[str]]) -> None:
        """Define the tickets of phis, once those that come round a loop are known."""
        for label, phi in self._phis:
            edges = [
                f"[ {self._of(name)[0].text}, {block} ]" for name, block in _INCOMING.findall(phi.operands)
            ]
            blocks[label].insert(0, f"{self._of(str(phi.result))[0].text} = phi i64 {', '.join(edges)}")
