"""Emits the host instructions that stand for one GPU instruction."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from . import types
from .debug import Position
from .ordering import Ordering
from .polls import Poll
from .syntax import Call, Value

RUNTIME_PREFIX = "tle_emulator_"
VOID = Value("void", "")


class Meeting(IntEnum):
    """The part that an instruction has in one of TLE's barriers between programs. As in `machine.h`."""

    NONE = 0
    #: A cluster's barrier, which every program must reach.
    USER = 1
    #: The barrier before a return, which may meet only its like.
    EXIT = 2
    #: The poll of the grid's barrier.
    GRID = 3


class Site(NamedTuple):
    """A place where a kernel calls the runtime. Sites are numbered in the order of `flow`."""

    frames: tuple[Position, ...]
    position: Position  # the one to show the user
    from_tle: bool
    atomic: str = ""  # the operation, if this is a read-modify-write
    result_used: bool = False
    #: A bit for its own block, and for each block that can run before it without going round a loop.
    path: int = 0
    #: The positions of other accesses that the compiler may have merged into this one.
    merged: tuple[Position, ...] = ()
    #: If a loop may wait with this load: how, and the position of the load that it repeats.
    poll: tuple[Poll, Position] | None = None
    #: What makes the access while the thread goes on, such as "wgmma" or "TMA load".
    engine: str = ""
    #: Whether it is an atomic whose scope holds no other program.
    narrow: bool = False
    meeting: Meeting = Meeting.NONE
    ordering: Ordering = Ordering.NONE


class Use(IntEnum):
    READ = 0
    WRITE = 1
    ATOMIC_READ = 2
    ATOMIC_WRITE = 3


class Helper(NamedTuple):
    """A function that stands for one instruction. It takes its first site, then the operands."""

    name: str
    sites: int
    converges: bool
    atomic: str
    engine: str
    narrow: bool
    ordering: Ordering
    text: str


@dataclass
class Unit:
    """What the functions of one module share."""

    constants: dict[str, Value]
    flags: dict[str, int]
    declarations: dict[str, str] = field(default_factory=dict)
    helpers: dict[tuple[object, ...], Helper] = field(default_factory=dict)


def i32(number: int) -> Value:
    return Value("i32", str(int(number)))


