"""Turns the LLVM IR of Triton's AMD backend into another GPU's, from a table. What it lacks is an error."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from triton_tle._errors import KernelError
from triton_tle._ir import syntax
from triton_tle.offline._older import older


class Call(NamedTuple):
    """A call to a function that the module does not define. Inline assembly is named `asm TEXT`."""

    name: re.Match[str]
    type: str
    #: The type and the value of each argument.
    arguments: list[tuple[str, str]]
    #: The initialisers of the module's constants, by name.
    constants: Mapping[str, str]
    #: A place where the rules for one function's calls may leave notes for each other.
    notes: dict[str, object]
    result: str


#: The instructions that replace a call, one a line, or a function that gives them. In them `$r` is the
#: result and `$T` its type, `$0` the first argument's value, and `$t` the start of a fresh name.
Rule = str | Callable[[Call], str]


@dataclass(frozen=True)
class Machine:
    name: str
    triple: str
    layout: str
    #: The kernel's calling convention, and what follows its parameters.
    convention: str
    kernel_attributes: str
    #: The machine's name for each of AMD's synchronisation scopes.
    scopes: Mapping[str, str]
    #: By a pattern for the callee's whole name. The first that matches is used.
    rules: Mapping[str, Rule]
    #: A pattern for the machine's own functions, which are called as they are.
    own: str


_EVERYWHERE = re.compile(
    r"llvm\.(abs|[su](min|max)|[su]cmp|[su](add|sub)\.sat|[su](add|sub|mul)\.with\.overflow|ctpop|ctlz|cttz"
    r"|bswap|bitreverse|fsh[lr]|fpto[su]i\.sat|vector\.reduce|fabs|copysign|(min|max)(num|imum)|sqrt|fma"
    r"|fmuladd|floor|ceil|trunc|rint|nearbyint|round|roundeven|exp2|log2|ldexp|is\.fpclass|canonicalize"
    r"|assume|annotation|memset|memcpy|trap)(\..*)?"
)
_HINTS = re.compile(r"llvm\.(lifetime|experimental\.noalias|dbg)\..*")
_CALL = re.compile(
    r'\s+(?:(%\S+) = )?(?:\w*tail )?call (.*?) (?:@([\w.$]+)|asm [a-z ]*"(.*?)", ".*?")(\(.*\))'
)
_RESULT_TYPE = re.compile(r"(<[^>]*>|\{.*\}|ptr addrspace\(\d\)|\w+)(?: (\(.*\)))?$")
_ARGUMENT = re.compile(r"(<[^>]*>|\{[^}]*\}|ptr addrspace\(\d\)|\w+) (?:(?:nonnull|noalias|align \d+) )*(.*)")
_DROPPED = ("; ", "declare ", "attributes ", "target ", "source_filename", "!llvm.module", "#dbg_")


def retarget(ir: str, machine: Machine) -> str:
    return _Rewriter(ir, machine).run()


class _Rewriter:
    def __init__(self, ir: str, machine: Machine) -> None:
        self._ir, self._machine = ir, machine
        self._rules = [(re.compile(pattern), rule) for pattern, rule in machine.rules.items()]
        self._defined = set(re.findall(r"(?m)^define .*?@([\w.$]+)\(", ir))
        self._constants = dict(re.findall(r"(?m)^(@\S+) = .*?\bconstant (.*)", ir))
        self._groups = dict(re.findall(r"(?m)^attributes #(\d+) = (.*)", ir))
        self._nodes = dict(re.findall(r"(?m)^(!\d+) = (.*)", ir))
        self._declarations: dict[str, str] = {}
        self._notes: dict[str, object] = {}
        self._numbers = count()

    def run(self) -> str:
        machine = self._machine
        lines = [f'target datalayout = "{machine.layout}"', f'target triple = "{machine.triple}"']
        for line in self._ir.splitlines():
            if line.startswith("define "):
                lines.append(self._define(line))
            elif line.lstrip().startswith(_DROPPED) or re.match(r"!\d", line):
                continue
            elif line.startswith("  "):
                lines += self._instruction(line)
            else:
                lines.append(_global(line) if line.startswith("@") else line)
        return "\n".join([*lines, *self._declarations.values(), *self._metadata(lines), ""])

    def _define(self, line: str) -> str:
        self._notes = {}
        head, _, tail = line.rpartition(")")
        group, debug = re.search(r"#(\d+)", tail), re.search(r" !dbg !\d+", tail)
        attributes = re.findall(r"\b(?:noinline|alwaysinline)\b", self._groups[group[1]]) if group else []
        attributes += [
            "convergent",
            "nounwind",
            *([self._machine.kernel_attributes] * ("amdgpu_kernel" in head)),
        ]
        head = older(head + ")").replace("amdgpu_kernel", self._machine.convention)
        return f"{head} {' '.join(attributes)}{debug[0] if debug else ''} {{"

    def _instruction(self, line: str) -> list[str]:
        code, _, attachments = line.partition(", !")
        debug = re.search(r"\bdbg (!\d+)", attachments)
        code = re.sub(r'syncscope\("(.*?)"\)', lambda m: self._scope(m[1], debug), older(code))
        codes = self._call(call, debug) if (call := _CALL.fullmatch(code)) else [code]
        for code in codes:
            self._declare(code, debug)
        return [code + (f", !dbg {debug[1]}" if debug else "") for code in codes]

    def _scope(self, name: str, debug: re.Match[str] | None) -> str:
        if name not in (*self._machine.scopes, *self._machine.scopes.values()):
            raise self._unknown(f"the synchronisation scope {name}", debug)
        return f'syncscope("{self._machine.scopes.get(name, name)}")'

    def _call(self, call: re.Match[str], debug: re.Match[str] | None) -> list[str]:
        result, returns, callee, assembly, arguments = call.groups()
        name = callee or f"asm {assembly}"
        if _HINTS.fullmatch(name):
            return []
        found = next(
            ((match, rule) for pattern, rule in self._rules if (match := pattern.fullmatch(name))), None
        )
        if found is None:
            return [call[0]]
        match, rule = found
        type_, values = _signature(returns, arguments)
        names = {"r": result or "", "T": type_, "t": f"%tle.{next(self._numbers)}."}
        names |= {str(index): value for index, (_, value) in enumerate(values)}
        if not isinstance(rule, str):
            try:
                rule = rule(Call(match, type_, values, self._constants, self._notes, names["r"]))
            except LookupError:
                raise self._unknown(f"this form of {name}", debug) from None
        lines = re.sub(r"\$(\d+|[rtT])", lambda m: names[m[1]], rule).strip().splitlines()
        return [f"  {line.strip()}" for line in lines]

    def _declare(self, code: str, debug: re.Match[str] | None) -> None:
        call = _CALL.fullmatch(code)
        if call is None or call[3] in self._defined:
            return
        name = call[3] or f"the assembly {call[4]!r}"
        if not _EVERYWHERE.fullmatch(name) and not re.fullmatch(self._machine.own, name):
            raise self._unknown(name, debug)
        type_, values = _signature(call[2], call[5])
        variadic = _match(_RESULT_TYPE, call[2])[2]
        parameters = variadic or f"({', '.join(kind for kind, _ in values)})"
        attributes = "" if _EVERYWHERE.fullmatch(name) else " convergent nounwind"
        self._declarations[name] = f"declare {type_} @{name}{parameters}{attributes}"

    def _metadata(self, lines: list[str]) -> list[str]:
        """The debug information that `lines` refer to."""
        pending = re.findall(r"!\d+", " ".join(line for line in lines if not line.startswith("@")))
        kept: dict[str, str] = {}
        while pending:
            if (name := pending.pop()) not in kept:
                kept[name] = self._nodes[name]
                pending += re.findall(r"!\d+", re.sub(r'".*?"', "", kept[name]))
        flag = f"!{max((int(name[1:]) for name in self._nodes), default=0) + 1}"
        kept |= {flag: '!{i32 2, !"Debug Info Version", i32 3}', "!llvm.module.flags": f"!{{{flag}}}"}
        return [f"{name} = {node}" for name, node in kept.items()]

    def _unknown(self, what: str, debug: re.Match[str] | None) -> KernelError:
        where, node = "", self._nodes[debug[1]] if debug else ""
        while caller := re.search(r"inlinedAt: (!\d+)", node):
            node = self._nodes[caller[1]]
        if place := re.search(r"line: (\d+).*scope: (!\d+)", node):
            file = self._nodes[_match(re.compile(r"file: (!\d+)"), self._nodes[place[2]])[1]]
            name = _match(re.compile(r'filename: "(.*?)"'), file)[1]
            where = f"{name}:{place[1]}: "
        return KernelError(
            f"{where}the offline target for {self._machine.name} has no translation of {what}; "
            "compile this kernel with the vendor's own Triton"
        )


def _global(line: str) -> str:
    """AMD passes a text with its length. Others need a zero at its end."""
    if text := re.fullmatch(r'(.*? )\[(\d+) x i8\] c"(.*)"(.*)', line):
        return f'{text[1]}[{int(text[2]) + 1} x i8] c"{text[3]}\\00"{text[4]}'
    return older(line)


def _match(pattern: re.Pattern[str], text: str) -> re.Match[str]:
    if (match := pattern.search(text)) is None:
        raise ValueError(f"cannot read this LLVM IR: {text}")
    return match


def _signature(returns: str, arguments: str) -> tuple[str, list[tuple[str, str]]]:
    values = (_match(_ARGUMENT, text) for text in syntax.split(arguments[1:-1]))
    return _match(_RESULT_TYPE, returns)[1], [(value[1], value[2]) for value in values]
