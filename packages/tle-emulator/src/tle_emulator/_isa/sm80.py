"""NVIDIA's Ampere: memory, barriers, warp collectives, cp.async and mma."""

from enum import IntEnum
from re import Match

from .._llvm import memory, types
from .._llvm.builder import Builder, Use, i32
from .._llvm.ordering import ordering_of
from .._llvm.syntax import Call, Value
from . import InstructionSet, Intrinsic, Table, generic, mbarrier, nvidia_math
from .generic import Format
from .ptx import Instruction, Statement, llvm_type, members, special_register, translator

ptx: Table[Instruction] = Table(nvidia_math.ptx, mbarrier.ampere)
intrinsics: Table[Intrinsic] = Table(generic.intrinsics, nvidia_math.intrinsics, mbarrier.intrinsics)
INSTRUCTIONS = InstructionSet(intrinsics, translator(ptx))

# As in `machine.h` and `sm80.cpp`.
Channel = IntEnum("Channel", "COPIES_IN COPIES_OUT", start=0)
_SHUFFLES = ("up", "down", "bfly", "idx")
_REDUCTIONS = ("add", "min", "max", "umin", "umax", "and", "or", "xor")

_QUALIFIERS = (
    r"(?:\.(?:global|shared(?:::cta|::cluster)?|weak|volatile|relaxed|acquire|release|acq_rel"
    r"|cta|cluster|gpu|sys|ca|cg|cs|lu|cv|wb|wt|nc|L[12]::\w+|noftz|v[248]))*"
)
_DATA = r"\.(?:[bsu](?:8|16|32|64)|b?f16(?:x2)?|f32|f64)"

intrinsics(r"llvm\.nvvm\.(membar\.\w+|fence\..*|nanosleep|setmaxnreg\..*|griddepcontrol\..*)")(
    generic.nothing
)
intrinsics(r"__assertfail")(generic.failed_assertion)


@ptx(r"membar\.\w+|fence\..*|nanosleep\.u32|prefetch\..*|setmaxnreg\..*|griddepcontrol\..*")
def _no_effect(s: Statement, name: Match[str]) -> None:
    """Memory is sequentially consistent here, and there are no caches."""


@ptx(r"createpolicy\..*")
def _cache_policy(s: Statement, name: Match[str]) -> None:
    s.result(i32(0))


@ptx(r"trap")
def _trap(s: Statement, name: Match[str]) -> None:
    s.b.runtime("void", "trap", s.b.site())


@intrinsics(r"llvm\.nvvm\.read\.ptx\.sreg\.(.*)")
def _special_register(b: Builder, call: Call, name: Match[str]) -> Value:
    return special_register(b, name[1])


@intrinsics(r"vprintf")
def _print(b: Builder, call: Call, name: Match[str]) -> Value:
    return b.runtime("i32", "vprintf", b.site(), *call.arguments)


def _note_semantics(s: Statement) -> None:
    s.b.narrow = "cta" in s.modifiers
    s.b.ordering |= ordering_of(s.modifiers)


def _is_atomic(s: Statement) -> bool:
    return not {"relaxed", "acquire", "release"}.isdisjoint(s.modifiers)


@ptx(rf"ld{_QUALIFIERS}{_DATA}")
def _ld(s: Statement, name: Match[str]) -> None:
    _note_semantics(s)
    targets = members(s.operands[0])
    kinds, use = [s.type] * len(targets), Use.ATOMIC_READ if _is_atomic(s) else Use.READ
    values = memory.load(
        s.b, s.b.site(), s.address(s.operands[1]), kinds, types.size(s.type) * len(kinds), use
    )
    for target, value in zip(targets, values, strict=True):
        s.write(target, value, s.signed)


@ptx(rf"st{_QUALIFIERS}{_DATA}")
def _st(s: Statement, name: Match[str]) -> None:
    _note_semantics(s)
    values = [s.read(source, s.type) for source in members(s.operands[1])]
    use = Use.ATOMIC_WRITE if _is_atomic(s) else Use.WRITE
    memory.store(s.b, s.b.site(), s.address(s.operands[0]), values, types.size(s.type) * len(values), use)


@ptx(rf"(atom|red){_QUALIFIERS}\.(add|and|or|xor|min|max|exch|cas|inc|dec){_QUALIFIERS}{_DATA}")
def _atom(s: Statement, name: Match[str]) -> None:
    b = s.b
    _note_semantics(s)
    address, data, *rest = s.operands[name[1] == "atom" :]
    values = [s.read(source, s.type) for source in members(data)]
    operation = {"exch": "xchg", "inc": "uinc_wrap", "dec": "udec_wrap"}.get(name[2], name[2])
    if "f" in s.types[-1]:
        operation = f"f{operation}"
    elif operation in ("min", "max") and not s.signed:
        operation = f"u{operation}"

    def change(index: int, old: Value) -> Value:
        if operation == "cas":
            return b.select(b.compare("eq", old, values[0]), s.read(rest[0], s.type), old)
        return memory.combine(b, operation, old, values[index])

    old = memory.atomic(b, b.site(), s.address(address), [s.type] * len(values), change, operation)
    if name[1] == "atom":
        for target, value in zip(members(s.operands[0]), old, strict=True):
            s.write(target, value)


