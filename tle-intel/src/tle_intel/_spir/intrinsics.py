"""Intrinsics that LLVM 15's SPIR-V translator lacks or gets wrong, in plain instructions."""

from __future__ import annotations

import re

from triton_tle.offline import Call, Rule

#: The bits of each float type, and those of its fraction.
_FLOATS = {"half": (16, 10), "bfloat": (16, 7), "float": (32, 23), "double": (64, 52)}


def _like(type_: str, element: str) -> str:
    return re.sub(r"\w+(?=>?$)", element, type_)


def splat(type_: str, number: int) -> str:
    """The constant of an integer type, scalar or vector, whose elements are all `number`."""
    return f"splat ({type_[:-1].split()[-1]} {number})" if type_[0] == "<" else str(number)


def _unsigned_saturating(call: Call) -> str:
    mask = _like(call.type, "i1")
    if call.name[1] == "sub":
        return f"""$tless = icmp ult $T $0, $1
            $tdifference = sub $T $0, $1
            $r = select {mask} $tless, $T zeroinitializer, $T $tdifference"""
    return f"""$tsum = add $T $0, $1
        $twrapped = icmp ult $T $tsum, $0
        $r = select {mask} $twrapped, $T {splat(call.type, -1)}, $T $tsum"""


def _three_way(call: Call) -> str:
    type_, mask = call.arguments[0][0], _like(call.type, "i1")
    return f"""$tabove = icmp {call.name[1]}gt {type_} $0, $1
        $tbelow = icmp {call.name[1]}lt {type_} $0, $1
        $tsign = zext {mask} $tabove to $T
        $r = select {mask} $tbelow, $T {splat(call.type, -1)}, $T $tsign"""


def _propagating_nan(call: Call) -> str:
    """The translator would take these for the functions that ignore a NaN."""
    return f"""$tnumber = call $T @llvm.{call.name[1]}num.{call.name[2]}($T $0, $T $1)
        $tunordered = fcmp uno $T $0, $1
        $tnan = fadd $T $0, $1
        $r = select {_like(call.type, "i1")} $tunordered, $T $tnan, $T $tnumber"""


def classify(type_: str, classes: int, result: str) -> str:
    """`llvm.is.fpclass` of `$0`. Each class is one range of bit patterns, or two for a NaN."""
    width, fraction = _FLOATS[type_.removesuffix(">").split()[-1]]
    sign, normal = 1 << width - 1, 1 << fraction
    infinity, integer, mask = sign - normal, _like(type_, f"i{width}"), _like(type_, "i1")
    positive = [(0, 1), (1, normal), (normal, infinity), (infinity, infinity + 1)]
    nans = [(infinity + 1, infinity + normal // 2), (infinity + normal // 2, sign)]
    ranges = [[(low + s, high + s) for s in (0, sign)] for low, high in nans]
    ranges += [[(low + sign, high + sign)] for low, high in reversed(positive)] + [
        [each] for each in positive
    ]
    lines, found = [f"$tbits = bitcast {type_} $0 to {integer}"], "zeroinitializer"
    for i, (low, high) in enumerate(each for bit in range(10) if classes >> bit & 1 for each in ranges[bit]):
        lines += [
            f"$tpast{i} = sub {integer} $tbits, {splat(integer, low - 2 * (low & sign))}",
            f"$tin{i} = icmp ult {integer} $tpast{i}, {splat(integer, high - low)}",
            f"$tany{i} = or {mask} {found}, $tin{i}",
        ]
        found = f"$tany{i}"
    return "\n".join([*lines, f"{result} = or {mask} {found}, zeroinitializer"])


def _reduction(call: Call) -> str:
    ((type_, _),) = call.arguments
    count, name = int(type_[1:].split()[0]), call.name[1]
    lines = [f"$te{i} = extractelement {type_} $0, i32 {i}" for i in range(count)] + ["$ts0 = or $T $te0, 0"]
    for i in range(1, count):
        extreme = f"call $T @llvm.{name}.{call.type}($T $ts{i - 1}, $T $te{i})"
        lines.append(f"$ts{i} = {extreme if name[1:] in ('min', 'max') else f'{name} $T $ts{i - 1}, $te{i}'}")
    return "\n".join([*lines, f"$r = or $T $ts{count - 1}, 0"])


def _high_product(call: Call) -> str:
    letter = {"i32": "j", "i64": "m"}[call.type]
    return f"$r = call spir_func $T @_Z6mul_hi{letter * 2}($T $0, $T $1)"


def _bfloat_dot(call: Call) -> str:
    """Two products and an addend, summed as floats. Some releases pass the operands as integers."""
    lines = ["$tc = bitcast $T $2 to bfloat", "$tsum0 = fpext bfloat $tc to float"]
    for side in (0, 1):
        lines.append(f"$tpair{side} = bitcast {call.arguments[side][0]} ${side} to <2 x bfloat>")
        lines.append(f"$twide{side} = fpext <2 x bfloat> $tpair{side} to <2 x float>")
    for i in (0, 1):
        lines += [f"$te{side}.{i} = extractelement <2 x float> $twide{side}, i32 {i}" for side in (0, 1)]
        lines.append(
            f"$tsum{i + 1} = call float @llvm.fma.f32(float $te0.{i}, float $te1.{i}, float $tsum{i})"
        )
    return "\n".join(
        [*lines, "$tshort = fptrunc float $tsum2 to bfloat", "$r = bitcast bfloat $tshort to $T"]
    )


RULES: dict[str, Rule] = {
    r"llvm\.u(add|sub)\.sat\.\w+": _unsigned_saturating,
    r"llvm\.([su])cmp\..*": _three_way,
    r"llvm\.(min|max)imum\.(\w+)": _propagating_nan,
    r"llvm\.is\.fpclass\.\w+": lambda call: classify(call.arguments[0][0], int(call.arguments[1][1]), "$r"),
    r"llvm\.vector\.reduce\.(add|mul|and|or|xor|[su]min|[su]max)\.\w+": _reduction,
    r"llvm\.canonicalize\.\w+": "$r = bitcast $T $0 to $T",
    r"__ockl_mul_hi_u(32|64)": _high_product,
    r"llvm\.amdgcn\.fdot2\.bf16\.bf16": _bfloat_dot,
}
