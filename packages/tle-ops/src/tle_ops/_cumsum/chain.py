"""Passes sums along a chain of programs, each of which is one link.

The sum before a link is the running sum through the link one window back, plus the totals of the links
between. So programs seldom wait for more than their neighbours' loads, and floats are always added in
the same order. Each 32 bits of a sum travel in one word with the bit that says they have arrived, so no
fence is needed.
"""

from __future__ import annotations

import triton
import triton.language as tl

_ARRIVED = tl.constexpr(1 << 32)


@triton.jit
def sum_before(
    words: tl.tensor, link: tl.tensor, links: tl.tensor, total: tl.tensor, PLAN: tl.constexpr
) -> tl.tensor:
    """`words`, zeroed, has shape `(2, links, PLAN.words, PLAN.lines)`: the totals, then the running sums."""
    PITCH: tl.constexpr = PLAN.words * PLAN.lines
    own = words + link.to(tl.int64) * PITCH + tl.arange(0, PLAN.lines)
    running = tl.cast(links, tl.int64) * PITCH
    _send(own, total, PLAN)

    back = PLAN.window - tl.arange(0, PLAN.window)[None, :]
    sources = own[:, None] - back * PITCH + tl.where(back == PLAN.window, running, 0)
    exists = tl.broadcast_to(back <= link, PLAN.lines, PLAN.window)
    bits = _receive(sources, exists, PLAN)
    if PLAN.words == 1:
        before = tl.sum(bits.to(tl.int32).to(PLAN.sum, bitcast=True), axis=1)
    else:
        bits = (bits ^ _ARRIVED) | (_receive(sources + PLAN.lines, exists, PLAN) << 32)
        before = tl.sum(bits.to(PLAN.sum, bitcast=True), axis=1)
    _send(own + running, before + total, PLAN)
    return before


@triton.jit
def _send(words: tl.tensor, sums: tl.tensor, PLAN: tl.constexpr) -> None:
    """Adds to the zeroed words, because Triton 3.6 cannot compile an exchange for AMD's buffers."""
    bits = sums.to(tl.int32 if PLAN.words == 1 else tl.int64, bitcast=True).to(tl.int64)
    tl.atomic_add(words, bits & (_ARRIVED - 1) | _ARRIVED, sem="relaxed")
    if PLAN.words == 2:
        tl.atomic_add(words + PLAN.lines, (bits >> 32) & (_ARRIVED - 1) | _ARRIVED, sem="relaxed")


@triton.jit
def _receive(words: tl.tensor, exists: tl.tensor, PLAN: tl.constexpr) -> tl.tensor:
    received = tl.where(exists, 0, _ARRIVED).to(tl.int64)
    missing = tl.full([], 1, tl.int32)
    while missing > 0:
        if PLAN.coherent_volatile:
            received = tl.load(words, mask=received == 0, other=received, volatile=True)
        else:
            # Triton has no atomic load, but adding zero is one. A masked atomic's result is undefined.
            found = tl.atomic_add(words, 0, mask=received == 0, sem="relaxed")
            received = tl.where(received == 0, found, received)
        missing = tl.max((received == 0).to(tl.int32))
    return received
