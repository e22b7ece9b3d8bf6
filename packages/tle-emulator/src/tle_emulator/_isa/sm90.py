"""What NVIDIA's Hopper adds: tensor copies, the proxy fence, stmatrix and wgmma."""

from re import Match

from .._llvm import memory, types
from .._llvm.builder import Builder, i32
from .._llvm.memory import Address
from .._llvm.results import Asynchronous
from .._llvm.syntax import Call, Value
from . import InstructionSet, Intrinsic, Table, cluster, generic, mbarrier, sm80, tensor_map
from .generic import Format
from .ptx import Instruction, Statement, members, translator
from .sm80 import MATRIX_INPUT, Channel, check_fragment, fragment, vote, write_fragment

ptx: Table[Instruction] = Table(cluster.ptx, mbarrier.hopper, sm80.ptx)
intrinsics: Table[Intrinsic] = Table(cluster.intrinsics, sm80.intrinsics)
_WGMMA = Asynchronous(
    marker="// tle.ready",
    starts=r"wgmma\.mma_async",
    passes=r"(?:wgmma\.(?:wait_group|commit_group|fence)[^;]*;?\s*)*",
)
INSTRUCTIONS = InstructionSet(intrinsics, translator(ptx), asynchronous=_WGMMA)

_STORES = ("", "add", "min", "max", "and", "or", "xor")  # as in `sm90.cpp`
_SHARED = r"shared::(?:cta|cluster)"

intrinsics(r"llvm\.nvvm\.(wgmma\.fence\.sync\.aligned|prefetch\.tensormap\..*)")(generic.nothing)


def _elect(b: Builder, mask: Value) -> list[Value]:
    leader = b.intrinsic("cttz", vote(b, "ballot", mask, Value("i1", "true")), Value("i1", "false"))
    return [leader, b.compare("eq", leader, b.runtime("i32", "lane_id"))]


@intrinsics(r"llvm\.nvvm\.elect\.sync")
def _elect_intrinsic(b: Builder, call: Call, name: Match[str]) -> Value:
    return b.aggregate(call.type, _elect(b, call.arguments[0]))


@ptx(r"elect\.sync")
def _elect_instruction(s: Statement, name: Match[str]) -> None:
    s.result(*_elect(s.b, s.read(s.operands[1], "i32")))


def _stmatrix(b: Builder, address: Value, registers: list[Value], transposed: bool) -> None:
    b.runtime(
        "void", "stmatrix", b.collective_site(), address, len(registers), transposed, b.spill(registers)
    )


@intrinsics(r"llvm\.nvvm\.stmatrix\.sync\.aligned\.m8n8\.x([124])(\.trans)?\.b16(?:\.p3)?")
def _stmatrix_intrinsic(b: Builder, call: Call, name: Match[str]) -> None:
    pointer, *registers = call.arguments
    _stmatrix(b, b.cast(pointer, "i32"), registers, bool(name[2]))


@ptx(r"stmatrix\.sync\.aligned\.m8n8\.x([124])(\.trans)?\.shared(?:::cta)?\.b16")
def _stmatrix_instruction(s: Statement, name: Match[str]) -> None:
    registers = [s.read(register, "i32") for register in members(s.operands[1])]
    _stmatrix(s.b, s.shared(s.operands[0]), registers, bool(name[2]))


@intrinsics(r"llvm\.nvvm\.fence\.proxy\.async(?:\.shared_(?:cta|cluster))?")
def _proxy_fence_intrinsic(b: Builder, call: Call, name: Match[str]) -> None:
    b.runtime("void", "proxy_fence", b.site())


@ptx(rf"fence\.proxy\.async(?:\.{_SHARED})?")
def _proxy_fence_instruction(s: Statement, name: Match[str]) -> None:
    s.b.runtime("void", "proxy_fence", s.b.site())


def _box(s: Statement, operand: str, rank: int) -> list[Value]:
    descriptor, origin = members(operand)
    coordinates = [s.read(coordinate, "i32") for coordinate in members(origin)]
    if len(coordinates) != rank:
        raise ValueError(origin)
    return [s.number(descriptor), i32(rank), s.b.spill(coordinates)]


@ptx(
    rf"cp\.async\.bulk\.tensor\.([1-5])d\.{_SHARED}\.global(?:\.tile)?"
    r"\.mbarrier::complete_tx::bytes(?:\.L2::cache_hint)?"
)
def _tensor_load(s: Statement, name: Match[str]) -> None:
    target, box, barrier = s.operands[:3]
    s.b.engine = "TMA load"
    s.b.runtime(
        "void", "tensor_load", s.b.site(), s.shared(target), *_box(s, box, int(name[1])), s.shared(barrier)
    )


