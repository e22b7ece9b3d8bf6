"""Translates a GPU module into one for the host that calls the runtime."""

import functools
import itertools
import operator
import re
from collections.abc import Container
from typing import NamedTuple, Protocol

from .._errors import UnsupportedError
from .._runtime import SHARED_BASE
from . import flow, instructions, syntax, types
from .builder import Builder, Meeting, Site, Unit, i32
from .debug import UNKNOWN, Positions
from .effects import Caches, Effect, access_of
from .ordering import Ordering
from .polls import find_polls
from .results import Asynchronous, Tickets
from .syntax import Call, Function, Instruction, Module, Value

ENTRY = "emu.entry"
CONSTANTS = "emu.constants"
_MAX_SITES = 2**21
_MERGED_VALUE = r"[^,]* %(spec\.select|simplifycfg\.merge)[^,]*, ptr addrspace\(3\)"
# A thread's stack holds the runtime's frames, and at worst one spilled vector for each instruction.
_STACK_BYTES, _STACK_BYTES_PER_LINE = 128 * 1024, 64


class InstructionSet(Protocol):
    """What translation asks of a GPU's instructions. `_isa` has one for each target."""

    #: Applied to the IR's text, for types that the host lacks.
    replacements: dict[str, str]
    asynchronous: Asynchronous | None

    def emit(self, b: Builder, call: Call) -> Value | None:
        """Emit the host code for a call to an intrinsic or to inline assembly."""


class Translation(NamedTuple):
    ir: str
    parameters: list[str]
    sites: list[Site]
    constants: int
    stack_bytes: int


def translate(
    text: str,
    instruction_set: InstructionSet,
    caches: Caches,
    library: tuple[str, ...],
    on_buffers: Container[str],
) -> Translation:
    """`on_buffers` holds the positions of the accesses to TLE's buffers."""
    module = syntax.parse(text)
    kernels = [function for function in module.functions.values() if function.is_kernel]
    if len(kernels) != 1:
        raise UnsupportedError(f"expected one kernel in the LLVM IR, but found {len(kernels)}")
    translator = _Translator(module, instruction_set, caches, library, on_buffers)
    functions = [translator.function(function) for function in module.functions.values()]
    if len(translator.sites) > _MAX_SITES:
        raise UnsupportedError(f"the kernel has more than {_MAX_SITES} memory accesses and collectives")

    unit = translator.unit
    code = "\n".join(
        [
            *functions,
            _entry(unit, kernels[0]),
            *(helper.text for helper in unit.helpers.values()),
            *unit.declarations.values(),
        ]
    )
    code = re.sub(r"@global_smem\b", f"inttoptr (i64 {SHARED_BASE} to ptr)", code)
    ir = "\n".join([*module.type_definitions, *_constants(unit), code])
    return Translation(
        syntax.for_host(ir, instruction_set.replacements),
        [parameter.type for parameter in kernels[0].parameters],
        translator.sites,
        len(unit.constants),
        _STACK_BYTES + _STACK_BYTES_PER_LINE * code.count("\n"),
    )


def _entry(unit: Unit, kernel: Function) -> str:
    b = Builder(unit)
    slots = Value("ptr", "%slots")
    arguments = [
        b.get(parameter.type, b.offset(slots, 8 * i)) for i, parameter in enumerate(kernel.parameters)
    ]
    call = f"call void @gpu.{kernel.name}({', '.join(map(str, arguments))})"
    return "\n".join([f"define void @{ENTRY}({slots}) nounwind {{", *b.lines, call, "ret void", "}"])


def _constants(unit: Unit) -> list[str]:
    """Define the module's constants, and a table of where they lie so that kernels may read them."""
    lines = [f"{name} = internal global {value}, align 64" for name, value in unit.constants.items()]
    extents = [
        f"ptr {name}, ptr getelementptr ({value.type}, ptr {name}, i32 1)"
        for name, value in unit.constants.items()
    ]
    return [
        *lines,
        f"@{CONSTANTS} = global [{2 * len(extents) + 1} x ptr] [{', '.join([*extents, 'ptr null'])}]",
    ]


