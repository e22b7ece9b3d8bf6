"""NVIDIA's arithmetic, both as PTX and as the NVVM intrinsics that libdevice calls.

The approximate instructions give the correctly rounded result here, so their last bits differ from a GPU's.
"""

from collections.abc import Sequence
from re import Match

from triton_tle.llvm import float_literal

from .._errors import UnsupportedError
from .._llvm import types
from .._llvm.builder import Builder, i32
from .._llvm.instructions import divide
from .._llvm.syntax import Call, Value
from . import Intrinsic, Table
from .generic import narrow, product, reciprocal, widen
from .ptx import Instruction, Statement, llvm_type

ptx: Table[Instruction] = Table()
intrinsics: Table[Intrinsic] = Table()

_INTEGER = r"[bsu](?:8|16|32|64)"
_FLOAT = r"(?:b?f16(?:x2)?|f32|f64)"
_DIRECTED = ("add", "sub", "mul", "div", "fma", "sqrt")  # as in `formats.cpp`
_TO_INTEGRAL = {"rn": "roundeven", "rz": "trunc", "rm": "floor", "rp": "ceil"}
_FUNCTIONS = {
    **{name: name for name in ("fma", "sqrt", "sin", "cos", "tanh", "floor", "ceil", "trunc")},
    **{"mad": "fma", "ex2": "exp2", "lg2": "log2", "abs": "fabs", "round": "roundeven"},
    **{"min": "minnum", "max": "maxnum"},
}


def _flush(b: Builder, value: Value) -> Value:
    if value.type not in ("float", "half"):
        return value
    smallest = float_literal(value.type, 1 << (23 if value.type == "float" else 10))
    tiny = b.compare("olt", b.intrinsic("fabs", value), smallest)
    return b.select(tiny, b.intrinsic("copysign", Value(value.type, "0.0"), value), value)


def _saturate(b: Builder, value: Value) -> Value:
    low = b.select(b.compare("ogt", value, "0.0"), value, "0.0")
    return b.select(b.compare("olt", low, "1.0"), low, "1.0")


def _scalar(b: Builder, operation: str, modifiers: Sequence[str], values: list[Value]) -> Value:
    kind = values[0].type
    if types.bits(kind) == 16:
        wide = _scalar(b, operation, modifiers, [b.convert("fpext", value, "double") for value in values])
        return b.convert("fptrunc", wide, kind)
    if rounding := next((mode for mode in ("rz", "rm", "rp") if mode in modifiers), None):
        if operation == "rcp":
            operation, values = "div", [Value(kind, "1.0"), *values]
        number = _DIRECTED.index("fma" if operation == "mad" else operation)
        return b.runtime(
            kind, f"directed_{kind}", number, list(_TO_INTEGRAL).index(rounding), *(values * 3)[:3]
        )
    if operation in ("add", "sub", "mul", "div"):
        return b.op(f"f{operation}", *values)
    if operation in ("rcp", "rsqrt"):
        return reciprocal(b, b.intrinsic("sqrt", *values) if operation == "rsqrt" else values[0])
    if operation == "neg":
        return b.emit(kind, f"fneg {values[0]}")
    if operation == "saturate":
        return _saturate(b, values[0])
    if operation == "copysign":
        return b.intrinsic("copysign", *reversed(values))
    if "xorsign" in modifiers:
        rest = [name for name in modifiers if name != "xorsign"]
        magnitude = _scalar(b, operation, rest, [b.intrinsic("fabs", value) for value in values])
        sign = b.cast(b.op("xor", *(b.cast(value, f"i{types.bits(kind)}") for value in values)), kind)
        return b.intrinsic("copysign", magnitude, sign)
    if "NaN" in modifiers or "nan" in modifiers:
        return b.intrinsic(f"{operation}imum", *values)
    return b.intrinsic(_FUNCTIONS[operation], *values)


def _float(b: Builder, operation: str, modifiers: Sequence[str], operands: Sequence[Value]) -> Value:
    def flush(value: Value) -> Value:
        return _flush(b, value) if "ftz" in modifiers else value

    results = []
    for values in zip(*map(b.elements, operands), strict=True):
        result = flush(_scalar(b, operation, modifiers, [flush(value) for value in values]))
        results.append(_saturate(b, result) if "sat" in modifiers else result)
    return b.aggregate(operands[0].type, results)


@ptx(
    r"(add|sub|mul|div|fma|mad|rcp|sqrt|rsqrt|sin|cos|tanh|ex2|lg2|abs|neg|min|max|copysign)"
    rf"(?:\.(?:r[nzmp]|approx|full|ftz|sat|NaN|xorsign\.abs))*\.{_FLOAT}"
)
def _float_instruction(s: Statement, name: Match[str]) -> None:
    s.result(_float(s.b, name[1], s.modifiers, s.sources()))