@ptx(r"cp\.async\.c[ag]\.shared(?:::cta)?\.global(?:\.L2::\w+)*")
def _cp_async(s: Statement, name: Match[str]) -> None:
    target, source, size, *rest = s.operands[: len(s.operands) - ("L2::cache_hint" in s.modifiers)]
    if int(size, 0) not in (4, 8, 16):
        raise ValueError(size)
    sizes = [s.read(operand, "i32") for operand in (size, rest[0] if rest else size)]
    s.b.engine = "cp.async"
    s.b.runtime("void", "cp_async", s.b.site(), s.shared(target), s.number(source), *sizes)


def _copy_group(b: Builder, action: str, count: list[Value]) -> None:
    if not action.startswith("wait") or action.endswith("all"):
        b.runtime("void", "commit", Channel.COPIES_IN)
    if action.startswith("wait"):
        b.runtime("void", "drain", Channel.COPIES_IN, *(count or [i32(0)]))


@intrinsics(r"llvm\.nvvm\.cp\.async\.(commit\.group|wait\.group|wait\.all)")
def _copy_group_intrinsic(b: Builder, call: Call, name: Match[str]) -> None:
    _copy_group(b, name[1], call.arguments)


@ptx(r"cp\.async\.(commit_group|wait_group|wait_all)")
def _copy_group_instruction(s: Statement, name: Match[str]) -> None:
    _copy_group(s.b, name[1], [s.read(operand, "i32") for operand in s.operands])


def _barrier(b: Builder, operands: list[Value], aligned: bool, blocks: bool) -> None:
    number, threads = [*operands, i32(0), i32(0)][:2]
    b.runtime("void", "barrier", b.collective_site(), number, threads, aligned and len(operands) < 2, blocks)


@intrinsics(r"llvm\.nvvm\.(?:barrier0|barrier\.cta\.(sync|arrive)(\.aligned)?\.(?:all|count))")
def _barrier_intrinsic(b: Builder, call: Call, name: Match[str]) -> None:
    _barrier(b, call.arguments, not name[1] or bool(name[2]), name[1] != "arrive")


@ptx(r"(bar|barrier)(?:\.cta)?\.(sync|arrive)(\.aligned)?")
def _barrier_instruction(s: Statement, name: Match[str]) -> None:
    _barrier(
        s.b,
        [s.read(operand, "i32") for operand in s.operands],
        name[1] == "bar" or bool(name[3]),
        name[2] == "sync",
    )


@intrinsics(r"llvm\.nvvm\.bar\.warp\.sync")
def _warp_barrier_intrinsic(b: Builder, call: Call, name: Match[str]) -> None:
    b.runtime("void", "warp_barrier", b.collective_site(), b.cast(call.arguments[0], "i64"))


@ptx(r"bar\.warp\.sync")
def _warp_barrier_instruction(s: Statement, name: Match[str]) -> None:
    s.b.runtime("void", "warp_barrier", s.b.collective_site(), s.read(s.operands[0], "i64"))


def _shuffle(b: Builder, mode: str, value: Value, lane: Value, clamp: Value, mask: Value) -> list[Value]:
    both = b.runtime(
        "i64", "shfl", b.collective_site(), _SHUFFLES.index(mode), b.cast(value, "i32"), lane, clamp, mask
    )
    return [b.cast(both, value.type), b.cast(b.op("lshr", both, 32), "i1")]


@intrinsics(r"llvm\.nvvm\.shfl\.sync\.(up|down|bfly|idx)\.[if]32p?")
def _shuffle_intrinsic(b: Builder, call: Call, name: Match[str]) -> Value:
    mask, value, lane, clamp = call.arguments
    return b.aggregate(call.type, _shuffle(b, name[1], value, lane, clamp, mask))


@ptx(r"shfl\.sync\.(up|down|bfly|idx)\.b32")
def _shuffle_instruction(s: Statement, name: Match[str]) -> None:
    value, lane, clamp, mask = s.sources()
    s.result(*_shuffle(s.b, name[1], value, lane, clamp, mask))


def vote(b: Builder, mode: str, mask: Value, predicate: Value) -> Value:
    def ballot(value: Value) -> Value:
        votes = b.runtime("i64", "ballot", b.collective_site(), value, b.cast(mask, "i64"))
        return b.op("and", b.cast(votes, "i32"), mask)

    if mode == "ballot":
        return ballot(predicate)
    if mode == "any":
        return b.compare("ne", ballot(predicate), 0)
    everyone = b.compare("eq", ballot(b.op("xor", predicate, "true")), 0)
    return everyone if mode == "all" else b.op("or", everyone, b.compare("eq", ballot(predicate), 0))


