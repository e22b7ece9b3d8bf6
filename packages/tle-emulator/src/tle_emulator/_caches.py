"""For each instruction set, which loads may hit a stale cache line, and what invalidates the cache."""

import re

from ._llvm.effects import Access, Caches, Effect
from ._llvm.syntax import Call
from ._targets import Target

_CACHED_READ = Effect.READ | Effect.CACHED


class _Ptx(Caches):
    """L1 is not coherent between multiprocessors. `.cg` and `.cv` pass it; volatile is relaxed at `.sys`."""

    rule = "On NVIDIA, a load may stay in L1 unless it is volatile, or an atomic of the GPU's scope."
    _STATEMENT = re.compile(r"(?<![\w.])((?:ld|st|atom|red|fence|membar)\.[\w.:]+)([^;]*)")

    def bypassed_by(self, volatile: bool, nontemporal: bool) -> bool:
        return volatile

    def access(self, call: Call) -> Access | None:
        if call.assembly is None:
            fence = re.fullmatch(r"llvm\.nvvm\.((?:membar|fence)\..*)", call.callee)
            return Access(self._effect(*fence[1].split("."))) if fence else None
        text, constraints = call.assembly
        effect, address = Effect.NONE, []
        # Operands are numbered from the outputs on.
        inputs = dict(enumerate(call.arguments, constraints.count("=")))
        for opcode, operands in self._STATEMENT.findall(text):
            effect |= self._effect(*opcode.split("."))
            if "[" in operands:
                direct = re.search(r"\[\s*\$\{?(\d+)", operands)
                known = direct and inputs.get(int(direct[1]))
                address += [known] if known else call.arguments
        return Access(effect, tuple(operand.text for operand in address)) if effect else None

    def _effect(self, opcode: str, *modifiers: str) -> Effect:
        marks = set(modifiers)
        wide = marks.isdisjoint({"cta", "cluster"})
        if opcode in ("fence", "membar"):
            orders = marks & {"gl", "gpu", "sys"} and marks.isdisjoint({"release", "proxy"})
            return Effect.INVALIDATE if orders else Effect.NONE
        effect = Effect.INVALIDATE if wide and marks & {"acquire", "acq_rel"} else Effect.NONE
        if any(mark.startswith("shared") for mark in marks):
            effect |= Effect.SHARED
        if opcode != "ld":
            return effect | (Effect.READ | Effect.WRITE if opcode == "atom" else Effect.WRITE)
        if "nc" in marks:
            return effect | _CACHED_READ | Effect.NON_COHERENT
        bypasses = wide and marks & {"volatile", "relaxed", "acquire", "cg", "cv"}
        return effect | (Effect.READ if bypasses else _CACHED_READ)


class _Cdna(Caches):
    """Up to gfx90a, `glc` passes L1. gfx942 has an L2 for each die too, which only `sc1` passes."""

    rule = (
        "On AMD and Hygon, a load may stay in the cache. Triton drops volatile=True from a buffer load, "
        'and before gfx942 cache_modifier=".cv" too.'
    )
    #: Bits of a buffer instruction's last operand.
    _GLC, _SC1, _VOLATILE = 1, 1 << 4, 1 << 31

    def __init__(self, arch: str) -> None:
        self._has_dies = arch == "gfx942"

    def bypassed_by(self, volatile: bool, nontemporal: bool) -> bool:
        return volatile or (nontemporal and not self._has_dies)

    def access(self, call: Call) -> Access | None:
        name = re.match(r"llvm\.amdgcn\.raw\.ptr\.buffer\.(load|store|atomic)\.", call.callee)
        if name is None:
            return None
        *address, policy = (argument.text for argument in call.arguments[-4:])
        if name[1] == "load":
            bypasses = int(policy) & (self._VOLATILE | (self._SC1 if self._has_dies else self._GLC))
            return Access(Effect.READ if bypasses else _CACHED_READ, tuple(address))
        return Access(Effect.WRITE if name[1] == "store" else Effect.READ | Effect.WRITE, tuple(address))


class _Maca(Caches):
    rule = "On MetaX, no load is known to pass the first-level cache, not even a volatile one."

    def bypassed_by(self, volatile: bool, nontemporal: bool) -> bool:
        return False


class _Xe(Caches):
    """L1 is not coherent between Xe cores. IGC gives a load that is only volatile the default policy."""

    rule = "On Intel, a load may stay in L1 even if it is volatile."

    def bypassed_by(self, volatile: bool, nontemporal: bool) -> bool:
        return volatile and nontemporal

    def access(self, call: Call) -> Access | None:
        if call.callee.startswith("llvm.genx.GenISA.LSC2DBlockRead."):
            return Access(_CACHED_READ, tuple(argument.text for argument in call.arguments))
        return None


def caches_of(target: Target) -> Caches:
    ptx = dict.fromkeys(("sm80", "sm90", "sm100"), _Ptx())
    return {**ptx, "amdgcn": _Cdna(str(target.arch)), "maca": _Maca(), "xe": _Xe()}[target.instruction_set]
