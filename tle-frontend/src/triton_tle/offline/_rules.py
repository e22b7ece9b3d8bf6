"""Rules that any machine's table can start from."""

from __future__ import annotations

import re
from typing import cast

from triton_tle.offline._retarget import Call, Rule

_DONE = "$r = add i64 0, 0"


def _dot(call: Call) -> str:
    """A short dot product that is added to the third argument."""
    count, narrow, extend, op = (2, "half", "fpext", "f") if call.type == "float" else (4, "i8", "sext", "")
    lines = [
        f"$tv{side} = bitcast {call.arguments[side][0]} ${side} to <{count} x {narrow}>" for side in (0, 1)
    ]
    total = "$2"
    for index in range(count):
        for side in (0, 1):
            lines.append(f"$te{side}.{index} = extractelement <{count} x {narrow}> $tv{side}, i32 {index}")
            lines.append(f"$tw{side}.{index} = {extend} {narrow} $te{side}.{index} to $T")
        after = "$r" if index == count - 1 else f"$tsum{index}"
        lines += [
            f"$tp{index} = {op}mul $T $tw0.{index}, $tw1.{index}",
            f"{after} = {op}add $T {total}, $tp{index}",
        ]
        total = after
    return "\n".join(lines)


def _chosen_bytes() -> str:
    """Triton's run-time selectors, in a change of layout, only ever name one of the eight bytes."""
    lines = [
        "$tlow = zext i32 $1 to i64\n$tupper = zext i32 $0 to i64\n$thigh = shl i64 $tupper, 32",
        "$tall = or i64 $thigh, $tlow\n$tselectors = zext i32 $2 to i64\n$tsum0 = add i64 0, 0",
    ]
    for i in range(4):
        lines.append(f"""$tfield{i} = lshr i64 $tselectors, {8 * i}
            $twhich{i} = and i64 $tfield{i}, 7
            $tshift{i} = shl i64 $twhich{i}, 3
            $tmoved{i} = lshr i64 $tall, $tshift{i}
            $tbyte{i} = and i64 $tmoved{i}, 255
            $tplaced{i} = shl i64 $tbyte{i}, {8 * i}
            $tsum{i + 1} = or i64 $tsum{i}, $tplaced{i}""")
    return "\n".join([*lines, "$r = trunc i64 $tsum4 to i32"])


def _bytes(call: Call) -> str:
    """`v_perm_b32` with constant selectors: bytes of the second argument, then of the first, or zero."""
    if not call.arguments[2][1].lstrip("-").isdigit():
        return _chosen_bytes()
    selectors = (int(call.arguments[2][1]) >> shift & 255 for shift in (0, 8, 16, 24))
    places = ", ".join(f"i32 {({**dict(enumerate(range(8))), 12: 8})[selector]}" for selector in selectors)
    return f"""$tlow = insertelement <2 x i32> poison, i32 $1, i32 0
        $tboth = insertelement <2 x i32> $tlow, i32 $0, i32 1
        $tall = bitcast <2 x i32> $tboth to <8 x i8>
        $tchosen = shufflevector <8 x i8> $tall, <8 x i8> zeroinitializer, <4 x i32> <{places}>
        $r = bitcast <4 x i8> $tchosen to i32"""


def _median(call: Call) -> str:
    """With a NaN, the least of the others."""
    least, most = (f"call $T @llvm.{name}num.{call.name[1]}" for name in ("min", "max"))
    return f"""$tlow = {least}($T $0, $T $1)
        $thigh = {most}($T $0, $T $1)
        $tcapped = {least}($T $thigh, $T $2)
        $tmedian = {most}($T $tlow, $T $tcapped)
        $tleast = {least}($T $tlow, $T $2)
        $tnan.first = fcmp uno $T $0, $1
        $tnan.last = fcmp uno $T $2, $2
        $tnan = or i1 $tnan.first, $tnan.last
        $r = select i1 $tnan, $T $tleast, $T $tmedian"""


#: AMD's arithmetic in LLVM's own instructions, and its scheduling hints, which are dropped.
ARITHMETIC: dict[str, Rule] = {
    r"llvm\.amdgcn\.(s\.setprio|sched\.(group\.)?barrier|iglp\.opt)": "",
    r"llvm\.amdgcn\.(fdot2|sdot4)": _dot,
    r"llvm\.amdgcn\.perm": _bytes,
    r"llvm\.amdgcn\.(exp2|sqrt)\.(f\d+)": lambda call: (
        f"$r = call $T @llvm.{call.name[1]}.{call.name[2]}($T $0)"
    ),
    r"llvm\.amdgcn\.rcp\.f\d+": "$r = fdiv $T 1.0, $0",
    r"llvm\.amdgcn\.fmed3\.(f\d+)": _median,
}


def printing(printf: str, fail: str, pointer: str = "ptr") -> dict[str, Rule]:
    """AMD prints by a chain of calls, each of which takes the result of the one before.

    The chain becomes one call of the C-like function `printf`, whose format has the type `pointer`. Text
    that is a whole message is that of a failed assertion, and becomes `fail`, in which it is `$1`.
    """

    def append_text(call: Call) -> str:
        (_, chain), (_, text), _, (_, last) = call.arguments
        if chain in call.notes:
            raise LookupError
        if last != "0":
            return f"{fail}\n{_DONE}"
        call.notes[call.result] = (text, [])
        return _DONE

    def append_values(call: Call) -> str:
        (_, chain), (_, count), *slots, (_, last) = call.arguments
        text, earlier = cast(tuple[str, list[str]], call.notes[chain])
        values = earlier + [value for _, value in slots[: int(count)]]
        call.notes[call.result] = (text, values)
        if last == "0":
            return _DONE
        lines, arguments = [], [f"{pointer} {text}"]
        conversions = re.findall(r"%[\d.]*(l*)([a-z])", call.constants[text].replace("%%", ""))
        for index, (value, (long, letter)) in enumerate(zip(values, conversions, strict=True)):
            type_ = "double" if letter in "efg" else "i64" if long or letter == "p" else "i32"
            lines.append(f"$t{index} = {'trunc' if type_ == 'i32' else 'bitcast'} i64 {value} to {type_}")
            arguments.append(f"{type_} $t{index}")
        lines.append(f"$tcount = call i32 ({pointer}, ...) @{printf}({', '.join(arguments)})")
        return "\n".join([*lines, _DONE])

    return {
        r"__ockl_(printf_begin|fprintf_stderr_begin)": _DONE,
        r"__ockl_printf_append_string_n": append_text,
        r"__ockl_printf_append_args": append_values,
    }
