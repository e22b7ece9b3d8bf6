"""Float literals of LLVM IR, for tools that hand Triton's output to an older LLVM.

Recent releases print `f0x3FB8AA3B`, `+qnan` and rounded decimals, which older ones reject. All of them read
the hexadecimal form. A `kind` is "half", "bfloat", "float" or "double". This module loads neither Triton nor
xDSL.
"""

import math
import re
import struct

__all__ = ["float_bits", "float_literal", "respell_floats"]

_TYPE_OR_LITERAL = re.compile(
    r"(?<![\w.%@!$])(?:(?P<type>half|bfloat|float|double)\b"
    r"|f0x(?P<bits>[0-9A-F]+)"
    r"|(?P<decimal>[-+]?\d+\.\d+(?:e[-+]?\d+)?|[-+]inf\b)"
    r"|(?P<sign>[-+])(?P<nan>qnan|snan|nan)(?:\(0x(?P<payload>[0-9A-F]+)\))?)"
)
#: The bits of each type's exponent and fraction.
_FIELDS = {"half": (5, 10), "bfloat": (8, 7), "float": (8, 23), "double": (11, 52)}


def float_bits(kind: str, value: float) -> int:
    """The bits of the nearest value of a float type."""
    if kind == "bfloat":
        single = float_bits("float", value)
        return single >> 16 if math.isnan(value) else (single + 0x7FFF + (single >> 16 & 1)) >> 16
    code = {"half": "<e", "float": "<f", "double": "<d"}[kind]
    try:
        return int.from_bytes(struct.pack(code, value), "little")
    except OverflowError:
        return float_bits(kind, math.copysign(math.inf, value))


def float_literal(kind: str, bits: int) -> str:
    """The hexadecimal form that every LLVM reads."""
    if kind == "float":  # It is written as the double of the same value.
        sign, exponent, fraction = bits >> 31, bits >> 23 & 0xFF, bits & 0x7FFFFF
        if exponent == 0xFF:
            bits = sign << 63 | 0x7FF << 52 | fraction << 29
        else:
            magnitude = (fraction + (exponent > 0) * 2**23) * 2.0 ** (max(exponent, 1) - 150)
            bits = sign << 63 | float_bits("double", magnitude)
    return {"half": f"0xH{bits:04X}", "bfloat": f"0xR{bits:04X}"}.get(kind, f"0x{bits:016X}")


def respell_floats(text: str) -> str:
    """Write each float literal as `float_literal` does. Its type is the float type last named before it.

    Quoted text is not skipped, so `text` must hold none that looks like code.
    """
    kind = "double"

    def respell(match: re.Match[str]) -> str:
        nonlocal kind
        if match["type"]:
            kind = match["type"]
            return kind
        if match["bits"]:
            return float_literal(kind, int(match["bits"], 16))
        if match["decimal"]:
            return float_literal(kind, float_bits(kind, float(match["decimal"])))
        exponent, fraction = _FIELDS[kind]
        head = ((match["sign"] == "-") << exponent | (1 << exponent) - 1) << fraction
        quiet = (match["nan"] != "snan") << fraction - 1
        return float_literal(kind, head | quiet | int(match["payload"] or "0", 16))

    return _TYPE_OR_LITERAL.sub(respell, text)