@intrinsics(
    r"llvm\.nvvm\.(?:f(?=abs|min|max))?"
    r"(add|sub|mul|div|fma|rcp|sqrt|rsqrt|sin|cos|tanh|ex2|lg2|abs|min|max|floor|ceil|trunc|round|saturate)"
    r"((?:\.(?:r[nzmp]|approx|full|ftz|sat|nan|xorsign\.abs))*)(?:\.(?:f|d|(?:v2)?b?f\d+(?:x2)?))?"
)
def _float_intrinsic(b: Builder, call: Call, name: Match[str]) -> Value:
    return _float(b, name[1], name[2].split("."), call.arguments)


def _convert(b: Builder, value: Value, source: str, target: str, modifiers: Sequence[str]) -> Value:
    """Convert one scalar between the PTX types `source` and `target`."""
    kind = llvm_type(target)
    rounding = next((name for name in modifiers if name[0] == "r" and name != "relu"), "rn")
    if source[0] in "su" and target[0] in "su":
        if "sat" in modifiers:
            width = types.bits(kind) - (target[0] == "s")
            value = b.intrinsic(
                "smin", b.cast(value, "i128", source[0] == "s"), Value("i128", str(2**width - 1))
            )
            value = b.intrinsic("smax", value, Value("i128", str(-(2**width) if target[0] == "s" else 0)))
        return b.cast(value, kind, source[0] == "s")
    if source[0] in "su":
        value = b.convert("sitofp" if source[0] == "s" else "uitofp", value, "x86_fp80")
    else:
        value = _flush(b, value) if "ftz" in modifiers and source == "f32" else value
        value = widen(b, value, source) if source[0] == "e" else b.convert("fpext", value, "double")
        if rounding.endswith("i"):
            value, rounding = b.intrinsic(_TO_INTEGRAL[rounding[:2]], value), "rn"
        if target[0] in "su":
            return b.to_integer(value, kind, target[0] == "s")
    if "relu" in modifiers:
        value = b.select(b.compare("ugt", value, "zeroinitializer"), value, "zeroinitializer")
    result = b.cast(narrow(b, value, target, rounding, "satfinite" in modifiers), kind)
    result = _flush(b, result) if "ftz" in modifiers and target == "f32" else result
    return _saturate(b, result) if "sat" in modifiers else result


@ptx(
    r"cvt(?:\.(?:r[nzmp]i?|rna|ftz|sat|satfinite|relu))*"
    rf"\.([su]\d+|{_FLOAT}|tf32|e4m3x2|e5m2x2)\.([su]\d+|{_FLOAT}|e4m3x2|e5m2x2)"
)
def _cvt(s: Statement, name: Match[str]) -> None:
    target, source = (kind.removesuffix("x2") for kind in name.groups())
    # Of two scalar sources, the first goes to the upper half.
    values = [element for value in reversed(s.sources()) for element in s.b.elements(value)]
    results = [_convert(s.b, value, source, target, s.modifiers) for value in values]
    s.write(s.operands[0], s.b.aggregate(llvm_type(name[1]), results), signed=target[0] == "s")


_NVVM_TYPES = {"f": "f32", "d": "f64", "h": "f16", "i": "s32", "ui": "u32", "ll": "s64", "ull": "u64"}


@intrinsics(
    r"llvm\.nvvm\.(ff|f|d|u?i|u?ll)2(f|d|h|u?i|u?ll|b?f16(?:x2)?|tf32)((?:\.(?:r[nzmp]|rna|ftz|relu|satfinite))+)"
)
def _conversion(b: Builder, call: Call, name: Match[str]) -> Value:
    source, target = _NVVM_TYPES.get(name[1], "f32"), _NVVM_TYPES.get(name[2], name[2])
    modifiers = name[3][1:].split(".")
    if target[0] in "su":
        modifiers[0] += "i"
    results = [_convert(b, v, source, target.removesuffix("x2"), modifiers) for v in reversed(call.arguments)]
    return b.cast(b.aggregate(llvm_type(target), results), call.type)


@intrinsics(r"llvm\.nvvm\.d2i\.(hi|lo)")
def _half_of_double(b: Builder, call: Call, name: Match[str]) -> Value:
    return b.elements(b.cast(call.arguments[0], "<2 x i32>"))[name[1] == "hi"]


@intrinsics(r"llvm\.nvvm\.lohi\.i2d")
def _double_of_halves(b: Builder, call: Call, name: Match[str]) -> Value:
    return b.cast(b.aggregate("<2 x i32>", call.arguments), "double")


