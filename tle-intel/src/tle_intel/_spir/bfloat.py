"""SPIR-V has no bfloat. Its values become 16-bit integers, and its arithmetic is done on floats."""

from __future__ import annotations

import re

from tle_intel._spir.intrinsics import splat

_TYPE = r"(?:<\d+ x bfloat>|bfloat)"
_FLAGS = re.compile(r" (?:fast|nnan|ninf|nsz|arcp|contract|afn|reassoc)(?= )")
_OPERAND = r"(?:<[^<>]*>|[^ ,()]+)"
_OPERATION = re.compile(
    rf"  (%\S+) = (fadd|fsub|fmul|fdiv|frem|fneg|fcmp \w+) ({_TYPE}) ({_OPERAND})(?:, ({_OPERAND}))?"
)
_FROM = re.compile(rf"  (%\S+) = (fpext|fpto[su]i) ({_TYPE}) (.*) to (.*)")
_TO = re.compile(rf"  (%\S+) = (fptrunc|[su]itofp) (.*) to ({_TYPE})")
_INTRINSIC = re.compile(rf"  (%\S+) = (?:tail )?call ({_TYPE}) (@llvm\.\S*)bf16\((.*)\)")


def _as(type_: str, element: str) -> str:
    return type_.replace("bfloat", element)


def _widen(type_: str, value: str, result: str) -> list[str]:
    words = _as(type_, "i32")
    return [
        f"{result}.low = zext {type_} {value} to {words}",
        f"{result}.high = shl {words} {result}.low, {splat(words, 16)}",
        f"{result} = bitcast {words} {result}.high to {_as(type_, 'float')}",
    ]


def _narrow(type_: str, t: str, result: str) -> list[str]:
    """The floats named `t`, to the nearest even. A NaN stays one."""
    words, floats = _as(type_, "i32"), _as(type_, "float")
    return [
        f"{t}.bits = bitcast {floats} {t} to {words}",
        f"{t}.top = lshr {words} {t}.bits, {splat(words, 16)}",
        f"{t}.odd = and {words} {t}.top, {splat(words, 1)}",
        f"{t}.up = add {words} {t}.bits, {splat(words, 0x7FFF)}",
        f"{t}.rounded = add {words} {t}.up, {t}.odd",
        f"{t}.number = lshr {words} {t}.rounded, {splat(words, 16)}",
        f"{t}.quiet = or {words} {t}.top, {splat(words, 0x40)}",
        f"{t}.nan = fcmp uno {floats} {t}, {t}",
        f"{t}.kept = select {_as(type_, 'i1')} {t}.nan, {words} {t}.quiet, {words} {t}.number",
        f"{result} = trunc {words} {t}.kept to {type_}",
    ]


def _on_floats(line: str, t: str) -> list[str] | None:
    """`t` starts fresh names. An instruction that only moves a value needs nothing."""
    if match := _OPERATION.fullmatch(line):
        result, name, type_, *given = match.groups()
        operands = {f"{t}.{i}": value for i, value in enumerate(given) if value}
        compute = f"{name} {_as(type_, 'float')} {', '.join(operands)}"
    elif match := _INTRINSIC.fullmatch(line):
        result, type_, name, arguments = match.groups()
        operands = {
            f"{t}.{i}": v for i, v in enumerate(re.findall(rf"(?:^|, ){type_} ({_OPERAND})", arguments))
        }
        floats = _as(type_, "float")
        compute = f"call {floats} {name}f32({', '.join(f'{floats} {each}' for each in operands)})"
    elif match := _FROM.fullmatch(line):
        result, name, type_, value, target = match.groups()
        name = "bitcast" if target == _as(type_, "float") else name
        return [*_widen(type_, value, t), f"{result} = {name} {_as(type_, 'float')} {t} to {target}"]
    elif match := _TO.fullmatch(line):
        result, name, source, type_ = match.groups()
        name = "bitcast" if source.startswith(_as(type_, "float")) else name
        return [f"{t} = {name} {source} to {_as(type_, 'float')}", *_narrow(type_, t, result)]
    else:
        return None
    lines = [each for wide, value in operands.items() for each in _widen(type_, value, wide)]
    if name.startswith("fcmp"):
        return [*lines, f"{result} = {compute}"]
    return [*lines, f"{t} = {compute}", *_narrow(type_, t, result)]


def without_bfloat(ir: str) -> str:
    """What is not known here is left as an instruction on integers, which LLVM refuses."""

    def respell(match: re.Match[str]) -> str:
        line = _FLAGS.sub("", match[0])
        if line.startswith("declare") and "@llvm." in line:
            line = _as(line, "float").replace("bf16(", "f32(")
            return "" if line in ir else line
        lines = _on_floats(line, f"%tle.bfloat.{match.start()}")
        text = line if lines is None else "\n".join(f"  {each}" for each in lines)
        return re.sub(r"(?<![\w.])bfloat\b", "i16", text).replace(" 0xR", " u0x")

    return re.sub(r"(?m)^(?!@printf).*\bbfloat\b.*", respell, ir)
