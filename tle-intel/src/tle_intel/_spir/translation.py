"""What replaces each of AMD's intrinsics and library calls in SPIR LLVM IR: OpenCL's built-in functions."""

from __future__ import annotations

import re
from collections.abc import Sequence

from tle_intel._limits import LANES
from tle_intel._spir import intrinsics
from triton_tle.offline import ARITHMETIC, Call, Machine, Rule, printing, retarget

_LAYOUT = "e-i64:64-v16:16-v24:32-v32:32-v48:64-v96:128-v192:256-v256:256-v512:512-v1024:1024-n8:16:32:64"
_SCOPES = {"wavefront": "subgroup", "workgroup": "workgroup", "agent": "device"}
_MATH = (
    "a?(?:cos|sin|tan)h?|atan2|ceil|copysign|erfc?|exp|exp2|expm1|fabs|floor|fma|fmod|hypot|ilogb|ldexp"
    "|lgamma|log|log10|log1p|log2|nearbyint|nextafter|pow|rint|round|r?sqrt|trunc"
)
#: The masks of `llvm.is.fpclass`.
_CLASSES = {"isnan": 3, "isinf": 516, "isfinite": 504}
#: The flags of a barrier that orders both local and global memory.
_FENCES = 3
_TEXT = "ptr addrspace(2)"


def _index(function: str, axis: int) -> str:
    return (
        f"$twide = call spir_func i64 @_Z{len(function)}{function}j(i32 {axis})\n$r = trunc i64 $twide to i32"
    )


def _from_lane(value: str, lane: str, result: str = "$r") -> str:
    """For any type of 32 bits."""
    return f"""$twrapped = and i32 {lane}, {LANES - 1}
        $tbits = bitcast $T {value} to i32
        $tmoved = call spir_func i32 @_Z17sub_group_shuffleij(i32 $tbits, i32 $twrapped)
        {result} = bitcast i32 $tmoved to $T"""


def _permute(sources: Sequence[int], value: str, result: str = "$r") -> str:
    """Each lane reads the one that `sources` names. All sixteen fit in one constant."""
    pattern = {lane ^ source for lane, source in enumerate(sources)}
    table = sum(source << 4 * lane for lane, source in enumerate(sources))
    lookup = f"""$tshift = shl i64 $tlane, 2
        $tfound = lshr i64 u0x{table:016X}, $tshift"""
    return f"""$tid = call spir_func i64 @_Z12get_local_idj(i32 0)
        $tlane = and i64 $tid, {LANES - 1}
        {f"$tfound = xor i64 $tlane, {pattern.pop()}" if len(pattern) == 1 else lookup}
        $tsource = trunc i64 $tfound to i32\n""" + _from_lane(value, "$tsource", result)


def _swizzle(call: Call) -> str:
    """The pattern holds three masks for the lane's number: to and, to or, and to xor it with."""
    pattern = int(call.arguments[1][1])
    sources = [(lane & pattern | pattern >> 5 & 31) ^ pattern >> 10 for lane in range(LANES)]
    if not all(0 <= source < LANES for source in sources):
        raise LookupError
    return _permute(sources, "$0")


def _dpp_source(control: int, lane: int) -> int:
    """A sub-group is one of DPP's rows. A shift may leave it."""
    count = control & 15
    if control < 0x100:
        return lane & 12 | control >> 2 * (lane & 3) & 3
    if control in (0x140, 0x141):
        return lane ^ (15 if control == 0x140 else 7)
    return {0x10: lane + count, 0x11: lane - count, 0x12: (lane - count) % LANES, 0x16: lane ^ count}[
        control >> 4
    ]


