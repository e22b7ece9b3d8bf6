"""Barriers: mbarriers when a call gives a phase, and named barriers when it does not."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import triton.language as tl

from triton_tle._errors import check
from triton_tle._semantic import cells
from triton_tle._semantic.alloc import MAX_BYTES
from triton_tle._semantic.checks import check_positive, check_release, check_scalar_index, describe, is_int
from triton_tle._semantic.views import Geometry
from triton_tle._triton.builtins import Kernel, Tensor, is_descriptor

#: An mbarrier keeps its counts of arrivals and of bytes in 20 bits each.
_MOST_COUNT = (1 << 20) - 1
_LANES, _MOST_THREADS = 32, 1024


@dataclass(frozen=True)
class Facts:
    """What is known at compile time of an array of barriers, or of one of them."""

    count: int
    arrive_count: int
    ready: bool
    expect_bytes: int | None
    indexed: bool = False
    #: None after a run-time index. An array stands for its first barrier.
    slot: int | None = 0


def allocate(
    kernel: Kernel, count: Any, arrive_count: Any, init: Any, expect_bytes: Any
) -> tuple[Facts, Tensor]:
    check_release("alloc_barriers")
    check_positive("num_barriers", count, MAX_BYTES // 8)
    check_positive("arrive_count", arrive_count, _MOST_COUNT)
    if expect_bytes is not None:
        check_positive("expect_bytes", expect_bytes, _MOST_COUNT)
    check(
        isinstance(init, str) and init.upper() in ("PENDING", "READY"),
        f"init must be tle.gpu.PENDING or tle.gpu.READY, got {describe(init)}",
    )
    first = cells.alloc(kernel, count)
    ready = init.upper() == "READY"
    cells.init(kernel, first, count, arrive_count, "barrier", ready=ready)
    return Facts(count, arrive_count, ready, expect_bytes), first


def index(kernel: Kernel, facts: Facts, first: Tensor, i: Any) -> tuple[Facts, Tensor]:
    check(not facts.indexed, "this is one barrier, not an array of them; index what alloc_barriers returned")
    check_scalar_index("a barrier's index", i)
    if not is_int(i):
        return replace(facts, indexed=True, slot=None), kernel.add(first, kernel.tl.cast(i, tl.int32))
    check(0 <= i < facts.count, f"a barrier's index must be from 0 to {facts.count - 1}, got {i}")
    return replace(facts, indexed=True, slot=i), kernel.add(first, i)


def wait(kernel: Kernel, facts: Facts, cell: Tensor, phase: Any) -> None:
    if phase is None:
        _named(kernel, facts, cell, waits=True)
        return
    check_scalar_index("phaseIdx", phase)
    cells.wait(kernel, cell, cells.parity(kernel, phase, facts.ready), "barrier_wait", slot=facts.slot)


def arrive(kernel: Kernel, facts: Facts, cell: Tensor, count: Any, phase: Any) -> None:
    check_positive("arrive_count", count, _MOST_COUNT)
    if phase is None:
        check(count == 1, _not_named(f"counts each thread once, but arrive_count is {count}"))
        _named(kernel, facts, cell, waits=False)
        return
    check_scalar_index("phaseIdx", phase)
    check(
        count <= facts.arrive_count,
        f"{count} arrivals are more than a phase of this barrier expects, {facts.arrive_count}; "
        "raise the arrive_count of its allocation",
    )
    cells.arrive(kernel, cell, count, "barrier_arrive", slot=facts.slot)


def _not_named(reason: str) -> str:
    return f"without phaseIdx this is a named barrier, which {reason}; pass phaseIdx to use an mbarrier"


def _named(kernel: Kernel, facts: Facts, cell: Tensor, waits: bool) -> None:
    threads = facts.arrive_count
    check(not facts.ready, _not_named("cannot start READY"))
    check(facts.expect_bytes is None, _not_named("cannot have expect_bytes"))
    if facts.slot is None:
        raise ValueError(_not_named("needs a compile-time index"))
    check(
        threads % _LANES == 0 and threads <= _MOST_THREADS,
        _not_named(
            f"counts threads: its arrive_count must be a multiple of {_LANES} up to {_MOST_THREADS}, "
            f"got {threads}"
        ),
    )
    cells.named_barrier(kernel, cell, waits, threads, facts.slot)


def check_copy(facts: Facts, buffer: Geometry, far: Any, inbound: bool) -> None:
    """Whether a copy between `buffer` and `far` may arrive at this barrier."""
    check(
        inbound and is_descriptor(far),
        "only a copy from a descriptor into a buffer takes a barrier; drop it, and call barrier_arrive after "
        "this copy",
    )
    check(
        facts.expect_bytes is not None,
        f"a copy's barrier needs expect_bytes; allocate it with expect_bytes={buffer.size}",
    )
    check(
        facts.indexed or facts.count == 1,
        f"a copy takes one barrier, got an array of {facts.count}; index it, as in barriers[stage]",
    )
    check(
        far.dtype == buffer.dtype,
        f"a copy with a barrier cannot convert, but the descriptor has {far.dtype} and the buffer "
        f"{buffer.dtype}; give them one dtype",
    )
    check(
        facts.expect_bytes == buffer.size,
        f"this copy moves {buffer.size} bytes, but its barrier has expect_bytes={facts.expect_bytes}; "
        "expect_bytes is the size of each copy, and arrive_count the number of copies",
    )


def arrive_after_copy(kernel: Kernel, facts: Facts, cell: Tensor) -> None:
    cells.arrive(kernel, cell, 1, "copy", slot=facts.slot)