@intrinsics(r"llvm\.nvvm\.mulhi\.(u?)(?:s|i|ll)")
def _mulhi(b: Builder, call: Call, name: Match[str]) -> Value:
    return product(b, call.arguments[0], call.arguments[1], not name[1], "hi")


@intrinsics(r"llvm\.nvvm\.mul24\.(u?)i")
def _mul24(b: Builder, call: Call, name: Match[str]) -> Value:
    return b.op("mul", *(b.cast(b.cast(value, "i24"), "i32", not name[1]) for value in call.arguments))


@intrinsics(r"llvm\.nvvm\.sad\.(u?)i")
def _sad(b: Builder, call: Call, name: Match[str]) -> Value:
    left, right, total = call.arguments
    high, low = (b.intrinsic((name[1] or "s") + which, left, right) for which in ("max", "min"))
    return b.op("add", b.op("sub", high, low), total)


@ptx(rf"mul\.(lo|hi|wide)\.{_INTEGER}")
def _mul(s: Statement, name: Match[str]) -> None:
    left, right = s.sources()
    s.result(product(s.b, left, right, s.signed, name[1]))


@ptx(rf"(add|sub|mad)(c?)(?:\.(lo|hi|wide))?(\.cc)?\.{_INTEGER}")
def _sum(s: Statement, name: Match[str]) -> None:
    b = s.b
    left, right = s.sources()[:2]
    if name[1] == "mad":
        left = product(b, left, right, s.signed, name[3])
        right = s.read(s.operands[3], left.type)
    width, opcode = types.bits(left.type), "sub" if name[1] == "sub" else "add"
    total = b.op(opcode, *(b.cast(value, f"i{2 * width}") for value in (left, right)))
    if name[2]:
        total = b.op(opcode, total, b.cast(b.get("i64", s.carry), total.type))
    if name[4]:
        b.put(b.cast(b.cast(b.op("lshr", total, width), "i1"), "i64"), s.carry)
    s.result(b.cast(total, left.type))


@ptx(rf"(div|rem|min|max)\.{_INTEGER}")
def _signed_or_not(s: Statement, name: Match[str]) -> None:
    operation = ("s" if s.signed else "u") + name[1]
    s.result(
        divide(s.b, operation, *s.sources())
        if name[1] in ("div", "rem")
        else s.b.intrinsic(operation, *s.sources())
    )


@ptx(rf"(and|or|xor)\.(?:pred|{_INTEGER})")
def _logic(s: Statement, name: Match[str]) -> None:
    s.result(s.b.op(name[1], *s.sources()))


@ptx(rf"(not|neg|abs|popc|clz|brev)\.(?:pred|{_INTEGER})")
def _unary(s: Statement, name: Match[str]) -> None:
    b, [value] = s.b, s.sources()
    if name[1] == "not":
        s.result(b.op("xor", value, -1))
    elif name[1] == "neg":
        s.result(b.op("sub", Value(value.type, "0"), value))
    elif name[1] in ("abs", "clz"):
        s.result(b.intrinsic("abs" if name[1] == "abs" else "ctlz", value, Value("i1", "false")))
    else:
        s.result(b.intrinsic("ctpop" if name[1] == "popc" else "bitreverse", value))


@ptx(r"bfind(\.shiftamt)?\.u(32|64)")
def _bfind(s: Statement, name: Match[str]) -> None:
    b, [value] = s.b, s.sources()
    zeros = b.cast(b.intrinsic("ctlz", value, Value("i1", "false")), "i32")
    found = zeros if name[1] else b.op("sub", i32(int(name[2]) - 1), zeros)
    s.result(b.select(b.compare("ne", value, 0), found, -1))


@ptx(rf"(shl|shr)\.{_INTEGER}")
def _shift(s: Statement, name: Match[str]) -> None:
    b, width = s.b, types.bits(s.type)
    value = b.cast(s.read(s.operands[1], s.type), f"i{2 * width}", s.signed)
    count = b.cast(b.intrinsic("umin", s.read(s.operands[2], "i32"), i32(width)), value.type)
    s.result(b.cast(b.op("shl" if name[1] == "shl" else "lshr", value, count), s.type))


@ptx(r"shf\.([lr])\.(wrap|clamp)\.b32")
def _funnel_shift(s: Statement, name: Match[str]) -> None:
    b, (low, high, count) = s.b, s.sources()
    count = b.op("and", count, 31) if name[2] == "wrap" else b.intrinsic("umin", count, i32(32))
    count = b.op("sub", i32(32), count) if name[1] == "l" else count
    both = b.cast(b.aggregate("<2 x i32>", [low, high]), "i64")
    s.result(b.cast(b.op("lshr", both, b.cast(count, "i64")), "i32"))


