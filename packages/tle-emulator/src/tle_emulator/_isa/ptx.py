"""Translates inline PTX, statement by statement, into a function. The instructions are defined elsewhere."""

import re
from collections import ChainMap
from collections.abc import Callable

from triton_tle.llvm import float_bits, float_literal

from .._errors import UnsupportedError
from .._llvm import types
from .._llvm.builder import VOID, Builder, i32
from .._llvm.memory import Address, Space
from .._llvm.syntax import Call, Value
from . import Table

_FLOATS = {"f16": "half", "bf16": "bfloat", "f32": "float", "f64": "double", "tf32": "float"}
_SPACES = {"shared": Space.SHARED, "shared::cta": Space.SHARED, "shared::cluster": Space.CLUSTER}
_TYPE = re.compile(r"pred|[bsu]\d+|(b?f16|f32|e4m3|e5m2)(x2)?|f64|tf32")
_PIECE = re.compile(r"\s*(?:(?P<brace>[{}])|(?P<label>[\w$%]+):(?!:)|(?P<statement>[^;]*)(?:;|$))")
_STATEMENT = re.compile(r"(?:@\s*(!?\s*[\w$%]+)\s+)?([\w.:]+)\s*(.*)", re.DOTALL)


def llvm_type(name: str) -> str:
    if name == "pred":
        return "i1"
    if name.endswith("x2"):
        return f"<2 x {llvm_type(name[:-2])}>"
    return _FLOATS.get(name) or ("i8" if name.startswith("e") else f"i{name[1:]}")


def special_register(b: Builder, name: str) -> Value:
    name = name.replace("cluster.", "cluster_")  # as LLVM's intrinsics spell it
    base, _, axis = name.partition(".")
    if base in ("ctaid", "nctaid", "clusterid", "nclusterid") and axis in tuple("xyz"):
        number = b.runtime("i32", "program_count" if base[0] == "n" else "program_id", "xyz".index(axis))
        return (
            b.op("udiv", number, b.runtime("i32", "cluster_size")) if name.endswith("clusterid.x") else number
        )
    if name in ("envreg1", "envreg2"):
        return b.cast(b.op("lshr", b.runtime("i64", "grid_workspace"), 32 * (name == "envreg1")), "i32")
    calls = {
        "tid.x": "thread_id",
        "ntid.x": "thread_count",
        "laneid": "lane_id",
        **dict.fromkeys(("cluster_ctarank", "cluster_ctaid.x"), "cluster_rank"),
        **dict.fromkeys(("cluster_nctarank", "cluster_nctaid.x"), "cluster_size"),
    }
    if name in calls:
        return b.runtime("i32", calls[name])
    if name == "warpid":
        return b.op("lshr", b.runtime("i32", "thread_id"), 5)
    if match := re.fullmatch(r"lanemask[._](eq|lt|le|gt|ge)", name):
        first = {"eq": 1, "lt": -1, "le": -2, "gt": -2, "ge": -1}[match[1]]
        mask = b.op("shl", i32(first), b.runtime("i32", "lane_id"))
        return b.op("xor", mask, -1) if match[1] in ("lt", "le") else mask
    fixed = {
        **dict.fromkeys(("tid.y", "tid.z", "cluster_ctaid.y", "cluster_ctaid.z", "smid"), 0),
        **dict.fromkeys(("ntid.y", "ntid.z", "cluster_nctaid.y", "cluster_nctaid.z"), 1),
        "warpsize": 32,
    }
    if name not in fixed:
        raise UnsupportedError(f"unknown instruction: a read of %{name}")
    return i32(fixed[name])


class Statement:
    """One instruction. Every register is an i64 variable, read and written as the type at hand."""

    def __init__(self, b: Builder, registers: ChainMap[str, Value], opcode: str, operands: list[str]) -> None:
        self.b = b
        self.opcode = opcode
        self.operands = operands
        self.modifiers = opcode.split(".")[1:]
        self.types = [name for name in self.modifiers if _TYPE.fullmatch(name)]
        self._registers = registers

    @property
    def type(self) -> str:
        return llvm_type(self.types[-1])

    @property
    def signed(self) -> bool:
        return self.types[-1].startswith("s")

    @property
    def carry(self) -> Value:
        return self._registers["carry flag"]

    def read(self, operand: str, kind: str) -> Value:
        b = self.b
        if operand.startswith("!"):
            return b.op("xor", self.read(operand[1:].strip(), "i1"), "true")
        if operand.startswith("{"):
            parts = members(operand)
            width = f"i{types.bits(kind) // len(parts)}"
            return b.cast(
                b.aggregate(f"<{len(parts)} x {width}>", [self.read(p, width) for p in parts]), kind
            )
        if operand in self._registers:
            return b.cast(b.get("i64", self._registers[operand]), kind)
        if operand.startswith("%"):
            return b.cast(special_register(b, operand[1:]), kind)
        if re.fullmatch(r"0[fFdD][0-9a-fA-F]+", operand):
            return b.cast(Value("i64", str(int(operand[2:], 16))), kind)
        if re.fullmatch(r"-?(0[xX][0-9a-fA-F]+|0[bB][01]+|[1-9]\d*|0)U?", operand) and not types.is_float(
            kind
        ):
            return b.cast(Value("i64", str(int(operand.rstrip("U"), 0))), kind)
        if re.fullmatch(r"-?\d+(\.\d*)?([eE][-+]?\d+)?", operand) and types.is_float(kind):
            return Value(kind, float_literal(kind, float_bits(kind, float(operand))))
        raise UnsupportedError(f"unknown operand {operand} of the instruction {self.opcode}")

    def sources(self) -> list[Value]:
        return [self.read(operand, self.type) for operand in self.operands[1:]]

    def write(self, operand: str, value: Value, signed: bool = False) -> None:
        if operand.startswith("{"):
            parts = members(operand)
            pieces = self.b.cast(value, f"<{len(parts)} x i{types.bits(value.type) // len(parts)}>")
            for part, piece in zip(parts, self.b.elements(pieces), strict=True):
                self.write(part, piece)
        elif operand in self._registers:
            self.b.put(self.b.cast(value, "i64", signed), self._registers[operand])
        elif operand != "_":
            raise UnsupportedError(f"unknown operand {operand} of the instruction {self.opcode}")

    def result(self, *values: Value) -> None:
        """Write the destination, and the one after its `|` if there is one."""
        for operand, value in zip(self.operands[0].split("|"), values, strict=False):
            self.write(operand.strip(), value)

    def number(self, operand: str) -> Value:
        """The address in `[base + offset]`."""
        base, _, offset = operand.strip("[]").partition("+")
        number = self.read(base.strip(), "i64")
        return self.b.op("add", number, self.read(offset.strip(), "i64")) if offset else number

    def shared(self, operand: str) -> Value:
        return self.b.cast(self.number(operand), "i32")

    def address(self, operand: str) -> Address:
        spaces = (_SPACES[name] for name in self.modifiers if name in _SPACES)
        return Address(self.number(operand), next(spaces, Space.GENERIC))