class _Translator:
    def __init__(
        self,
        module: Module,
        instruction_set: InstructionSet,
        caches: Caches,
        library: tuple[str, ...],
        on_buffers: Container[str],
    ) -> None:
        self.unit = Unit(dict(module.constants), module.flags())
        self.sites = [Site((), UNKNOWN, False)]
        self._module = module
        self._instruction_set = instruction_set
        self._library = library
        self._positions = Positions(module.metadata)
        self._block_numbers = itertools.count()
        self._caches = caches
        self._graphs = {name: flow.analyse(function) for name, function in module.functions.items()}

        def on_buffer(instruction: Instruction) -> bool:
            return any(str(frame) in on_buffers for frame in self._site(instruction).frames[:1])

        self._polls = {
            (name, load): poll
            for name, function in module.functions.items()
            for load, poll in find_polls(function, self._graphs[name], module, caches, on_buffer).items()
        }

    def function(self, function: Function) -> str:
        graph = self._graphs[function.name]
        operands = " ".join(i.operands for block in function.blocks.values() for i in block)
        used = set(re.findall(r"%[\w.$-]+", operands))
        b = Builder(self.unit, sites=len(self.sites))
        tickets = Tickets(function, self._module, self._instruction_set.asynchronous)
        blocks: dict[str, list[str]] = {}
        converging: set[str] = set()
        paths: dict[str, int] = {}
        # A loop's own site comes after all those inside it, and inner loops close first.
        remaining = {header: set(body) for header, body in reversed(graph.loops.items())}
        for label in [*graph.order, *(function.blocks.keys() - set(graph.order))]:
            b.lines, b.converges = blocks.setdefault(label, []), False
            earlier = (paths.get(other, 0) for other in graph.predecessors[label])
            paths[label] = functools.reduce(operator.or_, earlier, 1 << next(self._block_numbers))
            for instruction in function.blocks[label]:
                first_site = len(self.sites)
                tickets.follow(b, label, instruction)
                self._instruction(b, instruction, instruction.result in used, paths[label])
                if self._polls:
                    self._watch_polls(b, function, instruction, first_site)
            if b.converges:
                converging.add(label)
            for header, body in list(remaining.items()):
                body.discard(label)
                if not body:
                    del remaining[header]
                    meet = not converging.isdisjoint(graph.loops[header])
                    self._watch_loop(b, function, graph, header, blocks[header], meet)

        tickets.add_phis(blocks)
        blocks[graph.order[0]][:0] = b.allocations()
        # The prefix keeps a kernel called `exp2` from standing in for the C library's function.
        parameters = ", ".join(map(str, function.parameters))
        head = f"define internal {function.type} @gpu.{function.name}({parameters})"
        body_text = "\n".join("\n".join([f"{label}:", *blocks[label]]) for label in function.blocks)
        return f"{head} nounwind {{\n{body_text}\n}}"

    def _instruction(self, b: Builder, instruction: Instruction, result_used: bool, path: int) -> None:
        assembly, b.atomic, b.engine, b.narrow = "", "", "", False
        b.ordering = Ordering.NONE
        try:
            if instruction.opcode == "call":
                call = self._module.call(instruction.operands)
                assembly = call.assembly[0] if call.assembly else ""
                result = self._call(b, call)
            else:
                result = instructions.rewrite(b, instruction)
        except UnsupportedError as error:
            position = self._site(instruction).position
            raise UnsupportedError(f"{error}\n  at {position.file}:{position.line}") from None
        if result is not None and instruction.result is not None:
            b.lines.append(f"{instruction.result} = freeze {result}")
        if b.sites > len(self.sites):
            site = self._site(instruction, "// tle" in assembly)._replace(
                atomic=b.atomic,
                engine=b.engine,
                narrow=b.narrow,
                ordering=b.ordering,
                meeting=_meeting(assembly),
                result_used=result_used,
                path=path,
            )
            self.sites += [site] * (b.sites - len(self.sites))

    def _watch_polls(self, b: Builder, function: Function, instruction: Instruction, first_site: int) -> None:
        """Mark the sites of an instruction that polls, and tell the runtime of one that empties the cache."""
        if poll := self._polls.get((function.name, instruction)):
            positions = (self._site(place).position for place in poll.places)
            mark = poll, next((position for position in positions if position.line), UNKNOWN)
            self.sites[first_site:] = [site._replace(poll=mark) for site in self.sites[first_site:]]
        if Effect.INVALIDATE in access_of(instruction, self._module, self._caches).effect:
            b.runtime("void", "invalidate")

    def _call(self, b: Builder, call: syntax.Call) -> Value | None:
        if call.callee not in self._module.functions:
            return self._instruction_set.emit(b, call)
        b.runtime("void", "enter", b.collective_site())
        result = b.emit(
            call.type, f"call {call.type} @gpu.{call.callee}({', '.join(map(str, call.arguments))})"
        )
        b.runtime("void", "leave")
        return result

    def _site(self, instruction: Instruction, from_tle: bool = False) -> Site:
        # LLVM merges a run of masked stores into one, and gives it the place of whatever comes next.
        merged = instruction.opcode == "store" and re.match(_MERGED_VALUE, instruction.operands)
        frames = () if merged else self._positions.frames(instruction.location)
        own = (frame for frame in frames if frame.line and not frame.file.startswith(self._library))
        return Site(frames, next(own, frames[-1] if frames else UNKNOWN), from_tle)

    def _watch_loop(
        self, b: Builder, function: Function, graph: flow.Flow, header: str, lines: list[str], meet: bool
    ) -> None:
        """Have the runtime look at the head of each iteration; `tle_emulator_loop` says why."""
        body, block = graph.loops[header], function.blocks[header]
        phis = [instruction for instruction in block if instruction.opcode == "phi"]
        b.lines = []
        edges = ", ".join(
            f"[ {str(label in body).lower()}, %{label} ]" for label in graph.predecessors[header]
        )
        again = b.emit("i1", f"phi i1 {edges}")
        watched = _counters(function, body, phis) or phis
        values = [Value(syntax.take_type(phi.operands)[0], str(phi.result)) for phi in watched]
        carried = [part for value in values for part in _flatten(b, value)]
        size = sum(types.size(value.type) for value in carried)
        b.runtime("void", "loop", b.site(), again, b.variable("[2 x i64]"), b.spill(carried), size, i32(meet))
        lines[len(phis) : len(phis)] = b.lines
        branches = [function.blocks[label][-1] for label in graph.predecessors[header] if label in body]
        located = (i for i in [*branches, *reversed(block)] if self._site(i).position.line)
        # The grid's barrier is a loop around one load, and it is at the loop that a thread is seen to wait.
        polls_grid = self.sites[-1].meeting == Meeting.GRID
        self.sites.append(self.sites[-1] if polls_grid else self._site(next(located, branches[0])))


def _meeting(assembly: str) -> Meeting:
    if match := re.search(r"// tle\.(exit|grid)", assembly):
        return Meeting[match[1].upper()]
    return Meeting.USER if "barrier.cluster" in assembly and "// tle" in assembly else Meeting.NONE


def _counters(function: Function, body: set[str], phis: list[Instruction]) -> list[Instruction]:
    """A phi that changes by a constant each time, which alone shows that the loop is not a wait."""
    steps = {
        (instruction.result, match[1])
        for label in body
        for instruction in function.blocks[label]
        if instruction.opcode == "add"
        and (match := re.fullmatch(r"i\d+ (%\S+), -?[1-9]\d*", instruction.operands))
    }
    for phi in phis:
        incoming = re.findall(r"\[ (\S+), %(\S+) \]", phi.operands)
        from_inside = [(value, phi.result) for value, label in incoming if label in body]
        if from_inside and steps.issuperset(from_inside):
            return [phi]
    return []


def _flatten(b: Builder, value: Value) -> list[Value]:
    if not value.type.startswith("{"):
        return [value]
    return [part for member in b.members(value) for part in _flatten(b, member)]