@intrinsics(r"llvm\.nvvm\.vote\.(ballot|any|all|uni)\.sync")
def _vote_intrinsic(b: Builder, call: Call, name: Match[str]) -> Value:
    return vote(b, name[1], *call.arguments)


@ptx(r"vote\.sync\.(ballot|any|all|uni)\.(?:b32|pred)")
def _vote_instruction(s: Statement, name: Match[str]) -> None:
    s.result(vote(s.b, name[1], s.read(s.operands[2], "i32"), s.read(s.operands[1], "i1")))


@ptx(r"activemask\.b32")
def _activemask(s: Statement, name: Match[str]) -> None:
    s.result(s.b.runtime("i64", "ballot", s.b.collective_site(), 1, Value("i64", "0")))


@intrinsics(rf"llvm\.nvvm\.redux\.sync\.({'|'.join(_REDUCTIONS)})")
def _redux_intrinsic(b: Builder, call: Call, name: Match[str]) -> Value:
    return b.runtime("i32", "redux", b.collective_site(), _REDUCTIONS.index(name[1]), *call.arguments)


@ptx(r"redux\.sync\.(add|min|max|and|or|xor)\.[bsu]32")
def _redux_instruction(s: Statement, name: Match[str]) -> None:
    operation = f"u{name[1]}" if name[1] in ("min", "max") and not s.signed else name[1]
    value, mask = s.sources()
    s.result(s.b.runtime("i32", "redux", s.b.collective_site(), _REDUCTIONS.index(operation), value, mask))


@intrinsics(r"llvm\.nvvm\.match\.any\.sync\.i32")
def _match_intrinsic(b: Builder, call: Call, name: Match[str]) -> Value:
    return b.runtime("i32", "match_any", b.collective_site(), *reversed(call.arguments))


@ptx(r"match\.any\.sync\.b32")
def _match_instruction(s: Statement, name: Match[str]) -> None:
    value, mask = s.sources()
    s.result(s.b.runtime("i32", "match_any", s.b.collective_site(), value, mask))


def _ldmatrix(b: Builder, address: Value, count: int, transposed: bool) -> list[Value]:
    registers = b.scratch(16)
    b.runtime("void", "ldmatrix", b.collective_site(), address, count, transposed, registers)
    return b.unspill(registers, ["i32"] * count)


@intrinsics(r"llvm\.nvvm\.ldmatrix\.sync\.aligned\.m8n8\.x([124])(\.trans)?\.b16(?:\.p3)?")
def _ldmatrix_intrinsic(b: Builder, call: Call, name: Match[str]) -> Value:
    return b.aggregate(call.type, _ldmatrix(b, b.cast(call.arguments[0], "i32"), int(name[1]), bool(name[2])))


@ptx(r"ldmatrix\.sync\.aligned\.m8n8\.x([124])(\.trans)?\.shared(?:::cta)?\.b16")
def _ldmatrix_instruction(s: Statement, name: Match[str]) -> None:
    values = _ldmatrix(s.b, s.shared(s.operands[1]), int(name[1]), bool(name[2]))
    for register, value in zip(members(s.operands[0]), values, strict=True):
        s.write(register, value)


def fragment(s: Statement, operand: str, name: str, role: str) -> tuple[Value, list[str]]:
    """Spill a matrix operand's registers, and return where they are and their types."""
    values = [s.read(register, "i64" if name == "f64" else "i32") for register in members(operand)]
    return s.b.spill(values, role), [value.type for value in values]


def write_fragment(s: Statement, area: Value, kinds: list[str]) -> None:
    for register, value in zip(members(s.operands[0]), s.b.unspill(area, kinds), strict=True):
        s.write(register, value)


def check_fragment(kinds: list[str], elements: int, name: str) -> None:
    """The runtime trusts the shape, so the registers must hold a lane's share of it."""
    if sum(map(types.size, kinds)) * 32 != elements * types.size(llvm_type(name)):
        raise ValueError(kinds)


MATRIX_INPUT = r"(b?f16|tf32|f64|[su]8|e4m3|e5m2)"


@ptx(
    r"mma\.sync\.aligned\.m(8|16)n8k(4|8|16|32)\.row\.col(\.satfinite)?"
    rf"\.(f16|f32|f64|s32)\.{MATRIX_INPUT}\.{MATRIX_INPUT}\.\4"
)
def _mma(s: Statement, name: Match[str]) -> None:
    m, k, formats = int(name[1]), int(name[2]), (name[5], name[6], name[4])
    areas = []
    for operand, format_name, role, elements in zip(
        s.operands[1:], formats, "abc", (m * k, k * 8, m * 8), strict=True
    ):
        area, kinds = fragment(s, operand, format_name, role)
        check_fragment(kinds, elements, format_name)
        areas.append(area)
    s.b.runtime(
        "void", "mma", s.b.collective_site(), m, k, *(Format[f] for f in formats), bool(name[3]), *areas
    )
    write_fragment(s, area, kinds)
