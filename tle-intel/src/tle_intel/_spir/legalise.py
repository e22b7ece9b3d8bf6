"""Respells SPIR LLVM IR for LLVM 15 and its SPIR-V translator, which know no bfloat and few atomics."""

from __future__ import annotations

import re
from collections.abc import Callable

from triton import CompilationError

from tle_intel._limits import LANES
from tle_intel._spir import atomics

_VECTOR = re.compile(r"<(\d+) x ")
#: What may be done to a bfloat without knowing that it is one.
_MOVES = re.compile(
    r"\s*(%\S+ = )?(bitcast|extractelement|extractvalue|freeze|getelementptr|insertelement|insertvalue|load"
    r"|phi|ret|select|shufflevector|store|define|(tail )?call(?!.*@llvm\.))\b"
)
_PRINT = "call i32 (ptr addrspace(2), ...) @printf"
#: `tle.same` keeps the arena's address out of constant expressions, on some of which the translator crashes.
_TAIL = f"""
define internal spir_func i32 @tle.same(i32 %value) {{
  ret i32 %value
}}
declare i32 @printf(ptr addrspace(2), ...)
!0 = !{{i32 {LANES}}}
"""


def _splats(line: str) -> str:
    """A splat has the length of the vector type last named before it."""

    def spell(match: re.Match[str]) -> str:
        length = int(_VECTOR.findall(line, 0, match.start())[-1])
        return f"<{', '.join([match[1]] * length)}>"

    return re.sub(r"splat \(([^()]+)\)", spell, line)


_EDITS: dict[str, str | Callable[[re.Match[str]], str]] = {
    r"(?m)^(!.*|declare .*@(llvm\.(annotation|assume|trap)|__assert_fail|printf)\b.*)\n|,? !dbg !\d+": "",
    r"(?m)^  (tail )?call void @llvm\.(assume|trap)\(.*\n": "",
    r"(?:tail )?call i32 @llvm\.annotation\S*(\(i32 .*), ptr null, ptr null.*": (
        r"call spir_func i32 @tle.same\1)"
    ),
    r"(?m)= freeze ((?:<[^>]*>|ptr addrspace\(\d\)|\w+)) (.*)": r"= select i1 true, \1 \2, \1 \2",
    r' syncscope\("\w+"\)| addrspace\(5\)| fastcc': "",
    r"(?m)^.*splat \(.*": lambda match: _splats(match[0]),
    # SPIR-V cannot stop a kernel, so a failed assertion only prints.
    r"call spir_func void @__assert_fail": lambda match: f"%tle.printed.{match.start()} = {_PRINT}",
    r"(?m)^declare (?!spir_func)(?=\S.*@_Z)": "declare spir_func ",
    r"(?m)^(define spir_kernel .*) \{$": r"\1 !intel_reqd_sub_group_size !0 {",
}


def _without_bfloat(match: re.Match[str]) -> str:
    if not _MOVES.match(match[0]):
        raise CompilationError(
            None, None, f"SPIR-V has no bfloat16, and the offline target cannot do without it in{match[0]}"
        )
    line = re.sub(r"\b0xR([0-9A-F]{4})", r"u0x\1", match[0])
    return re.sub(r"\bbfloat\b", "i16", re.sub(r"\b(phi|select)( (nnan|ninf|nsz|contract))+", r"\1", line))


def legalise(ir: str, shared_bytes: int) -> str:
    for pattern, replacement in _EDITS.items():
        ir = re.sub(pattern, replacement, ir)
    memory = f"@global_smem = internal addrspace(3) global [{max(shared_bytes, 1)} x i8] undef, align 1024"
    ir = atomics.expand(re.sub(r"(?m)^@global_smem = .*", memory, ir))
    ir = re.sub(r"(?m)^(?!@).*\bbfloat\b.*", _without_bfloat, ir)
    return ir + _TAIL
