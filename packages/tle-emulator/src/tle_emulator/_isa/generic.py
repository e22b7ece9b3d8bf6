"""LLVM's target-independent intrinsics, and the number formats that all instruction sets share."""

from enum import IntEnum
from re import Match

from .._errors import UnsupportedError
from .._llvm import memory, types
from .._llvm.builder import Builder
from .._llvm.memory import Address
from .._llvm.syntax import Call, Value
from . import Intrinsic, Table

# These two follow `formats.h`.
Format = IntEnum("Format", "f16 bf16 tf32 f32 e4m3 e5m2 e4m3fnuz e5m2fnuz f64 s8 u8 s32", start=0)
Rounding = IntEnum("Rounding", "rn rz rm rp rna", start=0)

#: The functions of a vendor's math library that the host's C library computes, without their type's suffix.
C_LIBRARY = (
    "a?(?:cos|sin|tan)h?|atan2|ceil|copysign|erfc?|exp|exp2|expm1|fabs|floor|fma|fmod|hypot|ilogb|[jy][01]"
    "|ldexp|lgamma|log|log10|log1p|log2|nearbyint|nextafter|pow|rint|round|sqrt|trunc"
)

intrinsics: Table[Intrinsic] = Table()


def no_assembly(b: Builder, call: Call) -> Value | None:
    raise UnsupportedError(f"unknown instruction: inline assembly {call.assembly}")


def widen(b: Builder, value: Value, name: str) -> Value:
    return b.runtime("double", "widen", Format[name], b.cast(value, "i64"))


def narrow(b: Builder, value: Value, name: str, rounding: str = "rn", saturate: bool = False) -> Value:
    """Round a float to the named format, and return its bits as an i64."""
    wide = b.convert("fpext", value, "x86_fp80")
    return b.runtime("i64", "narrow", Format[name], Rounding[rounding], saturate, wide)


def printf(b: Builder, text: Value, *values: Value) -> Value:
    """Pack a variadic call's values as `vprintf` reads them, each aligned to its size, and print."""
    area, offset = b.scratch(8 * len(values) + 8), 0
    for value in values:
        size = types.size(value.type)
        offset += -offset % size
        b.put(value, b.offset(area, offset))
        offset += size
    return b.runtime("i32", "vprintf", b.site(), text, area)


def reciprocal(b: Builder, value: Value) -> Value:
    return b.op("fdiv", Value(value.type, "1.0"), value)


def product(b: Builder, left: Value, right: Value, signed: bool, part: str) -> Value:
    """The "lo" or the "hi" half of two integers' product, or the "wide" whole."""
    width = types.bits(left.type)
    wide = b.op("mul", *(b.cast(value, f"i{2 * width}", signed) for value in (left, right)))
    return wide if part == "wide" else b.cast(b.op("lshr", wide, width if part == "hi" else 0), left.type)


# Instruction sets register these three under names of their own.
def unsigned_high_product(b: Builder, call: Call, name: Match[str]) -> Value:
    left, right = call.arguments
    return product(b, left, right, False, "hi")


def reciprocal_root(b: Builder, call: Call, name: Match[str]) -> Value:
    return reciprocal(b, b.intrinsic("sqrt", *call.arguments))


def failed_assertion(b: Builder, call: Call, name: Match[str]) -> None:
    b.runtime("void", "assertfail", b.site(), call.arguments[0])


@intrinsics(
    r"llvm\.(abs|[su](min|max)|[su]cmp|[su](add|sub|shl)\.sat|[su](add|sub|mul)\.with\.overflow"
    r"|ctpop|ctlz|cttz|bswap|bitreverse|fsh[lr]|fpto[su]i\.sat|vector\.reduce\.\w+"
    r"|fabs|copysign|(min|max)(num|imum|imumnum)|sqrt|fma|floor|ceil|trunc|rint|nearbyint|round|roundeven"
    r"|sin|cos|tan|tanh|pow|exp|exp2|exp10|log|log2|log10|is\.fpclass)(\.(v\d+)?(i|f|bf)\d+)+"
)
def _host_has_it(b: Builder, call: Call, name: Match[str]) -> Value:
    return b.call(call.type, call.callee, *call.arguments)


@intrinsics(r"llvm\.fabs\.bf16")
def _bfloat_magnitude(b: Builder, call: Call, name: Match[str]) -> Value:
    """x86 code generation aborts on this one, next to a cast to an integer."""
    return b.cast(b.op("and", b.cast(call.arguments[0], "i16"), 0x7FFF), "bfloat")


# These two go an element at a time, because x86 code generation aborts on their vector forms.
@intrinsics(r"llvm\.ldexp\..*")
def _ldexp(b: Builder, call: Call, name: Match[str]) -> Value:
    pairs = zip(*map(b.elements, call.arguments), strict=True)
    results = [
        b.call(x.type, f"llvm.ldexp.{types.suffix(x.type)}.i32", x, b.cast(n, "i32", True)) for x, n in pairs
    ]
    return b.aggregate(call.type, results)


@intrinsics(r"llvm\.frexp\..*i32")
def _frexp(b: Builder, call: Call, name: Match[str]) -> Value:
    values = b.elements(call.arguments[0])
    pairs = [b.call(f"{{ {x.type}, i32 }}", f"llvm.frexp.{types.suffix(x.type)}.i32", x) for x in values]
    columns = zip(types.fields(call.type), zip(*map(b.members, pairs), strict=True), strict=True)
    return b.aggregate(call.type, [b.aggregate(kind, column) for kind, column in columns])


@intrinsics(r"llvm\.fmuladd\.\w+")
def _fused(b: Builder, call: Call, name: Match[str]) -> Value:
    return b.intrinsic("fma", *call.arguments)


@intrinsics(r"llvm\.annotation\.i32(\.p\d)?")
def _arena(b: Builder, call: Call, name: Match[str]) -> Value:
    """How a lowering without inline assembly says where TLE's buffers start."""
    b.runtime("void", "arena", call.arguments[0])
    return call.arguments[0]


@intrinsics(r"llvm\.(canonicalize|expect)\.\w+")
def _identity(b: Builder, call: Call, name: Match[str]) -> Value:
    return call.arguments[0]


@intrinsics(
    r"llvm\.(assume|lifetime\.(start|end)\.p\d|experimental\.noalias\.scope\.decl|donothing|sideeffect)"
)
def nothing(b: Builder, call: Call, name: Match[str]) -> None:
    return None


@intrinsics(r"llvm\.convert\.from\.fp16\.f32")
def _from_half(b: Builder, call: Call, name: Match[str]) -> Value:
    return b.convert("fpext", b.cast(call.arguments[0], "half"), "float")


@intrinsics(r"llvm\.(debug)?trap")
def _trap(b: Builder, call: Call, name: Match[str]) -> None:
    b.runtime("void", "trap", b.site())


@intrinsics(r"llvm\.memset\..*")
def _memset(b: Builder, call: Call, name: Match[str]) -> None:
    target, byte, size, _ = call.arguments
    b.runtime("void", "fill", b.site(), *Address.of(b, target), b.cast(size, "i32"), b.cast(byte, "i32"))


@intrinsics(r"llvm\.mem(cpy|move)\..*")
def _memcpy(b: Builder, call: Call, name: Match[str]) -> None:
    target, source, size, _ = call.arguments
    if not size.text.isdigit():
        raise UnsupportedError(f"unknown instruction: {call.callee} of a size that is not constant")
    data = memory.load(b, b.site(), Address.of(b, source), [f"<{size.text} x i8>"], 1)
    memory.store(b, b.site(), Address.of(b, target), data, 1)