def members(operand: str) -> list[str]:
    return types.split(operand[1:-1]) if operand[0] in "{[" else [operand]


Instruction = Callable[[Statement, re.Match[str]], None]


def translator(table: Table[Instruction]) -> Callable[[Builder, Call], Value]:
    return lambda outer, call: outer.outline(
        call, lambda b, parameters: _Function(table, b).build(call, parameters)
    )


class _Function:
    def __init__(self, table: Table[Instruction], b: Builder) -> None:
        self._table = table
        self._b = b
        self._registers: ChainMap[str, Value] = ChainMap()
        self._labels: set[str] = set()

    def build(self, call: Call, parameters: list[Value]) -> Value:
        assert call.assembly is not None
        b, (text, constraints), outputs = self._b, call.assembly, types.fields(call.type)
        inputs = [name for name in constraints.split(",") if name and name[0] not in "=~"]
        for name in ["carry flag", *(f"${i}" for i in range(len(outputs)))]:
            self._declare(name)
        for index, (constraint, parameter) in enumerate(zip(inputs, parameters, strict=True), len(outputs)):
            if parameter.type.startswith("{"):
                # Triton 3.6 passes a whole memory descriptor for its address, which is the first member.
                parameter = b.members(parameter)[0]
            if types.bits(parameter.type) > 64:
                raise UnsupportedError(
                    f"unknown instruction: inline PTX with an operand of type {parameter.type}"
                )
            tied = self._registers[f"${constraint}"] if constraint.isdigit() else self._declare(f"${index}")
            self._registers[f"${index}"] = tied
            b.put(b.cast(parameter, "i64", signed=constraint == "n"), tied)

        text = re.sub(r"//[^\n]*|/\*.*?\*/", "", text, flags=re.DOTALL).replace("${:uid}", "")
        for piece in _PIECE.finditer(re.sub(r"\$\{(\d+)(?::\w+)?\}", r"$\1", text).replace("$$", "$")):
            if piece["brace"]:
                self._registers = (
                    self._registers.new_child() if piece["brace"] == "{" else self._registers.parents
                )
            elif piece["label"]:
                self._labels.add(piece["label"])
                b.lines += [f'br label %"{piece["label"]}"', f'"{piece["label"]}":']
            elif piece["statement"]:
                self._statement(piece["statement"].strip())

        values = [b.cast(b.get("i64", self._registers[f"${i}"]), kind) for i, kind in enumerate(outputs)]
        return b.aggregate(call.type, values) if call.type.startswith("{") else next(iter(values), VOID)

    def _declare(self, name: str) -> Value:
        register = self._registers[name] = self._b.variable("i64")
        self._b.put(Value("i64", "0"), register)
        return register

    def _statement(self, text: str) -> None:
        b = self._b
        match = _STATEMENT.fullmatch(text)
        if match is None:
            raise UnsupportedError(f"unknown instruction: {text}")
        guard, opcode, rest = match.groups()
        if opcode.startswith(".reg"):
            for name, count in re.findall(r"(?<![.\w])([\w$%]+)(?:<(\d+)>)?", rest):
                for suffix in range(int(count)) if count else [""]:
                    self._declare(f"{name}{suffix}")
            return

        statement = Statement(b, self._registers, opcode, types.split(rest))
        run, skip, done = b.name(), b.name(), b.name()
        if guard:
            b.lines += [f"br {statement.read(guard, 'i1')}, label %{run}, label %{skip}", f"{run}:"]
        sites = b.sites
        if opcode in ("bra", "bra.uni"):
            if rest in self._labels:
                b.runtime("void", "repeat", b.site())
            b.lines += [f'br label %"{rest}"', f"{b.name()}:"]
        else:
            handler, name = self._table.find(opcode)
            try:
                handler(statement, name)
            except (IndexError, ValueError):
                raise UnsupportedError(f"unknown instruction: {opcode} with the operands {rest}") from None
        if guard:
            b.lines += [f"br label %{done}", f"{skip}:"]
            if b.sites > sites and "shared" in opcode:
                b.runtime("void", "skip", b.numbered_site(sites))
            b.lines += [f"br label %{done}", f"{done}:"]
