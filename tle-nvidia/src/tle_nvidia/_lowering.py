"""Shared-memory accesses as predicated PTX, and warp operations as calls into the device library."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from tle_nvidia._assembly import instruction, listed
from tle_nvidia._engines import Hopper
from tle_nvidia._limits import WARP
from tle_nvidia._meshes import Clusters
from tle_nvidia._signals import Mbarriers
from tle_nvidia._tensor_memory import Tcgen05
from triton_tle.plugin import Atomic, Emitter, Lowering, ReductionLowering, Value, VoteLowering

#: For each kind of atomic, PTX's name and the letter of its type.
_ATOMICS = {
    "add": ("add", "u"),
    "and": ("and", "b"),
    "cas": ("cas", "b"),
    "fadd": ("add", "f"),
    "max": ("max", "s"),
    "min": ("min", "s"),
    "or": ("or", "b"),
    "umax": ("max", "u"),
    "umin": ("min", "u"),
    "xchg": ("exch", "b"),
    "xor": ("xor", "b"),
}
#: A peer's memory lacks these for 64 bits, and ptxas falls back to a load and a store, which loses updates.
_BY_SWAPS = {
    "and": "andi",
    "or": "ori",
    "xor": "xori",
    "max": "maxsi",
    "min": "minsi",
    "umax": "maxui",
    "umin": "minui",
}
_REDUCTIONS = {
    "addi": "add.s32",
    "maxsi": "max.s32",
    "minsi": "min.s32",
    "maxui": "max.u32",
    "minui": "min.u32",
}
_NON_NEGATIVE = (1 << 31) - 1


def _bits(emit: Emitter, value: Value) -> int:
    return int(emit.type_of(value)[1:])


def _operands(first: int, count: int) -> str:
    return f"${first}" if count == 1 else listed(first, count)


def _words(emit: Emitter, values: Sequence[Value]) -> tuple[list[Value], str]:
    """The registers that move `values`, and the suffix of the instruction. No register has 8 bits."""
    total = _bits(emit, values[0]) * len(values)
    bits = max(_bits(emit, values[0]), min(total, 32))
    words = [emit.cast(word, f"i{max(bits, 16)}") for word in emit.regroup(values, f"i{bits}")]
    return words, (f".v{len(words)}" if len(words) > 1 else "") + f".b{bits}"


class Redux(ReductionLowering):
    def reduce(self, emit: Emitter, kind: str, value: Value) -> Value:
        return emit.asm(f"redux.sync.{_REDUCTIONS[kind]} $0, $1, -1;", "=r,r", [value], ["i32"])[0]


class Ballots(VoteLowering):
    def ballot(self, emit: Emitter, vote: Value) -> Value:
        return emit.call("__tle_ballot", [vote], "i32")

    def match(self, emit: Emitter, value: Value, bits: int) -> Value:
        """By a vote on each bit, since `match.any` takes a turn for each different value."""
        lanes = emit.constant(-1)
        for bit in range(bits):
            masked = emit.op("arith.andi", [value, emit.constant(1 << bit)], "i32")
            lanes = emit.op("arith.andi", [lanes, emit.call("__tle_agree", [masked], "i32")], "i32")
        return lanes


class Ptx(Lowering):
    tensor_memory, votes, reductions = Tcgen05(), Ballots(), Redux()

    def __init__(self, capability: int, space: str = "shared", scope: str = "cta") -> None:
        """Accesses go to the state `space`, and atomics are atomic within `scope`."""
        self._capability, self._space, self._scope = capability, space, scope
        self.meshes = Clusters(partial(Ptx, capability))
        self.signals, self.engines = Mbarriers(capability), Hopper() if capability == 90 else None

    def thread_id(self, emit: Emitter) -> Value:
        return emit.call("__tle_thread_id", [], "i32")

    def announce_arena(self, emit: Emitter, address: Value) -> Value:
        emit.asm("// tle.arena $0", "r", [address])
        return address

    def _whole(self, emit: Emitter, address: Value) -> Value:
        """ptxas would move a remote address's constant term into the offset of a 64-bit generic access.

        Where the other terms are negative, that carries into the upper half. It does not look through a mask.
        """
        if self._space == "shared":
            return address
        return emit.op("arith.andi", [address, emit.constant(_NON_NEGATIVE)], "i32")

    def load(
        self, emit: Emitter, address: Value, mask: Value | None, other: Sequence[Value], volatile: bool
    ) -> list[Value]:
        words, suffix = _words(emit, other)
        text = f"ld{'.volatile' * volatile}.{self._space}{suffix} {_operands(0, len(words))}, [${len(words)}]"
        loaded = instruction(emit, text, mask, [self._whole(emit, address)], words)
        if suffix == ".b8":
            return [emit.cast(loaded[0], "i8")]
        return emit.regroup(loaded, emit.type_of(other[0]))

    def store(
        self, emit: Emitter, address: Value, mask: Value | None, values: Sequence[Value], volatile: bool
    ) -> None:
        words, suffix = _words(emit, values)
        text = f"st{'.volatile' * volatile}.{self._space}{suffix} [$0], {_operands(1, len(words))}"
        instruction(emit, text, mask, [self._whole(emit, address), *words])

    def atomic(
        self, emit: Emitter, atomic: Atomic, address: Value, mask: Value | None, operands: Sequence[Value]
    ) -> Value | None:
        type_, bits = emit.type_of(operands[0]), _bits(emit, operands[0])
        if atomic.element == "bf16" and atomic.kind == "fadd" and self._capability < 90:
            active = emit.constant(1, "i1") if mask is None else mask
            fenced = emit.constant(atomic.ordering != "relaxed", "i1")
            return emit.call("__tle_atomic_add_bf16", [address, operands[0], active, fenced], type_)
        if self._space != "shared" and bits == 64 and atomic.kind in _BY_SWAPS:
            return self._by_swaps(emit, atomic, address, mask, operands[0])
        (name, letter), address = _ATOMICS[atomic.kind], self._whole(emit, address)
        suffix = f"noftz.{atomic.element}" if letter == "f" and bits == 16 else f"{letter}{bits}"
        form = f"{atomic.ordering}.{self._scope}.{self._space}.{name}.{suffix}"
        if not atomic.returns and name not in ("cas", "exch") and atomic.ordering in ("relaxed", "release"):
            instruction(emit, f"red.{form} [$0], $1", mask, [address, *operands])
            return None
        text = f"atom.{form} $0, [$1], " + ", ".join(f"${2 + index}" for index in range(len(operands)))
        return instruction(emit, text, mask, [address, *operands], [emit.constant(0, type_)])[0]

    def _by_swaps(
        self, emit: Emitter, atomic: Atomic, address: Value, mask: Value | None, value: Value
    ) -> Value:
        swap, zero = Atomic("cas", atomic.element, atomic.ordering, returns=True), emit.constant(0, "i64")

        def attempt(emit: Emitter, guess: Value) -> tuple[Value, Value]:
            new = emit.op(f"arith.{_BY_SWAPS[atomic.kind]}", [guess, value], "i64")
            found = self.atomic(emit, swap, address, None, [guess, new])
            return found, emit.op("arith.cmpi", [found, guess], "i1", "predicate = 0 : i64")

        return emit.when(mask, lambda emit: [emit.repeat(zero, attempt)], [zero])[0]

    def shuffle(self, emit: Emitter, value: Value, lane: Value) -> Value:
        type_ = emit.type_of(value)
        word = "i64" if _bits(emit, value) == 64 else "i32"
        return emit.cast(emit.call(f"__tle_shuffle_{word}", [emit.cast(value, word), lane], word), type_)

    def scan(self, emit: Emitter, value: Value, spacing: int, count: int, reverse: bool) -> Value:
        # `shfl` takes the mask of a lane's segment in bits 8 to 12, and its last valid lane below them.
        segment = emit.constant((WARP - spacing * count) << 8 | (WARP - 1 if reverse else 0))
        type_ = emit.type_of(value)
        for power in range(count.bit_length() - 1):
            arguments = [value, emit.constant(spacing << power), segment]
            if type_ == "i32":
                value = emit.call(f"__tle_scan_{'down' if reverse else 'up'}_i32", arguments, type_)
            else:
                value = emit.call(f"__tle_scan_{type_}", [*arguments, emit.constant(reverse, "i1")], type_)
        return value
