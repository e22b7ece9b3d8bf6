"""Barriers between partitions as `mbarrier` objects, and `cp.async` copies that hold them up."""

from __future__ import annotations

from tle_nvidia._assembly import instruction
from tle_nvidia._limits import WARP
from triton_tle.plugin import Emitter, SignalLowering, Value

_EQUAL = "predicate = 0 : i64"


class Mbarriers(SignalLowering):
    """Ampere's cannot arrive several times at once, and can only poll where Hopper's sleep."""

    def __init__(self, capability: int) -> None:
        self._counts = capability >= 90
        self._test = "try_wait" if self._counts else "test_wait"

    def initialise(self, emit: Emitter, cell: Value, count: int, mask: Value) -> None:
        instruction(emit, f"mbarrier.init.shared.b64 [$0], {count}", mask, [cell])

    def arrive(self, emit: Emitter, cell: Value, count: int) -> None:
        def once(emit: Emitter, left: Value) -> tuple[Value, Value]:
            instruction(emit, "mbarrier.arrive.shared.b64 _, [$0]", None, [cell])
            left = emit.op("arith.subi", [left, emit.constant(1)], "i32")
            return left, emit.op("arith.cmpi", [left, emit.constant(0)], "i1", _EQUAL)

        if count == 1 or self._counts:
            instruction(emit, "mbarrier.arrive.shared.b64 _, [$0]" + f", {count}" * (count > 1), None, [cell])
        else:
            emit.repeat(emit.constant(count), once)

    def arrive_as_warp(self, emit: Emitter, cell: Value, count: int, leader: Value) -> None:
        if self._counts:
            instruction(emit, "bar.warp.sync 0xffffffff")
            instruction(emit, f"mbarrier.arrive.shared.b64 _, [$0], {count * WARP}", leader, [cell])
        else:
            self.arrive(emit, cell, count)

    def _until(self, form: str) -> str:
        test = f"mbarrier.{self._test}{form}.shared.b64 done, [$0], $1"
        return f"{{ .reg .pred done; again: {test}; @!done bra again; }}"

    def wait(self, emit: Emitter, cell: Value, parity: Value) -> None:
        emit.asm(self._until(".parity"), "r,r", [cell, parity])

    def meet(self, emit: Emitter, cell: Value, count: int) -> None:
        """An arrival returns its phase, so nobody has to count the meetings."""
        if count > 1:
            self.arrive(emit, cell, count - 1)
        (phase,) = emit.asm("mbarrier.arrive.shared.b64 $0, [$1];", "=l,r", [cell], ["i64"])
        emit.asm(self._until(""), "r,l", [cell, phase])

    def named(self, emit: Emitter, number: int, threads: int, waits: bool) -> None:
        instruction(emit, f"bar.{'sync' if waits else 'arrive'} {number}, {threads}")

    def copy(
        self, emit: Emitter, address: Value, source: Value, size: int, mask: Value | None, reads: Value | None
    ) -> None:
        # Only 16 bytes may pass by the first-level cache.
        text, inputs = (
            f"cp.async.{'cg' if size == 16 else 'ca'}.shared.global [$0], [$1], {size}",
            [address, source],
        )
        if reads is not None:
            text += ", $2"
            inputs.append(emit.op("arith.select", [reads, emit.constant(size), emit.constant(0)], "i32"))
        instruction(emit, text, mask, inputs)

    def hold_for_copies(self, emit: Emitter, cell: Value) -> None:
        instruction(emit, "cp.async.mbarrier.arrive.shared.b64 [$0]", None, [cell])

    def finish_copies(self, emit: Emitter) -> None:
        instruction(emit, "cp.async.wait_all")
