"""Rewrites what Triton's LLVM prints so that an older LLVM reads it. Only promises and hints are lost."""

from __future__ import annotations

import math
import re
import struct

_HINTS = re.compile(
    r" (?:(?:captures|range|nofpclass|dereferenceable|dereferenceable_or_null|dead_on_return)\([^()]*\)"
    r"|initializes\(.*?\)\)|dead_on_return|dead_on_unwind|inreg|nofree|noundef|writable"
    r"|samesign|nneg|disjoint|nusw|#\d+)(?=[ ,)]|$)"
)
_FLAGS_ON_NEW_OPS = re.compile(
    r"\b(trunc|getelementptr(?: inbounds)?|fpext|fptrunc|[su]itofp)"
    r"(?: (?:nuw|nsw|fast|nnan|ninf|nsz|arcp|contract|afn|reassoc))+(?= )"
)
_FLOAT = re.compile(
    r"(?<![\w.%@!$])(?:(half|bfloat|float|double)\b"
    r"|(f0x[0-9A-F]+|[-+]?\d+\.\d+(?:e[-+]?\d+)?|[-+](?:inf|[qs]?nan(?:\(0x[0-9A-F]+\))?)))"
)
#: The bits of each type's exponent and fraction.
_FORMATS = {"half": (5, 10), "bfloat": (8, 7), "float": (8, 23), "double": (11, 52)}


def older(line: str) -> str:
    """`line` holds no quoted text that looks like code."""
    line = _FLAGS_ON_NEW_OPS.sub(r"\1", _HINTS.sub("", line)).replace(" ptrtoaddr ", " ptrtoint ")
    type_ = "double"

    def literal(match: re.Match[str]) -> str:
        nonlocal type_
        type_ = match[1] or type_
        return match[1] or _hexadecimal(type_, _bits(type_, match[2]))

    return _FLOAT.sub(literal, line)


def _bits(type_: str, text: str) -> int:
    exponent, fraction = _FORMATS[type_]
    if text.startswith("f0x"):
        return int(text[3:], 16)
    if "nan" in text:
        payload = int(text.partition("(")[2][:-1] or "0", 16)
        quiet = 0 if "snan" in text else 1 << fraction - 1
        return ((text[0] == "-") << exponent | (1 << exponent) - 1) << fraction | quiet | payload
    if type_ == "bfloat":
        single = _bits("float", text)
        return single + 0x7FFF + (single >> 16 & 1) >> 16
    code = {"half": ">e", "float": ">f", "double": ">d"}[type_]
    return int.from_bytes(struct.pack(code, float(text)), "big")


def _hexadecimal(type_: str, bits: int) -> str:
    if type_ in ("half", "bfloat"):
        return f"0x{'H' if type_ == 'half' else 'R'}{bits:04X}"
    if type_ == "float":  # It is written as the double of the same value.
        (value,) = struct.unpack(">f", bits.to_bytes(4, "big"))
        nan = bits >> 31 << 63 | 0x7FF << 52 | (bits & 0x7FFFFF) << 29
        bits = nan if math.isnan(value) else int.from_bytes(struct.pack(">d", value), "big")
    return f"0x{bits:016X}"
