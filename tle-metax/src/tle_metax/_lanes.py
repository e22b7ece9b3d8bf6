"""AMD's many ways to move a value between lanes, as MetaX's one."""

from __future__ import annotations

from collections.abc import Iterable

from triton_tle.offline import Call, Rule

_LANE = "$tid = call i32 @llvm.mxc.thread.id.x()\n$tlane = and i32 $tid, 63\n"


def _from_lane(value: str, lane: str, result: str = "$r") -> str:
    """For any type of 32 bits."""
    return f"""$tbyte = shl i32 {lane}, 2
        $tbits = bitcast $T {value} to i32
        $tmoved = call i32 @llvm.mxc.bsm.bpermute(i32 $tbyte, i32 $tbits)
        {result} = bitcast i32 $tmoved to $T"""


def _in_quad(pattern: int) -> str:
    """`pattern` has two bits for each lane of a quad."""
    return f"""$tplace = and i32 $tlane, 3
        $tshift = shl i32 $tplace, 1
        $tfield = lshr i32 {pattern & 0xFF}, $tshift
        $tlow = and i32 $tfield, 3
        $tquad = and i32 $tlane, 60
        $tsource = or i32 $tquad, $tlow\n"""


def _swizzle(call: Call) -> str:
    pattern = int(call.arguments[1][1])
    if pattern >> 8 == 0x80:
        source = _in_quad(pattern)
    elif 0 <= pattern < 0x8000:  # Masks to and, or and xor with, within 32 lanes.
        source = f"""$tkept = and i32 $tlane, {pattern & 31 | 32}
            $tset = or i32 $tkept, {pattern >> 5 & 31}
            $tsource = xor i32 $tset, {pattern >> 10 & 31}\n"""
    else:
        raise LookupError
    return _LANE + source + _from_lane("$0", "$tsource")


def _dpp_source(control: int) -> tuple[str, set[int]]:
    """The lane that each lane reads, and the lanes that have one."""
    everyone, by = set(range(64)), control & 15
    if control < 0x100:
        return _in_quad(control), everyone
    if control >> 4 in (0x10, 0x11):  # A shift within rows of 16.
        by = by if control >> 4 == 0x10 else -by
        source = f"$tsum = add i32 $tlane, {by}\n$tsource = and i32 $tsum, 63\n"
        return source, {lane for lane in everyone if 0 <= lane % 16 + by < 16}
    if control >> 4 == 0x12:  # A rotation of each row.
        place = f"$tsum = sub i32 $tlane, {by}\n$tlow = and i32 $tsum, 15\n"
        return place + "$trow = and i32 $tlane, 48\n$tsource = or i32 $trow, $tlow\n", everyone
    return {
        0x140: ("$tsource = xor i32 $tlane, 15\n", everyone),
        0x141: ("$tsource = xor i32 $tlane, 7\n", everyone),
        0x142: (
            "$tend = or i32 $tlane, 15\n$tsum = add i32 $tend, 48\n$tsource = and i32 $tsum, 63\n",
            set(range(16, 64)),
        ),
        0x143: ("$tsource = add i32 31, 0\n", set(range(32, 64))),
    }[control]


def _among(name: str, lanes: Iterable[int]) -> str:
    return f"""\n$t{name}.bits = lshr i64 u0x{sum(1 << lane for lane in lanes):016X}, $twide
        $t{name} = trunc i64 $t{name}.bits to i1"""


def _dpp(call: Call) -> str:
    """A lane that the masks of rows and banks leave out keeps the first argument."""
    control, rows, banks = (int(value) for _, value in call.arguments[2:5])
    source, valid = _dpp_source(control)
    written = {lane for lane in range(64) if rows >> lane // 16 & banks >> lane % 16 // 4 & 1}
    zeroed = written - valid if call.arguments[5][1] == "true" else set()
    return (
        f"{_LANE}{source}{_from_lane('$1', '$tsource', '$tread')}\n$twide = zext i32 $tlane to i64"
        + _among("reads", written & valid)
        + _among("zeroed", zeroed)
        + "\n$trest = select i1 $tzeroed, $T zeroinitializer, $T $0"
        + "\n$r = select i1 $treads, $T $tread, $T $trest"
    )


RULES: dict[str, Rule] = {
    r"llvm\.amdgcn\.update\.dpp\.[if]32": _dpp,
    r"llvm\.amdgcn\.ds\.bpermute": "$r = call i32 @llvm.mxc.bsm.bpermute(i32 $0, i32 $1)",
    r"llvm\.amdgcn\.ds\.swizzle": _swizzle,
    r"llvm\.amdgcn\.readlane\.[if]32": _from_lane("$0", "$1"),
    r"llvm\.amdgcn\.readfirstlane\.[if]32": """
        $tactive = call i64 @llvm.mxc.icmp.i64.i32(i32 1, i32 0, i32 33)
        $tzeros = call i64 @llvm.cttz.i64(i64 $tactive, i1 true)
        $tfirst = trunc i64 $tzeros to i32\n"""
    + _from_lane("$0", "$tfirst"),
    r"llvm\.amdgcn\.ballot\.i64": """$tset = zext i1 $0 to i32
        $r = call i64 @llvm.mxc.icmp.i64.i32(i32 $tset, i32 0, i32 33)""",
}
