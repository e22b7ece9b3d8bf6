"""AMD's CDNA: gfx908, gfx90a and gfx942."""

import re
from re import Match

from .._errors import UnsupportedError
from .._llvm import memory, types
from .._llvm.builder import VOID, Builder, i32
from .._llvm.memory import Address
from .._llvm.syntax import Call, Value
from . import InstructionSet, Intrinsic, Table, generic
from .generic import Format, narrow, reciprocal, widen

intrinsics: Table[Intrinsic] = Table(generic.intrinsics)

_LARGEST_BUFFER, _MASKED_OFFSET = 2**31 - 2, 2**31
_FP8 = {"fp8": "e4m3fnuz", "bf8": "e5m2fnuz"}
_MATRIX_FORMATS = {**_FP8, "xf32": "tf32", "i8": "s8", "i32": "s32"}
_BUFFER_ATOMICS = {"swap": "xchg", "smax": "max", "smin": "min", "inc": "uinc_wrap", "dec": "udec_wrap"}

# Mode registers are set only to clamp fp8 conversions, which `_to_fp8` always does.
intrinsics(r"llvm\.amdgcn\.(s\.(waitcnt|sleep|setprio|nop|setreg)|sched\.(group\.)?barrier|iglp\.opt)")(
    generic.nothing
)


def _assembly(b: Builder, call: Call) -> Value | None:
    assert call.assembly is not None
    for statement in re.sub(r"(;|//).*", "", call.assembly[0]).splitlines():
        opcode = next(iter(statement.split()), "")
        if opcode == "s_trap":
            b.runtime("void", "amd_trap", b.site())
        elif opcode == "s_barrier":
            _barrier(b)
        elif opcode not in ("", "s_waitcnt", "s_nop", "s_setprio", "s_sleep"):
            raise UnsupportedError(f"unknown instruction: {opcode}")
    if call.type == "void":
        return None
    if not re.fullmatch(r"=\w,0", call.assembly[1]):
        raise UnsupportedError(
            f"unknown instruction: inline assembly with the constraints {call.assembly[1]}"
        )
    return call.arguments[0]


# A buffer resource becomes its base in the low half of an integer, and its size in the high half.
INSTRUCTIONS = InstructionSet(intrinsics, _assembly, {"ptr addrspace(8)": "i128"})


@intrinsics(r"llvm\.amdgcn\.work(item|group)\.id\.([xyz])")
def _id(b: Builder, call: Call, name: Match[str]) -> Value:
    if name[1] == "group":
        return b.runtime("i32", "program_id", "xyz".index(name[2]))
    return b.runtime("i32", "thread_id") if name[2] == "x" else i32(0)


@intrinsics(r"llvm\.amdgcn\.implicitarg\.ptr")
def _implicit_arguments(b: Builder, call: Call, name: Match[str]) -> Value:
    return b.runtime("ptr", "implicit_arguments")


@intrinsics(r"llvm\.amdgcn\.s\.sendmsg")
def _interrupt_host(b: Builder, call: Call, name: Match[str]) -> None:
    b.runtime("void", "serve_host_calls")


@intrinsics(r"llvm\.trap")
def _trap(b: Builder, call: Call, name: Match[str]) -> None:
    b.runtime("void", "amd_trap", b.site())


def _barrier(b: Builder) -> None:
    b.runtime("void", "amd_before_barrier", b.site())
    # Waves may meet at different barriers: Triton's ping-pong schedule has them do so.
    b.runtime("void", "barrier", b.collective_site(), 0, 0, False, True)


@intrinsics(r"llvm\.amdgcn\.s\.barrier")
def _barrier_intrinsic(b: Builder, call: Call, name: Match[str]) -> None:
    _barrier(b)


@intrinsics(r"llvm\.amdgcn\.wave\.barrier")
def _wave_barrier(b: Builder, call: Call, name: Match[str]) -> None:
    b.runtime("void", "warp_barrier", b.collective_site(), Value("i64", "0"))


@intrinsics(r"llvm\.amdgcn\.ballot\.i(32|64)")
def _ballot(b: Builder, call: Call, name: Match[str]) -> Value:
    return b.cast(
        b.runtime("i64", "ballot", b.collective_site(), call.arguments[0], Value("i64", "0")), call.type
    )


@intrinsics(r"llvm\.amdgcn\.mbcnt\.(lo|hi)")
def _count_lower_lanes(b: Builder, call: Call, name: Match[str]) -> Value:
    mask, total = call.arguments
    lower = b.op("sub", b.op("shl", Value("i64", "1"), b.cast(b.runtime("i32", "lane_id"), "i64")), 1)
    half = b.cast(b.op("lshr", lower, 32 if name[1] == "hi" else 0), "i32")
    return b.op("add", total, b.intrinsic("ctpop", b.op("and", mask, half)))


_REGISTER = r"(?:\.(?:[if](?:16|32|64)|bf16|i8|i1|p[01]|v2(?:i|b?f)16))?"


