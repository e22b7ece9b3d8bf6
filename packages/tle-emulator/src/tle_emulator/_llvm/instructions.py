"""LLVM's own instructions: those that are safe on the host as they stand, and the rest."""

import re
from collections.abc import Callable

from .._errors import UnsupportedError
from .._runtime import TAG_SHIFT
from . import memory, types
from .builder import Builder, Use
from .memory import Address
from .ordering import ordering_of
from .syntax import Instruction, Value, take_type, value

_UNCHANGED = frozenset(
    {
        *("add", "sub", "mul", "shl", "lshr", "ashr", "and", "or", "xor"),
        *("fadd", "fsub", "fmul", "fdiv", "frem", "fneg", "fcmp"),
        *(
            "trunc",
            "zext",
            "sext",
            "fptrunc",
            "fpext",
            "sitofp",
            "uitofp",
            "bitcast",
            "inttoptr",
            "addrspacecast",
        ),
        *("extractelement", "insertelement", "shufflevector", "extractvalue", "insertvalue"),
        *("getelementptr", "alloca", "select", "freeze", "phi", "br", "switch", "ret"),
    }
)
_ORDERING = re.compile(r" (?:syncscope\(\S+\)|unordered|monotonic|acquire|release|acq_rel|seq_cst)(?=[ ,]|$)")


def _access(instruction: Instruction) -> tuple[list[str], int, bool]:
    """The operands of a memory instruction, its alignment, and whether it is atomic."""
    text, orderings = _ORDERING.subn("", instruction.operands)
    *operands, align = types.split(text)
    return operands, int(align.removeprefix("align ")), orderings > 0


def _load(b: Builder, instruction: Instruction) -> Value:
    (kind, pointer), align, is_atomic = _access(instruction)
    use = Use.ATOMIC_READ if is_atomic else Use.READ
    return memory.load(b, b.site(), Address.of(b, value(pointer)), [take_type(kind)[0]], align, use)[0]


def _store(b: Builder, instruction: Instruction) -> None:
    (data, pointer), align, is_atomic = _access(instruction)
    use = Use.ATOMIC_WRITE if is_atomic else Use.WRITE
    memory.store(b, b.site(), Address.of(b, value(pointer)), [value(data)], align, use)


def _atomicrmw(b: Builder, instruction: Instruction) -> Value:
    (head, data), _, _ = _access(instruction)
    operation, pointer = re.sub("^(volatile |elementwise )+", "", head).split(" ", 1)
    operand, at = value(data), Address.of(b, value(pointer))
    # LLVM respells an atomic that changes nothing as `or 0`, and one that saturates as an exchange with a
    # constant. What the kernel wrote is then unknown, so its order goes unchecked.
    literal = data.rpartition(" ")[2]
    respelled = (operation, literal) == ("or", "0") or (operation == "xchg" and literal[0] != "%")
    name = "" if respelled else operation
    return memory.atomic(
        b, b.site(), at, [operand.type], lambda _, old: memory.combine(b, operation, old, operand), name
    )[0]


def _cmpxchg(b: Builder, instruction: Instruction) -> Value:
    operands = _access(instruction)[0]
    pointer, expected, new = (value(operand.removeprefix("weak ")) for operand in operands)
    at = Address.of(b, pointer)
    # Triton's own swaps are all strong. A weak one is TLE's loop for a 16-bit atomic.
    if operands[0].startswith("weak ") and at.space == memory.Space.SHARED and new.type == "i32":
        old = b.runtime("i32", "swap_halves", b.site(), b.cast(pointer, "i32"), expected, new)
    else:
        [old] = memory.atomic(
            b, b.site(), at, [new.type], lambda _, v: b.select(b.compare("eq", v, expected), new, v)
        )
    return b.aggregate(f"{{ {new.type}, i1 }}", [old, b.compare("eq", old, expected)])


def _splat(kind: str, number: int) -> Value:
    return Value(kind, f"splat ({types.shape(kind)[1]} {number})" if kind.startswith("<") else str(number))


def divide(b: Builder, opcode: str, left: Value, right: Value) -> Value:
    """Masked lanes often divide by zero, which gives any value on a GPU but a signal on the host."""
    left, right = (b.emit(operand.type, f"freeze {operand}") for operand in (left, right))
    unsafe = b.compare("eq", right, _splat(right.type, 0))
    if opcode.startswith("s"):
        lowest = _splat(left.type, -(1 << types.bits(types.shape(left.type)[1]) - 1))
        overflows = b.op("and", b.compare("eq", left, lowest), b.compare("eq", right, _splat(right.type, -1)))
        unsafe = b.op("or", unsafe, overflows)
    return b.op(opcode, left, b.select(unsafe, _splat(right.type, 1), right))


def _divide(b: Builder, instruction: Instruction) -> Value:
    first, second = types.split(instruction.operands)
    left = value(first)
    return divide(b, instruction.opcode, left, Value(left.type, second))


def _to_integer(b: Builder, instruction: Instruction) -> Value:
    source, kind = instruction.operands.rsplit(" to ", 1)
    return b.to_integer(value(source), kind, instruction.opcode == "fptosi")


def _untagged(b: Builder, pointer: Value) -> Value:
    """A pointer's number as the kernel may see it, without the tag that names its tensor."""
    length, element = types.shape(pointer.type)
    kind = "i64" if element == pointer.type else f"<{length} x i64>"
    mask = (1 << (32 if types.is_shared(element) else TAG_SHIFT)) - 1
    return b.op("and", b.convert("ptrtoint", pointer, kind), _splat(kind, mask))


def _ptrtoint(b: Builder, instruction: Instruction) -> Value:
    source, kind = instruction.operands.rsplit(" to ", 1)
    return b.convert("trunc", _untagged(b, value(source)), kind)


def _icmp(b: Builder, instruction: Instruction) -> Value:
    predicate, operands = instruction.operands.split(" ", 1)
    first, second = types.split(operands)
    left = value(first)
    right = Value(left.type, second)
    if types.is_pointer(types.shape(left.type)[1]):
        left, right = _untagged(b, left), _untagged(b, right)
    return b.compare(predicate, left, right)


def _unreachable(b: Builder, instruction: Instruction) -> None:
    b.runtime("void", "trap", b.site())
    b.lines.append("unreachable")


_REWRITTEN: dict[str, Callable[[Builder, Instruction], Value | None]] = {
    "load": _load,
    "store": _store,
    "atomicrmw": _atomicrmw,
    "cmpxchg": _cmpxchg,
    "fence": lambda b, instruction: None,
    **dict.fromkeys(("sdiv", "udiv", "srem", "urem"), _divide),
    **dict.fromkeys(("fptosi", "fptoui"), _to_integer),
    **dict.fromkeys(("ptrtoint", "ptrtoaddr"), _ptrtoint),
    "icmp": _icmp,
    "unreachable": _unreachable,
}


def rewrite(b: Builder, instruction: Instruction) -> Value | None:
    """Emit anything but a call. Returns the result if it is not yet under the instruction's own name."""
    if instruction.opcode in _UNCHANGED:
        b.lines.append(str(instruction))
        return None
    if instruction.opcode not in _REWRITTEN:
        raise UnsupportedError(f"unknown instruction: {instruction.opcode}")
    b.ordering = ordering_of(instruction.operands.replace(",", " ").split())
    return _REWRITTEN[instruction.opcode](b, instruction)