@ptx(r"bfe\.[su]32")
def _bfe(s: Statement, name: Match[str]) -> None:
    b, (value, *field) = s.b, s.sources()
    start, length = (b.cast(b.intrinsic("umin", b.op("and", v, 255), i32(32)), "i64") for v in field)
    shift = "ashr" if s.signed else "lshr"
    spare = b.op("and", b.op("sub", Value("i64", "64"), length), 63)
    bits = b.op(shift, b.op("shl", b.op(shift, b.cast(value, "i64", s.signed), start), spare), spare)
    s.result(b.cast(b.select(b.compare("ne", length, 0), bits, 0), "i32"))


@ptx(r"lop3\.b32")
def _lop3(s: Statement, name: Match[str]) -> None:
    b, values, table, result = s.b, s.sources()[:3], int(s.operands[4], 0), i32(0)
    for row in range(8):
        if table >> row & 1:
            x, y, z = (v if row >> 2 - i & 1 else b.op("xor", v, -1) for i, v in enumerate(values))
            result = b.op("or", result, b.op("and", b.op("and", x, y), z))
    s.result(result)


def _permute(b: Builder, low: Value, high: Value, selectors: Value) -> Value:
    source = b.cast(b.aggregate("<2 x i32>", [low, high]), "i64")
    picked = []
    for index in range(4):
        selector = b.op("lshr", selectors, 4 * index)
        byte = b.cast(b.op("lshr", source, b.cast(b.op("shl", b.op("and", selector, 7), 3), "i64")), "i8")
        picked.append(b.select(b.compare("eq", b.op("and", selector, 8), 0), byte, b.op("ashr", byte, 7)))
    return b.cast(b.aggregate("<4 x i8>", picked), "i32")


@ptx(r"prmt\.b32")
def _prmt(s: Statement, name: Match[str]) -> None:
    s.result(_permute(s.b, *s.sources()))


@intrinsics(r"llvm\.nvvm\.prmt")
def _prmt_intrinsic(b: Builder, call: Call, name: Match[str]) -> Value:
    return _permute(b, *call.arguments)


@ptx(rf"mov\.(?:pred|{_INTEGER}|{_FLOAT})|cvta(?:\.to)?\.(?:global|shared(?:::cta)?)\.u(?:32|64)")
def _mov(s: Statement, name: Match[str]) -> None:
    s.result(*s.sources())


@ptx(rf"selp\.(?:{_INTEGER}|f32|f64)")
def _selp(s: Statement, name: Match[str]) -> None:
    yes, no, condition = s.operands[1:]
    s.result(s.b.select(s.read(condition, "i1"), s.read(yes, s.type), s.read(no, s.type)))


@ptx(
    rf"setp\.((?:eq|ne|lt|le|gt|ge)u?|lo|ls|hi|hs|num|nan)(?:\.(and|or|xor))?(\.ftz)?\.(?:{_INTEGER}|b?f16|f32|f64)"
)
def _setp(s: Statement, name: Match[str]) -> None:
    b, test = s.b, name[1]
    left, right = (s.read(operand, s.type) for operand in s.operands[1:3])
    if types.is_float(s.type):
        predicate = {"num": "ord", "nan": "uno"}.get(test) or ("u" if test.endswith("u") else "o") + test[:2]
        left, right = (_flush(b, left), _flush(b, right)) if name[3] else (left, right)
    else:
        unsigned = {"eq": "eq", "ne": "ne", "lo": "ult", "ls": "ule", "hi": "ugt", "hs": "uge"}
        predicate = unsigned.get(test) or ("s" if s.signed else "u") + test
    holds = b.compare(predicate, left, right)
    results = [holds, b.op("xor", holds, "true")]
    s.result(*(b.op(name[2], value, s.read(s.operands[3], "i1")) if name[2] else value for value in results))


@intrinsics(r"__nvvm_reflect|llvm\.nvvm\.reflect")
def _reflect(b: Builder, call: Call, name: Match[str]) -> Value:
    """Answer libdevice's questions about the compiler's settings."""
    answers = {
        "__CUDA_FTZ": b.unit.flags.get("nvvm-reflect-ftz", 0),
        "__CUDA_PREC_SQRT": 0,
        "__CUDA_ARCH": 800,
    }
    question = b.unit.constants.get(call.arguments[0].text, Value("", "")).text[2:-4]
    if question not in answers:
        raise UnsupportedError(f"unknown instruction: __nvvm_reflect of {question or call.arguments[0].text}")
    return i32(answers[question])
