"""Barriers, which order the accesses of different partitions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from triton_tle._errors import check
from triton_tle._semantic import barriers
from triton_tle._semantic.barriers import Facts
from triton_tle._semantic.checks import describe
from triton_tle._triton.builtins import Kernel, Tensor, builtin
from triton_tle._triton.bundles import Bundle
from triton_tle._triton.values import Constant


@dataclass(frozen=True, repr=False)
class _Start(Constant):
    """How a barrier starts: `PENDING` or `READY`."""

    name: str

    def __repr__(self) -> str:
        return self.name


#: `barrier_wait(b, p)` waits for completion `p + 1`.
PENDING = _Start("PENDING")
#: `barrier_wait(b, p)` waits for completion `p`, so the first wait passes.
READY = _Start("READY")


class barrier(Bundle[Facts]):
    """An array of barriers from `alloc_barriers`, or one of them. An array stands for its first."""

    _loop_rule = "carry the barrier's index through the loop instead, and index its array inside"

    def __repr__(self) -> str:
        facts = self._facts
        index = f"[{'i' if facts.slot is None else facts.slot}]" if facts.indexed else ""
        expects = f", expect_bytes={facts.expect_bytes}" if facts.expect_bytes else ""
        init = READY if facts.ready else PENDING
        return f"barriers<{facts.count}, arrive_count={facts.arrive_count}, {init}{expects}>{index}"

    @builtin
    def __getitem__(kernel: Kernel, self: barrier, i: Any) -> barrier:
        """The barrier at index `i`, an integer scalar."""
        return _made(*barriers.index(kernel, *opened(self, "indexing"), i))


def _made(facts: Facts, cell: Tensor) -> barrier:
    return barrier(facts, {"cell": cell})


def opened(value: Any, user: str) -> tuple[Facts, Tensor]:
    """What is known of the barrier that `user` was given, and the pointer to its cell."""
    check(isinstance(value, barrier), f"{user} needs a barrier from alloc_barriers, got {describe(value)}")
    return value._facts, value._parts["cell"]


def _allocate(
    kernel: Kernel, count: int, arrive_count: int, init: object, expect_bytes: int | None
) -> barrier:
    name = init.name if isinstance(init, _Start) else init
    return _made(*barriers.allocate(kernel, count, arrive_count, name, expect_bytes))


@builtin
def alloc_barriers(
    kernel: Kernel,
    num_barriers: int,
    arrive_count: int = 1,
    init: _Start | str = PENDING,
    expect_bytes: int | None = None,
) -> barrier:
    """Return an array of barriers. A phase of each completes after `arrive_count` arrivals.

    With `phaseIdx`, one call by a partition is one arrival. Without it, each of its threads is one.
    `expect_bytes` is the size of each `copy` that arrives at the barrier.
    """
    return _allocate(kernel, num_barriers, arrive_count, init, expect_bytes)


@builtin
def alloc_barrier(
    kernel: Kernel, arrive_count: int = 1, init: _Start | str = PENDING, expect_bytes: int | None = None
) -> barrier:
    """`alloc_barriers` for one barrier."""
    return _allocate(kernel, 1, arrive_count, init, expect_bytes)


@builtin
def barrier_wait(kernel: Kernel, barr: barrier, phaseIdx: Any = None) -> None:
    """Wait for completion `phaseIdx + 1` of a `PENDING` barrier, or completion `phaseIdx` of a `READY` one.

    Only the low bit of `phaseIdx` counts, so never fall two completions behind. Without `phaseIdx` it is a
    named barrier: the partition's threads arrive, and wait for the rest.
    """
    barriers.wait(kernel, *opened(barr, "barrier_wait"), phaseIdx)


@builtin
def barrier_arrive(kernel: Kernel, barr: barrier, arrive_count: int = 1, phaseIdx: Any = None) -> None:
    """Arrive `arrive_count` times, after all of the partition's earlier accesses, and go on.

    The value of `phaseIdx` is ignored. Without it this is a named barrier, at which each thread arrives once.
    """
    barriers.arrive(kernel, *opened(barr, "barrier_arrive"), arrive_count, phaseIdx)