def _dpp(call: Call) -> str:
    """A lane outside the mask of banks keeps the first argument. So does one without a source, or gets 0."""
    control, rows, banks = (int(value) for _, value in call.arguments[2:5])
    sources = [_dpp_source(control, lane) for lane in range(LANES)]
    written = {lane for lane in range(LANES) if banks >> lane // 4 & 1}
    reading = {lane for lane in written if 0 <= sources[lane] < LANES}
    if rows != 15 or (reading != written and call.arguments[5][1] == "true" and len(written) < LANES):
        raise LookupError
    otherwise = "zeroinitializer" if call.arguments[5][1] == "true" and reading != written else "$0"
    if len(reading) == LANES:
        return _permute(sources, "$1")
    return f"""{_permute([source % LANES for source in sources], "$1", "$tread")}
        $tmask = lshr i64 {sum(1 << lane for lane in reading)}, $tlane
        $treads = trunc i64 $tmask to i1
        $r = select i1 $treads, $T $tread, $T {otherwise}"""


def _call(symbol: str, call: Call) -> str:
    arguments = ", ".join(f"{type_} ${index}" for index, (type_, _) in enumerate(call.arguments))
    return f"$r = call spir_func $T @{symbol}({arguments})"


def _builtin(name: str, call: Call) -> str:
    name = "rint" if name == "nearbyint" else name
    letters = "".join({"float": "f", "double": "d", "i32": "i"}[type_] for type_, _ in call.arguments)
    return _call(f"_Z{len(name)}{name}{letters}", call)


_RULES: dict[str, Rule] = {
    r"llvm\.amdgcn\.workitem\.id\.x": _index("get_local_id", 0),
    r"llvm\.amdgcn\.workgroup\.id\.([xyz])": lambda call: _index("get_group_id", "xyz".index(call.name[1])),
    r"__ockl_get_num_groups": "$r = call spir_func i64 @_Z14get_num_groupsj(i32 $0)",
    r"llvm\.amdgcn\.s\.barrier": f"call spir_func void @_Z7barrierj(i32 {_FENCES})",
    r"llvm\.amdgcn\.wave\.barrier": f"call spir_func void @_Z17sub_group_barrierj(i32 {_FENCES})",
    # AMD waits for its counters before a barrier. OpenCL's barrier does that itself.
    r"llvm\.amdgcn\.s\.waitcnt|asm s_waitcnt [\w() ]+": "",
    r"asm (_Z\d+\w+|llvm\.genx\.GenISA\.[\w.]+)": lambda call: _call(call.name[1], call),
    # It sets a mode for conversions to float8 in hardware, which this lowering does not use.
    r"llvm\.amdgcn\.s\.setreg": "",
    r"asm s_trap 2": "call void @llvm.trap()",
    r"llvm\.amdgcn\.ds\.bpermute": "$tsource = lshr i32 $0, 2\n" + _from_lane("$1", "$tsource"),
    r"llvm\.amdgcn\.ds\.swizzle": _swizzle,
    r"llvm\.amdgcn\.update\.dpp\.[if]32": _dpp,
    r"llvm\.amdgcn\.readfirstlane\.i32": "$r = call spir_func i32 @_Z25sub_group_broadcast_firsti(i32 $0)",
    r"llvm\.amdgcn\.readlane\.[if]32": _from_lane("$0", "$1"),
    r"llvm\.amdgcn\.rsq\.f\d+": lambda call: _builtin("rsqrt", call),
    rf"(?:__ocml_({_MATH})_|llvm\.(sin|cos|exp|log|pow|ldexp)\.)f(?:32|64)(?:\.i32)?": lambda call: _builtin(
        call.name[1] or call.name[2], call
    ),
    rf"__ocml_({'|'.join(_CLASSES)})_f(\d+)": lambda call: (
        intrinsics.classify(call.arguments[0][0], _CLASSES[call.name[1]], "$tis")
        + "\n$r = zext i1 $tis to $T"
    ),
    **ARITHMETIC,
    **intrinsics.RULES,
    **printing("printf", f"call spir_func void @__assert_fail({_TEXT} $1)", _TEXT),
}

_MACHINE = Machine(
    name="Intel Xe",
    triple="spir64-unknown-unknown",
    layout=_LAYOUT,
    convention="spir_kernel",
    kernel_attributes="",
    scopes=_SCOPES | {f"{name}-one-as": scope for name, scope in _SCOPES.items()},
    rules=_RULES,
    own=r"_Z\d+\w+|llvm\.genx\.GenISA\..*|printf|__assert_fail",
)


def translate(ir: str) -> str:
    """OpenCL's `printf` wants its text in constant memory."""
    ir = re.sub(r"(?m)^(@printfFormat\w* = .*?)constant", r"\1addrspace(2) constant", retarget(ir, _MACHINE))
    # From Triton 3.8, failed assertions pass their texts to one function.
    return ir.replace("@__triton_assert_fail(ptr ", f"@__triton_assert_fail({_TEXT} ")
