"""What NVIDIA's Blackwell adds: tensor memory, and the tensor cores that work in it."""

from re import Match

from .._llvm import types
from .._llvm.builder import Builder, Use, i32
from .._llvm.syntax import Call, Value
from . import InstructionSet, Intrinsic, Table, generic, sm90
from .ptx import Instruction, Statement, members, translator

ptx: Table[Instruction] = Table(sm90.ptx)
intrinsics: Table[Intrinsic] = Table(sm90.intrinsics)
INSTRUCTIONS = InstructionSet(intrinsics, translator(ptx))

# As in `sm100.cpp`.
_SHAPES = ("32x32b", "16x32bx2", "16x64b", "16x128b", "16x256b")
_KINDS = ("f16", "tf32", "f8f6f4", "i8")

_SHAPE = f"({'|'.join(_SHAPES)})"
_USES = {"ld": Use.READ, "st": Use.WRITE}
_BY_ONE_WARP = r"\.cta_group::1\.sync\.aligned"

intrinsics(r"llvm\.nvvm\.tcgen05\.fence\.(before|after)\.thread\.sync")(generic.nothing)


@intrinsics(r"llvm\.nvvm\.ldmatrix\.sync\.aligned\.m16n16\.x([12])\.trans\.b8(?:\.p3)?")
def _ldmatrix_of_bytes(b: Builder, call: Call, name: Match[str]) -> Value:
    count, registers = int(name[1]), b.scratch(16)
    b.runtime(
        "void", "byte_matrix", b.collective_site(), b.cast(call.arguments[0], "i32"), count, True, registers
    )
    return b.aggregate(call.type, b.unspill(registers, ["i32"] * 2 * count))


@intrinsics(r"llvm\.nvvm\.stmatrix\.sync\.aligned\.m16n8\.x[124]\.trans\.b8(?:\.p3)?")
def _stmatrix_of_bytes(b: Builder, call: Call, name: Match[str]) -> None:
    pointer, *registers = call.arguments
    address = b.cast(pointer, "i32")
    b.runtime("void", "byte_matrix", b.collective_site(), address, len(registers), False, b.spill(registers))


@ptx(r"tcgen05\.fence::(before|after)_thread_sync")
def _fence(s: Statement, name: Match[str]) -> None:
    """These only keep the assembler from moving instructions."""


@intrinsics(r"llvm\.nvvm\.tcgen05\.(alloc|dealloc)(?:\.shared)?\.cg1(?:\.p[03])?")
def _allocation_intrinsic(b: Builder, call: Call, name: Match[str]) -> None:
    pointer, columns, *_ = call.arguments
    b.runtime("void", f"tcgen05_{name[1]}", b.collective_site(), b.cast(pointer, "i32"), columns)


@ptx(rf"tcgen05\.(alloc|dealloc){_BY_ONE_WARP}(?:\.shared::cta)?\.b32")
def _allocation_instruction(s: Statement, name: Match[str]) -> None:
    address, columns = s.shared(s.operands[0]), s.read(s.operands[1], "i32")
    s.b.runtime("void", f"tcgen05_{name[1]}", s.b.collective_site(), address, columns)


@intrinsics(r"llvm\.nvvm\.tcgen05\.relinq\.alloc\.permit\.cg1")
def _relinquish_intrinsic(b: Builder, call: Call, name: Match[str]) -> None:
    b.runtime("void", "tcgen05_relinquish", b.collective_site())


@ptx(rf"tcgen05\.relinquish_alloc_permit{_BY_ONE_WARP}")
def _relinquish_instruction(s: Statement, name: Match[str]) -> None:
    s.b.runtime("void", "tcgen05_relinquish", s.b.collective_site())


@intrinsics(r"llvm\.nvvm\.tcgen05\.wait\.(ld|st)")
def _wait_intrinsic(b: Builder, call: Call, name: Match[str]) -> None:
    b.runtime("void", "tcgen05_wait", b.collective_site(), _USES[name[1]])


@ptx(r"tcgen05\.wait::(ld|st)\.sync\.aligned")
def _wait_instruction(s: Statement, name: Match[str]) -> None:
    s.b.runtime("void", "tcgen05_wait", s.b.collective_site(), _USES[name[1]])


