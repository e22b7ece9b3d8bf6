"""Intel Xe with 16-lane sub-groups, through OpenCL's built-in functions. No hardware was compared with it."""

from re import Match

from .._errors import UnsupportedError
from .._llvm import types
from .._llvm.builder import Builder, i32
from .._llvm.syntax import Call, Value
from . import InstructionSet, Intrinsic, Table, generic
from .generic import Format

intrinsics: Table[Intrinsic] = Table(generic.intrinsics)

_FORMATS = {"f16": Format["f16"], "bf16": Format["bf16"], "i8": Format["s8"], "u8": Format["u8"]}

INSTRUCTIONS = InstructionSet(intrinsics, generic.no_assembly)

intrinsics(r"_Z5rsqrt[fd]")(generic.reciprocal_root)
intrinsics(r"_Z6mul_hi(jj|mm)")(generic.unsigned_high_product)
intrinsics(r"__assert_fail")(generic.failed_assertion)


@intrinsics(r"_Z12get_local_idj")
def _local_id(b: Builder, call: Call, name: Match[str]) -> Value:
    along_x = b.compare("eq", call.arguments[0], 0)
    return b.cast(b.select(along_x, b.runtime("i32", "thread_id"), 0), call.type)


@intrinsics(r"_Z16get_sub_group_idv")
def _sub_group_id(b: Builder, call: Call, name: Match[str]) -> Value:
    return b.op("udiv", b.runtime("i32", "thread_id"), 16)


@intrinsics(r"_Z12get_group_idj|_Z14get_(num)_groupsj")
def _grid(b: Builder, call: Call, name: Match[str]) -> Value:
    (axis,) = call.arguments
    if axis.text not in ("0", "1", "2"):
        raise UnsupportedError(f"unknown instruction: {call.callee} of the axis {axis.text}")
    return b.cast(b.runtime("i32", "program_count" if name[1] else "program_id", axis), call.type)


@intrinsics(r"_Z7barrierj|_Z17(sub_group_)barrierj")
def _barrier(b: Builder, call: Call, name: Match[str]) -> None:
    if call.arguments[0].text not in ("1", "3"):
        raise UnsupportedError(f"unknown instruction: {call.callee} that does not order local memory")
    if name[1]:
        b.runtime("void", "warp_barrier", b.collective_site(), Value("i64", "65535"))
    else:
        b.runtime("void", "barrier", b.collective_site(), 0, 0, True, True)


@intrinsics(r"_Z17sub_group_shuffleij")
def _shuffle(b: Builder, call: Call, name: Match[str]) -> Value:
    return b.runtime("i32", "xe_shuffle", b.collective_site(), *call.arguments)


@intrinsics(r"_Z25sub_group_broadcast_firsti")
def _broadcast_first(b: Builder, call: Call, name: Match[str]) -> Value:
    value = b.cast(call.arguments[0], "i64")
    return b.cast(b.runtime("i64", "read_first_lane", b.collective_site(), value), "i32")


@intrinsics(r"llvm\.genx\.GenISA\.LSC2DBlockRead\.(v\d+)?i(8|16|32)")
def _block_read(b: Builder, call: Call, name: Match[str]) -> Value:
    *operands, _cache = call.arguments
    if not all(value.text.isdigit() or value.text in ("true", "false") for value in operands[6:]):
        raise UnsupportedError(f"unknown instruction: {call.callee} with a tile that is not constant")
    size = types.size(call.type)
    area = b.scratch(size)
    b.runtime("void", "xe_block_read", b.collective_site(), *operands, area, size)
    return b.get(call.type, area)


@intrinsics(
    r"_Z\d+intel_sub_group_(?:(b?f16)_\1_matrix_mad_k16|([iu]8)_([iu]8)_matrix_mad_k32)(?:Dv[248]_)?[st].*"
)
def _dpas(b: Builder, call: Call, name: Match[str]) -> Value:
    rows, element = types.shape(call.type)
    sizes = [types.size(value.type) for value in call.arguments]
    if element != ("float" if name[1] else "i32") or sizes != [2 * rows, 32, 4 * rows]:
        raise UnsupportedError(f"unknown instruction: {call.callee} on operands of {sizes} bytes")
    formats = [
        _FORMATS[name[1] or name[2]],
        _FORMATS[name[1] or name[3]],
        Format["f32" if name[1] else "s32"],
    ]
    areas = [b.spill([value], role) for value, role in zip(call.arguments, "abc", strict=True)]
    b.runtime("void", "xe_dpas", b.collective_site(), rows, *formats, *areas)
    return b.get(call.type, areas[2])


@intrinsics(rf"_Z\d+({generic.C_LIBRARY})(?:(f)+|d+)i?")
def _math(b: Builder, call: Call, name: Match[str]) -> Value:
    return b.call(call.type, name[1] + (name[2] or ""), *call.arguments)


@intrinsics(r"printf")
def _print(b: Builder, call: Call, name: Match[str]) -> Value:
    generic.printf(b, *call.arguments)
    return i32(0)