@intrinsics(rf"llvm\.amdgcn\.read(first)?lane{_REGISTER}")
def _read_lane(b: Builder, call: Call, name: Match[str]) -> Value:
    value, *lane = call.arguments
    function = "read_first_lane" if name[1] else "read_lane"
    return b.cast(b.runtime("i64", function, b.collective_site(), b.cast(value, "i64"), *lane), call.type)


@intrinsics(r"llvm\.amdgcn\.ds\.(b?)permute")
def _permute(b: Builder, call: Call, name: Match[str]) -> Value:
    address, value = call.arguments
    lane = b.op("lshr", address, 2)
    if not name[1]:
        return b.runtime("i32", "ds_permute", b.collective_site(), value, lane)
    return b.cast(b.runtime("i64", "read_lane", b.collective_site(), b.cast(value, "i64"), lane), "i32")


@intrinsics(r"llvm\.amdgcn\.ds\.swizzle")
def _swizzle(b: Builder, call: Call, name: Match[str]) -> Value:
    return b.runtime("i32", "ds_swizzle", b.collective_site(), *call.arguments)


@intrinsics(rf"llvm\.amdgcn\.update\.dpp{_REGISTER}")
def _dpp(b: Builder, call: Call, name: Match[str]) -> Value:
    values = [b.cast(value, "i64") for value in call.arguments[:2]]
    return b.cast(
        b.runtime("i64", "update_dpp", b.collective_site(), *values, *call.arguments[2:]), call.type
    )


@intrinsics(r"llvm\.amdgcn\.perm")
def _permute_bytes(b: Builder, call: Call, name: Match[str]) -> Value:
    high, low, selectors = call.arguments
    source = b.elements(b.cast(b.aggregate("<2 x i32>", [low, high]), "<8 x i8>"))
    choices = [
        *source,
        *(b.op("ashr", byte, 7) for byte in source[1::2]),
        Value("i8", "0"),
        Value("i8", "-1"),
    ]
    table = b.aggregate(f"<{len(choices)} x i8>", choices)
    last = Value("i8", str(len(choices) - 1))
    indices = [b.intrinsic("umin", selector, last) for selector in b.elements(b.cast(selectors, "<4 x i8>"))]
    return b.cast(
        b.aggregate("<4 x i8>", [b.emit("i8", f"extractelement {table}, {i}") for i in indices]), "i32"
    )


@intrinsics(r"llvm\.amdgcn\.make\.buffer\.rsrc(\.p\d)+")
def _make_buffer(b: Builder, call: Call, name: Match[str]) -> Value:
    base, stride, size, _ = call.arguments
    if stride.text != "0":
        raise UnsupportedError(f"unknown instruction: {call.callee} with a stride")
    return b.cast(b.aggregate("<2 x i64>", [b.cast(base, "i64"), b.cast(size, "i64")]), "i128")


@intrinsics(r"llvm\.amdgcn\.raw\.ptr\.buffer\.(?:atomic\.)?([a-z]+)\.\w+")
def _buffer_access(outer: Builder, call: Call, name: Match[str]) -> Value:
    """An offset past the buffer's size reads zero and writes nothing.

    Triton makes buffers as large as can be, and masks a lane by one particular offset. Any other offset past
    such a buffer is the kernel's mistake, and is left to be found out of bounds.
    """

    def build(b: Builder, parameters: list[Value]) -> Value:
        *data, resource, offset, extra, _ = parameters
        kind = data[0].type if data else call.type
        base, size = b.elements(b.cast(Value("i128", resource.text), "<2 x i64>"))
        offset = b.cast(offset, "i64")
        mistake = b.op(
            "and", b.compare("uge", size, _LARGEST_BUFFER), b.compare("ne", offset, _MASKED_OFFSET)
        )
        inside = b.op("or", b.compare("ult", offset, size), mistake)
        masked = "void" if call.type == "void" else f"{call.type} zeroinitializer"
        b.lines += [f"br {inside}, label %inside, label %outside", "outside:", f"ret {masked}", "inside:"]
        at = Address(b.op("add", b.op("add", base, offset), b.cast(extra, "i64")))
        align = min(types.size(types.shape(kind)[1]), 4)

        def change(_: int, old: Value) -> Value:
            if name[1] == "cmpswap":
                return b.select(b.compare("eq", old, data[1]), data[0], old)
            return memory.combine(b, _BUFFER_ATOMICS.get(name[1], name[1]), old, data[0])

        if name[1] == "load":
            return memory.load(b, b.site(), at, [kind], align)[0]
        if name[1] != "store":
            return memory.atomic(b, b.site(), at, [kind], change)[0]
        memory.store(b, b.site(), at, data, align)
        return VOID

    return outer.outline(call, build)


