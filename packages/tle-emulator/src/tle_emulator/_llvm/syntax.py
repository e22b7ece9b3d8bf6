"""Reads LLVM IR text, and rewrites the spellings that depend on the GPU or on the LLVM release.

Triton's LLVM is newer than llvmlite's, so the text cannot be handed to a parser as it stands.
"""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from triton_tle.llvm import respell_floats

from .._errors import UnsupportedError
from .types import closing, split


class Value(NamedTuple):
    type: str
    text: str

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


class Instruction(NamedTuple):
    result: str | None
    opcode: str
    operands: str
    location: int | None
    nontemporal: bool = False

    def __str__(self) -> str:
        return f"{self.result + ' = ' if self.result else ''}{self.opcode} {self.operands}"


class Call(NamedTuple):
    type: str
    callee: str
    arguments: list[Value]
    assembly: tuple[str, str] | None  # its text and constraints


@dataclass
class Function:
    name: str
    type: str
    parameters: list[Value]
    is_kernel: bool
    blocks: dict[str, list[Instruction]] = field(default_factory=dict)


@dataclass
class Module:
    type_definitions: list[str] = field(default_factory=list)
    constants: dict[str, Value] = field(default_factory=dict)
    functions: dict[str, Function] = field(default_factory=dict)
    metadata: dict[int, str] = field(default_factory=dict)
    strings: dict[str, str] = field(default_factory=dict)  # quoted text, by the name that stands for it

    def flags(self) -> dict[str, int]:
        matches = (re.fullmatch(r'!\{i32 \d+, !"(.*)", i32 (\d+)\}', node) for node in self.metadata.values())
        return {match[1]: int(match[2]) for match in matches if match}

    def call(self, operands: str) -> Call:
        kind, rest = take_type(operands)
        if rest.startswith("("):
            rest = rest[closing(rest, 0) :].lstrip()
        start = rest.index("(")
        callee = rest[:start]
        arguments = [value(text) for text in split(rest[start + 1 : closing(rest, start) - 1])]
        if not callee.startswith("asm "):
            return Call(kind, callee.removeprefix("@"), arguments, None)
        text, constraints = (unescape(self.strings[name]) for name in re.findall(r"quoted\.\d+", callee))
        return Call(kind, "asm", arguments, (text, constraints))


_TYPE = re.compile(
    r"ptr addrspace\(\d+\)|(?:ptr|i\d+|half|bfloat|float|double|void|metadata)\b|%[\w.$]+|[{\[<]"
)
_VALUE_WORDS = "true|false|null|undef|poison|zeroinitializer|splat|getelementptr|inttoptr|ptrtoint|ptrtoaddr"
_OPERATORS = "addrspacecast|bitcast|trunc|add|sub|xor"
_ATTRIBUTE = re.compile(
    rf"(?!(?:{_VALUE_WORDS}|{_OPERATORS})\b)"
    r"(?:align \d+|quoted\.\d+(?:=quoted\.\d+)?|[a-z_][a-z_0-9]*)(?=[ (])"
)
_QUOTED = re.compile(r'"[^"]*"')
_GLOBAL = re.compile(r"(@[\w.$]+) = (.*?)\b(?:global|constant) (.*)")
_INSTRUCTION = re.compile(r"\s+(?:(%[\w.$-]+) = )?(?:(?:tail|notail|musttail) )?(\w+) ?(.*)")
# Promises that let LLVM assume things. A wrong kernel breaks them, and must still run predictably.
_FLAGS = re.compile(
    r"(?<= )(?:nuw|nsw|nusw|inbounds|exact|disjoint|nneg|samesign"
    r"|fast|nnan|ninf|nsz|arcp|contract|afn|reassoc) "
)
_IGNORED = (
    "; ",
    "source_filename",
    "target ",
    "declare ",
    "attributes ",
    "!llvm.",
    "!nvvm",
    "!opencl.",
    "$",
)


