"""Respells SPIR LLVM IR for LLVM 15 and its SPIR-V translator, which know no bfloat and few atomics."""

from __future__ import annotations

import re
from collections.abc import Callable

from tle_intel._limits import LANES
from tle_intel._spir import atomics
from tle_intel._spir.bfloat import without_bfloat

_VECTOR = re.compile(r"<(\d+) x ")
_PRINT = "call i32 (ptr addrspace(2), ...) @printf"
#: `tle.same` keeps the arena's address out of constant expressions, on some of which the translator crashes.
_TAIL = f"""
define internal spir_func i32 @tle.same(i32 %value) {{
  ret i32 %value
}}
declare i32 @printf(ptr addrspace(2), ...)
!0 = !{{i32 {LANES}}}
"""


def _without_splats(ir: str) -> str:
    """A splat has the length of the vector type last named before it."""

    def spell(match: re.Match[str]) -> str:
        line = ir.rfind("\n", 0, match.start())
        length = int(_VECTOR.findall(ir, line, match.start())[-1])
        return f"<{', '.join([match[1]] * length)}>"

    return re.sub(r"splat \(([^()]+)\)", spell, ir)


_EDITS: dict[str, str | Callable[[re.Match[str]], str]] = {
    r"(?m)^(!.*|declare .*@(llvm\.(annotation|assume|trap)|__assert_fail|printf)\b.*)\n|,? !dbg !\d+": "",
    r"(?m)^  (tail )?call void @llvm\.(assume|trap)\(.*\n": "",
    r"(?:tail )?call i32 @llvm\.annotation\S*(\(i32 .*), ptr null, ptr null.*": (
        r"call spir_func i32 @tle.same\1)"
    ),
    r"(?m)= freeze ((?:<[^>]*>|\{[^}]*\}|ptr addrspace\(\d\)|\w+)) (.*)": r"= select i1 true, \1 \2, \1 \2",
    # A barrier orders memory itself, and the translator would widen these fences to the whole system.
    r"(?m)^  fence .*\n(?=.*@_Z\w+barrierj\()": "",
    r"(?m)^(  .*@_Z\w+barrierj\(.*\n)  fence .*\n": r"\1",
    r' syncscope\("\w+"\)| addrspace\(5\)| fastcc': "",
    # SPIR-V cannot stop a kernel, so a failed assertion only prints.
    r"call spir_func void @__assert_fail": lambda match: f"%tle.printed.{match.start()} = {_PRINT}",
    r"(?m)^declare (?!spir_func)(?=\S.*@_Z)": "declare spir_func ",
    r"(?m)^(define spir_kernel .*) \{$": r"\1 !intel_reqd_sub_group_size !0 {",
}


def legalise(ir: str, shared_bytes: int) -> str:
    for pattern, replacement in _EDITS.items():
        ir = re.sub(pattern, replacement, ir)
    memory = f"@global_smem = internal addrspace(3) global [{max(shared_bytes, 1)} x i8] undef, align 1024"
    ir = atomics.expand(re.sub(r"(?m)^@global_smem = .*", memory, ir))
    ir = _without_splats(without_bfloat(_without_splats(ir)))
    return ir + _TAIL
