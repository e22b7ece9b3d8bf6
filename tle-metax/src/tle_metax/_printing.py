"""Print and assert. AMD prints by a chain of calls, each of which takes the result of the one before."""

from __future__ import annotations

import re
from typing import cast

from triton_tle.offline import Call, Rule


def _append_text(call: Call) -> str:
    """A format starts a message. Text that is a whole message is that of a failed assertion."""
    (_, chain), (_, text), _, (_, last) = call.arguments
    if chain in call.notes:
        raise LookupError
    if last != "0":
        return "call void @llvm.mxc.assertfail(ptr $1, ptr $1, i64 0, ptr $1)\n$r = add i64 0, 0"
    call.notes[call.result] = (text, [])
    return "$r = add i64 0, 0"


def _append_values(call: Call) -> str:
    (_, chain), (_, count), *slots, (_, last) = call.arguments
    text, earlier = cast(tuple[str, list[str]], call.notes[chain])
    values = earlier + [value for _, value in slots[: int(count)]]
    call.notes[call.result] = (text, values)
    if last == "0":
        return "$r = add i64 0, 0"
    lines, arguments = [], [f"ptr {text}"]
    conversions = re.findall(r"%[\d.]*(l*)([a-z])", call.constants[text].replace("%%", ""))
    for index, (value, (long, letter)) in enumerate(zip(values, conversions, strict=True)):
        type_ = "double" if letter in "efg" else "i64" if long or letter == "p" else "i32"
        lines.append(f"$t{index} = {'trunc' if type_ == 'i32' else 'bitcast'} i64 {value} to {type_}")
        arguments.append(f"{type_} $t{index}")
    lines.append(f"$tcount = call i32 (ptr, ...) @llvm.mxc.vprintf({', '.join(arguments)})")
    return "\n".join([*lines, "$r = add i64 0, 0"])


RULES: dict[str, Rule] = {
    r"__ockl_(printf_begin|fprintf_stderr_begin)": "$r = add i64 0, 0",
    r"__ockl_printf_append_string_n": _append_text,
    r"__ockl_printf_append_args": _append_values,
}