def parse(text: str) -> Module:
    module = Module()
    names: dict[str, str] = {}

    def unquote(line: str) -> str:
        return _QUOTED.sub(lambda match: names.setdefault(match[0], f"quoted.{len(names)}"), line)

    function: Function | None = None
    block: list[Instruction] = []
    lines = iter(text.splitlines())
    for line in lines:
        if not line.strip() or line.startswith(_IGNORED) or line.lstrip().startswith(("#dbg_", ";")):
            continue
        if line == "}":
            function = None
        elif function is not None:
            line = re.sub(r"/\*.*?\*/ ?|;.*", "", unquote(line)).rstrip()
            while line.count("[") > line.count("]"):
                line += next(lines)
            if line.endswith(":"):
                block = function.blocks.setdefault(line[:-1], [])
                continue
            if not function.blocks:
                unnamed = sum(parameter.text[1:].isdigit() for parameter in function.parameters)
                block = function.blocks.setdefault(str(unnamed), [])
            block.append(_instruction(line))
        elif line.startswith("define "):
            function = _function(unquote(line))
            module.functions[function.name] = function
        elif match := re.fullmatch(r"!(\d+) = (.*)", line):
            module.metadata[int(match[1])] = match[2]
        elif re.match(r"%\S+ = type ", line):
            module.type_definitions.append(unquote(line))
        elif match := _GLOBAL.fullmatch(re.sub(r'^@"[^"]*"', lambda name: unquote(name[0]), line)):
            _global(module, *match.groups())
        else:
            raise UnsupportedError(f"the emulator cannot read this LLVM IR: {line}")
    module.strings = {name: quoted[1:-1] for quoted, name in names.items()}
    return module


def _global(module: Module, name: str, linkage: str, definition: str) -> None:
    if name == "@global_smem":
        return
    if "addrspace(3)" in linkage or "external" in linkage:
        raise UnsupportedError(f"the emulator does not model the external or shared variable {name}")
    kind, rest = take_type(definition)
    string = re.match(r'c"[^"]*"', rest)
    initial = string[0] if string else respell_floats(f"{kind} {split(rest)[0]}").removeprefix(f"{kind} ")
    module.constants[name] = Value(kind, initial)


def _function(line: str) -> Function:
    start = line.index("(", line.index("@"))
    head, name = line[:start].split("@")
    parameters = [value(text) for text in split(line[start + 1 : closing(line, start) - 1])]
    return Function(name, take_type(head)[0], parameters, bool(re.search(r"_kernel\b", head)))


def _instruction(line: str) -> Instruction:
    line, mark, attachments = line.partition(", !")
    match = _INSTRUCTION.fullmatch(_FLAGS.sub("", line))
    if match is None:
        raise UnsupportedError(f"the emulator cannot read this LLVM IR: {line}")
    location = re.search(r"!dbg !(\d+)", mark + attachments)
    number = int(location[1]) if location else None
    operands = match[3]
    if "float" in operands or "half" in operands or "double" in operands:
        operands = respell_floats(operands)
    return Instruction(match[1], match[2], operands, number, "nontemporal !" in attachments)


def _skip_attribute(text: str) -> str | None:
    match = _ATTRIBUTE.match(text)
    if match is None:
        return None
    return text[closing(text, match.end()) if text[match.end()] == "(" else match.end() :].lstrip()


def take_type(text: str) -> tuple[str, str]:
    """The first type in `text`, past any keywords and attributes, and what follows it."""
    rest: str | None = text
    while rest is not None:
        if match := _TYPE.match(rest):
            end = closing(rest, 0) if match[0] in "{[<" else match.end()
            return rest[:end], rest[end:].lstrip()
        rest = _skip_attribute(rest)
    raise UnsupportedError(f"the emulator finds no type that it knows in this LLVM IR: {text}")


def value(text: str) -> Value:
    """A typed operand, without its attributes."""
    kind, rest = take_type(text)
    while (shorter := _skip_attribute(rest)) is not None:
        rest = shorter
    return Value(kind, rest)


def unescape(text: str) -> str:
    raw = re.sub(
        rb"\\([0-9A-F]{2}|\\)", lambda m: m[1] if m[1] == b"\\" else bytes([int(m[1], 16)]), text.encode()
    )
    return raw.decode(errors="replace")


def for_host(text: str, replacements: dict[str, str]) -> str:
    """Apply an instruction set's replacements, then fold every address space into the host's."""
    for old, new in replacements.items():
        text = text.replace(old, new)
    text = re.sub(r" addrspace\(\d+\)", "", text)
    return re.sub(r"(?<= )addrspacecast ", "bitcast ", text).replace(" ptrtoaddr ", " ptrtoint ")
