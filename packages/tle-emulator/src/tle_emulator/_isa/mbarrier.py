"""NVIDIA's barriers in shared memory. Hopper adds counts of arrivals and of bytes, and `try_wait`."""

from re import Match

from .._llvm.builder import Builder, i32
from .._llvm.syntax import Call
from . import Intrinsic, Table
from .ptx import Instruction, Statement

ampere: Table[Instruction] = Table()
hopper: Table[Instruction] = Table()
intrinsics: Table[Intrinsic] = Table()

_SCOPE = r"(?:\.(?:release|acquire|relaxed|cta|cluster|shared(?:::cta|::cluster)?))*"


def _orders_cluster(s: Statement) -> bool:
    """By default an arrival releases and a wait acquires, but only within the program."""
    return "cluster" in s.modifiers and "relaxed" not in s.modifiers


@ampere(rf"mbarrier\.(init|inval){_SCOPE}\.b64")
def _life(s: Statement, name: Match[str]) -> None:
    count = [s.read(s.operands[1], "i32")] if name[1] == "init" else []
    s.b.runtime("void", f"mbarrier_{name[1]}", s.b.site(), s.shared(s.operands[0]), *count)


@ampere(rf"mbarrier\.arrive{_SCOPE}\.b64")
def _arrive_once(s: Statement, name: Match[str]) -> None:
    _, address = s.operands
    s.result(s.b.runtime("i64", "mbarrier_arrive", s.b.site(), s.shared(address), 1, 0))


@hopper(rf"mbarrier\.arrive(\.expect_tx)?{_SCOPE}\.b64")
def _arrive(s: Statement, name: Match[str]) -> None:
    number = s.read(s.operands[2], "i32") if len(s.operands) > 2 else i32(1)
    count, expected = (i32(1), number) if name[1] else (number, i32(0))
    operands = s.b.site(), s.shared(s.operands[1]), count, expected
    if "shared::cluster" not in s.modifiers:
        s.result(s.b.runtime("i64", "mbarrier_arrive", *operands))
    elif s.operands[0] == "_":
        s.b.runtime("void", "mbarrier_arrive_in_cluster", *operands, _orders_cluster(s))
    else:
        raise ValueError(s.operands[0])  # Only a program's own mbarrier gives a state.


@hopper(rf"mbarrier\.expect_tx{_SCOPE}\.b64")
def _expect(s: Statement, name: Match[str]) -> None:
    s.b.runtime("void", "mbarrier_expect", s.b.site(), s.shared(s.operands[0]), s.read(s.operands[1], "i32"))


@ampere(rf"mbarrier\.test_wait(?:\.parity)?{_SCOPE}\.b64")
@hopper(rf"mbarrier\.try_wait(?:\.parity)?{_SCOPE}\.b64")
def _wait(s: Statement, name: Match[str]) -> None:
    """The state that an arrival returns is its phase, so both forms compare a parity."""
    address, parity = s.shared(s.operands[1]), s.read(s.operands[2], "i32")
    s.result(s.b.runtime("i32", "mbarrier_test", s.b.site(), address, parity, _orders_cluster(s)))


@ampere(r"cp\.async\.mbarrier\.arrive(\.noinc)?(?:\.shared(?:::cta)?)?\.b64")
def _arrive_after_copies(s: Statement, name: Match[str]) -> None:
    s.b.runtime("void", "mbarrier_track_copies", s.b.site(), s.shared(s.operands[0]), bool(name[1]))


@intrinsics(r"llvm\.nvvm\.cp\.async\.mbarrier\.arrive(\.noinc)?(?:\.shared)?")
def _arrive_after_copies_intrinsic(b: Builder, call: Call, name: Match[str]) -> None:
    b.runtime("void", "mbarrier_track_copies", b.site(), b.cast(call.arguments[0], "i32"), bool(name[1]))
