"""What an instruction does to memory and its caches. An instruction set's own rules are in `_caches.py`."""

import re
from abc import ABC, abstractmethod
from enum import Flag, auto
from typing import NamedTuple

from . import types
from .syntax import Call, Instruction, Module, value


class Effect(Flag):
    NONE = 0
    READ = auto()
    WRITE = auto()
    #: The access is to shared memory.
    SHARED = auto()
    #: The read may hit a cache that other programs' writes do not reach.
    CACHED = auto()
    #: So may this one, and even after an acquire.
    NON_COHERENT = auto()
    #: An acquire at the scope of the device or wider, which invalidates that cache.
    INVALIDATE = auto()
    #: A call that was not inlined, which may do anything.
    UNKNOWN = auto()


class Access(NamedTuple):
    effect: Effect = Effect.NONE
    #: The operands that make up the address.
    address: tuple[str, ...] = ()


class Caches(ABC):
    """An instruction set's rules for which reads see the writes of other programs."""

    #: Says, in an error, which loads may be cached.
    rule: str

    @abstractmethod
    def bypassed_by(self, volatile: bool, nontemporal: bool) -> bool:
        """Whether LLVM's `load` with these marks misses every cache that may be stale."""

    def access(self, call: Call) -> Access | None:
        """For the instruction set's own ways to reach global memory."""
        return None


#: The vendors' names for the scopes that hold no other program.
_NARROW = re.compile(r"(singlethread|wavefront|warp|subgroup|workgroup|block|cluster)(-one-as)?")
_MARKS = re.compile(
    r"\b(?:atomic|volatile|weak|elementwise|syncscope\(\S+\)|unordered|monotonic|acquire|release|acq_rel|seq_cst)"
    r"(?: |(?=,))"
)


def access_of(instruction: Instruction, module: Module, caches: Caches) -> Access:
    if instruction.opcode == "call":
        return _call(module.call(instruction.operands), module, caches)
    if instruction.opcode not in ("load", "store", "atomicrmw", "cmpxchg", "fence"):
        return Access()
    words = set(re.findall(r"(?<![%.\w])\w+", instruction.operands))
    scope = re.search(r"syncscope\((\S+)\)", instruction.operands)
    wide = not (scope and _NARROW.fullmatch(module.strings[scope[1]]))
    effect = Effect.INVALIDATE if wide and words & {"acquire", "acq_rel", "seq_cst"} else Effect.NONE
    if instruction.opcode == "fence":
        return Access(effect)

    first, second = types.split(_MARKS.sub("", instruction.operands))[:2]
    if instruction.opcode == "store":
        effect |= Effect.WRITE
    elif instruction.opcode == "load" and "atomic" not in words:
        bypasses = caches.bypassed_by("volatile" in words, instruction.nontemporal)
        effect |= Effect.READ if bypasses else Effect.READ | Effect.CACHED
    elif instruction.opcode == "load" or (first.startswith("or ") and second.split()[-1] == "0"):
        # `or 0` is how LLVM spells an atomic that changes nothing. Code generation may make it a load.
        effect |= Effect.READ if wide else Effect.READ | Effect.CACHED
    else:
        effect |= Effect.READ | Effect.WRITE
    pointer = value(second if instruction.opcode in ("load", "store") else first[first.index("ptr ") :])
    return Access(effect | Effect.SHARED if types.is_shared(pointer.type) else effect, (pointer.text,))


def _call(call: Call, module: Module, caches: Caches) -> Access:
    if call.callee in module.functions:
        return Access(Effect.UNKNOWN)
    if access := caches.access(call):
        return access
    if any(types.is_shared(argument.type) for argument in call.arguments):
        return Access(Effect.SHARED | (Effect.WRITE if call.type == "void" else Effect.READ))
    return Access()