@intrinsics(
    r"llvm\.amdgcn\.mfma\.(f32|f64|i32)\.(4|16|32)x\2x(\d+)\.?(b?f16|x?f32|f64|i8|[fb][pf]8)(?:\.1k|\.(\w+))?"
)
def _mfma(b: Builder, call: Call, name: Match[str]) -> Value:
    left, right, accumulator, broadcast, chosen, lane_pattern = call.arguments
    if lane_pattern.text != "0":
        raise UnsupportedError(f"unknown instruction: {call.callee} with a lane-group pattern")
    size, k = int(name[2]), int(name[3])
    blocks = types.shape(call.type)[0] * 64 // size**2
    if size == 4 and name[1] == "f64":
        raise UnsupportedError(f"unknown instruction: {call.callee}")
    formats = [Format[_MATRIX_FORMATS.get(kind, kind)] for kind in (name[4], name[5] or name[4], name[1])]
    areas = [b.spill([value], role) for value, role in zip((left, right, accumulator), "abc", strict=True)]
    b.runtime("void", "mfma", b.collective_site(), size, k, blocks, *formats, broadcast, chosen, *areas)
    return b.get(call.type, areas[2])


@intrinsics(r"llvm\.amdgcn\.(fdot2|sdot4)")
def _dot(b: Builder, call: Call, name: Match[str]) -> Value:
    left, right, total, clamp = call.arguments
    if clamp.text != "false":
        raise UnsupportedError(f"unknown instruction: {call.callee} with clamping")
    kind = "<2 x half>" if name[1] == "fdot2" else "<4 x i8>"
    for pair in zip(b.elements(b.cast(left, kind)), b.elements(b.cast(right, kind)), strict=True):
        if name[1] == "fdot2":
            total = b.intrinsic("fma", *(b.convert("fpext", value, "float") for value in pair), total)
        else:
            total = b.op("add", total, b.op("mul", *(b.cast(value, "i32", signed=True) for value in pair)))
    return total


@intrinsics(r"llvm\.amdgcn\.(exp2|log|sqrt|rcp|rsq)\.f(16|32|64)")
def _function(b: Builder, call: Call, name: Match[str]) -> Value:
    [value] = call.arguments
    if name[1] != "rcp":
        value = b.intrinsic({"log": "log2", "rsq": "sqrt"}.get(name[1], name[1]), value)
    return reciprocal(b, value) if name[1] in ("rcp", "rsq") else value


@intrinsics(r"llvm\.amdgcn\.fmed3\.f(16|32)")
def _median(b: Builder, call: Call, name: Match[str]) -> Value:
    x, y, z = call.arguments
    low = b.intrinsic("minnum", x, y)
    median = b.intrinsic("maxnum", low, b.intrinsic("minnum", b.intrinsic("maxnum", x, y), z))
    any_nan = b.op("or", b.compare("uno", x, y), b.compare("uno", z, z))
    return b.select(any_nan, b.intrinsic("minnum", low, z), median)


@intrinsics(r"llvm\.amdgcn\.trig\.preop\.f64")
def _two_over_pi(b: Builder, call: Call, name: Match[str]) -> Value:
    one = 1 << 1400

    def arctan_of_inverse(x: int) -> int:
        return sum(one // (n * x**n) * (1 if n % 4 == 1 else -1) for n in range(1, 620, 2))

    if "@emu.two_over_pi" not in b.unit.constants:
        digits = (one << 1281) // (16 * arctan_of_inverse(5) - 4 * arctan_of_inverse(239))
        words = ", ".join(f"i64 {(digits >> shift) % 2**64}" for shift in range(1216, -1, -64))
        b.unit.constants["@emu.two_over_pi"] = Value("[20 x i64]", f"[{words}]")
    return b.runtime("double", "trig_preop", *call.arguments, Value("ptr", "@emu.two_over_pi"))


@intrinsics(r"llvm\.amdgcn\.cvt\.pkrtz")
def _to_halves(b: Builder, call: Call, name: Match[str]) -> Value:
    return b.aggregate(call.type, [b.cast(narrow(b, value, "f16", "rz"), "half") for value in call.arguments])


@intrinsics(r"llvm\.amdgcn\.cvt\.pk\.(fp8|bf8)\.f32")
def _to_fp8(b: Builder, call: Call, name: Match[str]) -> Value:
    *values, old, upper = call.arguments
    pair = []
    for value in values:
        finite = b.compare("one", b.intrinsic("fabs", value), "0x7FF0000000000000")
        pair.append(b.select(finite, b.cast(narrow(b, value, _FP8[name[1]], saturate=True), "i8"), -128))
    kept = b.elements(b.cast(old, "<4 x i8>"))
    return b.cast(
        b.aggregate("<4 x i8>", kept[:2] + pair if upper.text == "true" else pair + kept[2:]), "i32"
    )


@intrinsics(r"llvm\.amdgcn\.cvt\.(pk\.)?f32\.(fp8|bf8)")
def _from_fp8(b: Builder, call: Call, name: Match[str]) -> Value:
    word, which = call.arguments
    indices = ([2, 3] if which.text == "true" else [0, 1]) if name[1] else [int(which.text)]
    values = [widen(b, b.op("lshr", word, 8 * index), _FP8[name[2]]) for index in indices]
    return b.aggregate(call.type, [b.convert("fptrunc", value, "float") for value in values])