@ptx(
    rf"cp(?:\.reduce)?\.async\.bulk\.tensor\.([1-5])d\.global\.{_SHARED}(?:\.(add|min|max|and|or|xor))?"
    r"(?:\.tile)?\.bulk_group(?:\.L2::cache_hint)?"
)
def _tensor_store(s: Statement, name: Match[str]) -> None:
    box, source = s.operands[:2]
    s.b.engine = "TMA store"
    store = _STORES.index(name[2] or "")
    s.b.runtime("void", "tensor_store", s.b.site(), s.shared(source), *_box(s, box, int(name[1])), store)


@intrinsics(r"llvm\.nvvm\.cp\.async\.bulk\.(?:commit\.group|wait\.group(?:\.read)?)")
def _bulk_group_intrinsic(b: Builder, call: Call, name: Match[str]) -> None:
    b.runtime("void", "drain" if call.arguments else "commit", Channel.COPIES_OUT, *call.arguments)


@ptx(r"cp\.async\.bulk\.(?:commit_group|wait_group(?:\.read)?)")
def _bulk_group_instruction(s: Statement, name: Match[str]) -> None:
    count = [s.read(operand, "i32") for operand in s.operands]
    s.b.runtime("void", "drain" if count else "commit", Channel.COPIES_OUT, *count)


@ptx(
    rf"tensormap\.replace\.tile\.({'|'.join(tensor_map.FIELDS)})(?:\.shared::cta|\.global)?\.b1024\.b(?:32|64)"
)
def _tensor_map_replace(s: Statement, name: Match[str]) -> None:
    place, *axis, value = s.operands
    size, at = types.size(s.type), s.address(place)
    offset = tensor_map.FIELDS[name[1]] + (int(axis[0], 0) * size if axis else 0)
    field = Address(s.b.op("add", at.number, offset), at.space)
    memory.store(s.b, s.b.site(), field, [s.read(value, s.type)], size)


@ptx(r"tensormap\.cp_fenceproxy\.global\.shared::cta\.tensormap::generic\.release\.\w+\.sync\.aligned")
def _tensor_map_publish(s: Statement, name: Match[str]) -> None:
    target, source, _ = s.operands
    s.b.runtime("void", "tensor_map_publish", s.b.collective_site(), s.number(target), s.shared(source))


@ptx(
    r"wgmma\.mma_async\.sync\.aligned\.m64n(\d+)k(8|16|32)(\.satfinite)?"
    rf"\.(f16|f32|s32)\.{MATRIX_INPUT}\.{MATRIX_INPUT}"
)
def _wgmma(s: Statement, name: Match[str]) -> None:
    b, n, k = s.b, int(name[1]), int(name[2])
    c_registers, a, b_descriptor, keep_c, *options = s.operands
    c, kinds = fragment(s, c_registers, name[4], "c")
    check_fragment(kinds, 16 * n, name[4])
    if n > 256 or n % 8:
        raise ValueError(n)
    if a.startswith("{"):
        area, a_kinds = fragment(s, a, name[5], "a")
        check_fragment(a_kinds, 16 * k, name[5])
        a_operand = [area, Value("i64", "0")]
    else:
        a_operand = [Value("ptr", "null"), s.read(a, "i64")]
    numbers = [int(option, 0) for option in options]
    sign = numbers[0] * numbers[1] if numbers else 1
    transposed = [0, 0, *numbers[2:]][-2:]
    shape = [n, k, Format[name[5]], Format[name[6]], Format[name[4]], bool(name[3])]
    operands = [*a_operand, s.read(b_descriptor, "i64"), c, s.read(keep_c, "i1")]
    b.engine = "wgmma"
    b.runtime("void", "wgmma", b.collective_site(), *shape, *operands, sign, *transposed)
    write_fragment(s, c, kinds)


@intrinsics(r"llvm\.nvvm\.wgmma\.commit_group\.sync\.aligned")
def _wgmma_commit(b: Builder, call: Call, name: Match[str]) -> None:
    b.runtime("void", "wgmma_commit")


@ptx(r"wgmma\.commit_group\.sync\.aligned")
def _wgmma_commit_instruction(s: Statement, name: Match[str]) -> None:
    s.b.runtime("void", "wgmma_commit")


@ptx(r"wgmma\.fence\.sync\.aligned")
def _wgmma_fence(s: Statement, name: Match[str]) -> None:
    """It orders accesses to registers, and a product is computed here as soon as it starts."""


@ptx(r"wgmma\.wait_group\.sync\.aligned")
def _wgmma_wait(s: Statement, name: Match[str]) -> None:
    s.b.runtime("void", "wgmma_wait", s.b.collective_site(), s.read(s.operands[0], "i32"))