def _move(
    b: Builder, name: Match[str], halves: Value, address: Value, split: list[Value], count: int, area: Value
) -> None:
    form = [_USES[name[1]], _SHAPES.index(name[2])]
    offset = b.cast(split[0], "i32") if split else i32(0)
    b.runtime("void", "tcgen05_move", b.collective_site(), *form, halves, address, offset, count, area)


@intrinsics(rf"llvm\.nvvm\.tcgen05\.(ld)\.{_SHAPE}\.x\d+")
def _load_intrinsic(b: Builder, call: Call, name: Match[str]) -> Value:
    pointer, *split, halves = call.arguments
    size = types.size(call.type)
    area = b.scratch(size)
    _move(b, name, halves, b.cast(pointer, "i32"), split, size // 4, area)
    return b.get(call.type, area)


@intrinsics(rf"llvm\.nvvm\.tcgen05\.(st)\.{_SHAPE}\.x\d+")
def _store_intrinsic(b: Builder, call: Call, name: Match[str]) -> None:
    pointer, *split, data, halves = call.arguments
    _move(b, name, halves, b.cast(pointer, "i32"), split, types.size(data.type) // 4, b.spill([data]))


@ptx(rf"tcgen05\.(ld)\.sync\.aligned\.{_SHAPE}\.x\d+(\.pack::16b)?\.b32")
def _load_instruction(s: Statement, name: Match[str]) -> None:
    data, address, *split = s.operands
    registers, offsets = members(data), [s.read(operand, "i32") for operand in split]
    area = s.b.scratch(4 * len(registers))
    _move(s.b, name, i32(bool(name[3])), s.shared(address), offsets, len(registers), area)
    for register, value in zip(registers, s.b.unspill(area, ["i32"] * len(registers)), strict=True):
        s.write(register, value)


@ptx(rf"tcgen05\.(st)\.sync\.aligned\.{_SHAPE}\.x\d+(\.unpack::16b)?\.b32")
def _store_instruction(s: Statement, name: Match[str]) -> None:
    address, *split, data = s.operands
    values, offsets = ([s.read(operand, "i32") for operand in part] for part in (members(data), split))
    _move(s.b, name, i32(bool(name[3])), s.shared(address), offsets, len(values), s.b.spill(values))


@ptx(rf"tcgen05\.mma\.cta_group::1\.kind::({'|'.join(_KINDS)})")
def _mma(s: Statement, name: Match[str]) -> None:
    d, a, b, descriptor, keep_d = s.operands
    in_tensor_memory = a.startswith("[")
    factors = [s.number(a), i32(in_tensor_memory), s.read(b, "i64")]
    options = [s.read(descriptor, "i32"), s.read(keep_d, "i1")]
    s.b.runtime("void", "tcgen05_mma", s.b.site(), _KINDS.index(name[1]), s.shared(d), *factors, *options)


@ptx(r"tcgen05\.commit\.cta_group::1\.mbarrier::arrive::one(?:\.shared::cluster)?\.b64")
def _commit(s: Statement, name: Match[str]) -> None:
    s.b.runtime("void", "tcgen05_commit", s.b.site(), s.shared(s.operands[0]))


@intrinsics(r"llvm\.nvvm\.redux\.sync\.f(min|max)(\.abs)?(\.NaN)?")
def _redux_float(b: Builder, call: Call, name: Match[str]) -> Value:
    """Reduces integers that are ordered as the floats are. Both ends of their range stand for NaN."""

    def mirrored(bits: Value) -> Value:
        return b.op("xor", bits, b.op("lshr", b.op("ashr", bits, 31), 1))

    value, mask = call.arguments
    value = b.intrinsic("fabs", value) if name[2] else value
    nan = i32(2**31 - 1 if (name[1] == "max") == bool(name[3]) else -(2**31))
    key = b.select(b.compare("uno", value, value), nan, mirrored(b.cast(value, "i32")))
    integers = f"llvm.nvvm.redux.sync.{name[1]}"
    reduced = INSTRUCTIONS.emit(b, call._replace(callee=integers, type="i32", arguments=[key, mask]))
    assert reduced is not None
    return b.cast(mirrored(reduced), "float")