class Builder:
    """Builds one function. `first_site` is a parameter where the function is called from many places."""

    def __init__(self, unit: Unit, first_site: Value | None = None, sites: int = 0) -> None:
        self.unit = unit
        self.lines: list[str] = []
        self.sites = sites
        # Set by instructions whose result depends on which lanes run them together.
        self.converges = False
        # The operation of the latest read-modify-write.
        self.atomic = ""
        # The engine that the latest instruction starts.
        self.engine = ""
        # Whether the scope of the latest access is only its program.
        self.narrow = False
        # What the accesses of the latest instruction order, taken together.
        self.ordering = Ordering.NONE
        self._first_site = first_site
        self._count = 0
        self._scratch: dict[str, int] = {}
        self._variables: list[str] = []

    def name(self) -> str:
        self._count += 1
        return f"emu.{self._count}"

    def emit(self, kind: str, text: str) -> Value:
        result = Value(kind, f"%{self.name()}")
        self.lines.append(text if kind == "void" else f"{result.text} = {text}")
        return result

    def site(self, count: int = 1) -> Value:
        self.sites += count
        return self.numbered_site(self.sites - count)

    def numbered_site(self, number: int) -> Value:
        return i32(number) if self._first_site is None else self.op("add", self._first_site, number)

    def collective_site(self) -> Value:
        self.converges = True
        return self.site()

    def outline(self, call: Call, build: Callable[["Builder", list[Value]], Value]) -> Value:
        """Emulate `call` by a function, which, unlike code in place, may branch. Like calls share it."""
        parameters = [Value(argument.type, f"%operand.{i}") for i, argument in enumerate(call.arguments)]
        key = (call.callee, call.assembly, call.type, *parameters)
        if key not in self.unit.helpers:
            first_site = Value("i32", "%site")
            inner = Builder(self.unit, first_site)
            result = build(inner, parameters)
            name = f"emu.helper.{len(self.unit.helpers)}"
            signature = ", ".join(map(str, [first_site, *parameters]))
            head = f"define internal {call.type} @{name}({signature}) nounwind {{"
            text = "\n".join([head, *inner.allocations(), *inner.lines, f"ret {result}", "}"])
            self.unit.helpers[key] = Helper(
                name,
                inner.sites,
                inner.converges,
                inner.atomic,
                inner.engine,
                inner.narrow,
                inner.ordering,
                text,
            )
        helper = self.unit.helpers[key]
        self.converges |= helper.converges
        self.atomic, self.engine, self.narrow = helper.atomic, helper.engine, helper.narrow
        self.ordering = helper.ordering
        arguments = ", ".join(map(str, [self.site(helper.sites), *call.arguments]))
        return self.emit(call.type, f"call {call.type} @{helper.name}({arguments})")

    def variable(self, kind: str) -> Value:
        name = f"%{self.name()}"
        self._variables.append(f"{name} = alloca {kind}")
        return Value("ptr", name)

    def scratch(self, size: int, role: str = "data") -> Value:
        """Memory through which to pass values to the runtime, until the next use of the same role."""
        self._scratch[role] = max(size, self._scratch.get(role, 0))
        return Value("ptr", f"%emu.{role}")

    def allocations(self) -> list[str]:
        areas = [f"%emu.{role} = alloca [{size} x i8], align 16" for role, size in self._scratch.items()]
        return areas + self._variables

    def spill(self, values: Sequence[Value], role: str = "data") -> Value:
        """Lay values out in scratch memory, with no gaps."""
        offset, area = 0, self.scratch(sum(types.size(value.type) for value in values), role)
        for value in values:
            self.put(value, self.offset(area, offset))
            offset += types.size(value.type)
        return area

    def unspill(self, area: Value, kinds: Sequence[str]) -> list[Value]:
        offset, values = 0, []
        for kind in kinds:
            values.append(self.get(kind, self.offset(area, offset)))
            offset += types.size(kind)
        return values

    def offset(self, pointer: Value, count: int) -> Value:
        return self.emit("ptr", f"getelementptr i8, {pointer}, i64 {count}") if count else pointer

    def get(self, kind: str, pointer: Value) -> Value:
        return self.emit(kind, f"load {kind}, {pointer}, align 1")

    def put(self, value: Value, pointer: Value) -> None:
        self.lines.append(f"store {value}, {pointer}, align 1")

    def call(self, kind: str, name: str, *arguments: Value) -> Value:
        if name not in self.unit.declarations:
            self.unit.declarations[name] = f"declare {kind} @{name}({', '.join(a.type for a in arguments)})"
        return self.emit(kind, f"call {kind} @{name}({', '.join(map(str, arguments))})")

    def runtime(self, kind: str, name: str, *arguments: Value | int) -> Value:
        values = [argument if isinstance(argument, Value) else i32(argument) for argument in arguments]
        return self.call(
            kind, RUNTIME_PREFIX + name, *(self.cast(v, "i32") if v.type == "i1" else v for v in values)
        )

    def intrinsic(self, name: str, *arguments: Value) -> Value:
        """Call an LLVM intrinsic that is overloaded on, and returns, its first argument's type."""
        kind = arguments[0].type
        return self.call(kind, f"llvm.{name}.{types.suffix(kind)}", *arguments)

    def op(self, opcode: str, left: Value, right: Value | int | str) -> Value:
        return self.emit(left.type, f"{opcode} {left}, {right.text if isinstance(right, Value) else right}")

    def compare(self, predicate: str, left: Value, right: Value | int | str) -> Value:
        length, element = types.shape(left.type)
        kind = "i1" if element == left.type else f"<{length} x i1>"
        opcode = "fcmp" if types.is_float(element) else "icmp"
        return self.emit(
            kind, f"{opcode} {predicate} {left}, {right.text if isinstance(right, Value) else right}"
        )

    def select(self, condition: Value, yes: Value, no: Value | int | str) -> Value:
        return self.emit(
            yes.type, f"select {condition}, {yes}, {yes.type} {no.text if isinstance(no, Value) else no}"
        )

    def convert(self, opcode: str, value: Value, kind: str) -> Value:
        return value if value.type == kind else self.emit(kind, f"{opcode} {value} to {kind}")

    def cast(self, value: Value, kind: str, signed: bool = False) -> Value:
        """Reinterpret the bits, dropping high ones or adding them."""
        if value.type == kind:
            return value
        have, want = types.bits(value.type), types.bits(kind)
        value = self.convert("ptrtoint" if types.is_pointer(value.type) else "bitcast", value, f"i{have}")
        value = self.convert("trunc" if want < have else "sext" if signed else "zext", value, f"i{want}")
        return self.convert("inttoptr" if types.is_pointer(kind) else "bitcast", value, kind)

    def to_integer(self, value: Value, kind: str, signed: bool) -> Value:
        """Convert floats as GPUs do, saturating."""
        name = f"llvm.fpto{'s' if signed else 'u'}i.sat.{types.suffix(kind)}.{types.suffix(value.type)}"
        return self.call(kind, name, value)

    def aggregate(self, kind: str, members: Sequence[Value]) -> Value:
        """A struct or vector of `members`, or the only one if `kind` is a scalar."""
        if kind[0] not in "{<":
            return members[0]
        result = Value(kind, "poison")
        for index, member in enumerate(members):
            step = f"insertvalue {result}, {member}, {index}"
            result = self.emit(
                kind, step if kind[0] == "{" else f"insertelement {result}, {member}, i32 {index}"
            )
        return result

    def members(self, struct: Value) -> list[Value]:
        return [
            self.emit(kind, f"extractvalue {struct}, {i}") for i, kind in enumerate(types.fields(struct.type))
        ]

    def elements(self, vector: Value) -> list[Value]:
        length, element = types.shape(vector.type)
        if element == vector.type:
            return [vector]
        return [self.emit(element, f"extractelement {vector}, i32 {index}") for index in range(length)]
