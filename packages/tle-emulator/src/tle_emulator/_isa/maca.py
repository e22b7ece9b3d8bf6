"""MetaX's MACA, as far as public compilers show it. Nothing here was compared with its hardware."""

from re import Match

from .._errors import UnsupportedError
from .._llvm.builder import Builder, i32
from .._llvm.syntax import Call, Value
from . import InstructionSet, Intrinsic, Table, generic
from .generic import Format

intrinsics: Table[Intrinsic] = Table(generic.intrinsics)

_NOT_EQUAL = "33"
#: The operands' format and the depth of each matrix instruction. That of bfloat16 is not in its name.
_MATRICES = {
    "f32.16x16x16f16": ("f16", 16),
    "f32.16x16x2bf16": ("bf16", 16),
    "f32.16x16x4f32": ("f32", 4),
    "i32.16x16x16i8": ("s8", 16),
}

INSTRUCTIONS = InstructionSet(intrinsics, generic.no_assembly)

intrinsics(r"mc_math_func_rsqrtf?")(generic.reciprocal_root)
intrinsics(r"mc_math_func_umul(64)?hi")(generic.unsigned_high_product)
intrinsics(r"llvm\.mxc\.assertfail")(generic.failed_assertion)


@intrinsics(r"llvm\.mxc\.thread\.id\.x")
def _thread_id(b: Builder, call: Call, name: Match[str]) -> Value:
    return b.runtime("i32", "thread_id")


@intrinsics(r"llvm\.mxc\.block\.id\.([xyz])")
def _block_id(b: Builder, call: Call, name: Match[str]) -> Value:
    return b.runtime("i32", "program_id", "xyz".index(name[1]))


@intrinsics(r"llvm\.mxc\.dispatch\.ptr")
def _dispatch_packet(b: Builder, call: Call, name: Match[str]) -> Value:
    """From byte 4 on: the block's size as three u16, padding, and the grid's size in threads as three u32."""
    threads, one = b.runtime("i32", "thread_count"), i32(1)
    grid = [b.runtime("i32", "program_count", axis) for axis in range(3)]
    words = [i32(0), b.op("or", threads, 1 << 16), one, b.op("mul", grid[0], threads), *grid[1:]]
    packet = b.variable("[6 x i32]")
    for index, word in enumerate(words):
        b.put(word, b.offset(packet, 4 * index))
    return packet


@intrinsics(r"llvm\.mxc\.barrier")
def _barrier(b: Builder, call: Call, name: Match[str]) -> None:
    b.runtime("void", "barrier", b.collective_site(), 0, 0, True, True)


@intrinsics(r"llvm\.mxc\.barrier\.warp")
def _warp_barrier(b: Builder, call: Call, name: Match[str]) -> None:
    b.runtime("void", "warp_barrier", b.collective_site(), Value("i64", "0"))


@intrinsics(r"llvm\.mxc\.bsm\.bpermute")
def _permute(b: Builder, call: Call, name: Match[str]) -> Value:
    address, value = call.arguments
    lane = b.op("lshr", address, 2)
    return b.cast(b.runtime("i64", "read_lane", b.collective_site(), b.cast(value, "i64"), lane), "i32")


@intrinsics(r"llvm\.mxc\.icmp\.i64\.i32")
def _ballot(b: Builder, call: Call, name: Match[str]) -> Value:
    left, right, predicate = call.arguments
    if predicate.text != _NOT_EQUAL:
        raise UnsupportedError(f"unknown instruction: {call.callee} with the predicate {predicate.text}")
    return b.runtime("i64", "ballot", b.collective_site(), b.compare("ne", left, right), Value("i64", "0"))


@intrinsics(rf"llvm\.mxc\.mma\.({'|'.join(_MATRICES)})")
def _mma(b: Builder, call: Call, name: Match[str]) -> Value:
    """The lanes hold the matrices as for AMD's MFMA, which is known of float16 and inferred of the rest."""
    operands, depth = _MATRICES[name[1]]
    formats = [Format[operands], Format[operands], Format["s32" if operands == "s8" else "f32"]]
    areas = [b.spill([value], role) for value, role in zip(call.arguments, "abc", strict=True)]
    b.runtime("void", "mfma", b.collective_site(), 16, depth, 1, *formats, 0, 0, *areas)
    return b.get(call.type, areas[2])


@intrinsics(rf"mc_math_func_((?:{generic.C_LIBRARY})f?)")
def _math(b: Builder, call: Call, name: Match[str]) -> Value:
    return b.call(call.type, name[1], *call.arguments)


@intrinsics(r"llvm\.mxc\.vprintf")
def _print(b: Builder, call: Call, name: Match[str]) -> Value:
    return generic.printf(b, *call.arguments)
